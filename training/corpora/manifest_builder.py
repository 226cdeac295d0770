"""Create the manifest of a published corpus, or of a lab's own recordings."""

import importlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from eccrine.core.errors import InputError
from eccrine.devices.channel_resolver import parse_units
from eccrine.training.corpora import recording
from eccrine.training.corpora.corpus import Corpus, ExcludedTrial, Span
from eccrine.training.corpora.download import download_corpus
from eccrine.training.corpora.manifest_writer import write_manifest


class ManifestResult(NamedTuple):
    """What `create_manifest` did."""

    corpus: Corpus
    path: Path
    spans: list[Span]
    exclusion_counts: Counter[str]  # of trials, by reason
    download_count: int
    is_new: bool  # False if `path` already had this content


def create_manifest(
    name: str,
    directory: Path,
    output_path: Path | None = None,
    *,
    unit: str | None = None,
    labels: Sequence[str] = (),
    marker_names: Sequence[str] | str | None = None,
    download: bool = False,
) -> ManifestResult:
    """Write the manifest of the corpus `name`. An existing file that differs is never replaced.

    Parameters
    ----------
    name
        A corpus such as "noneeg", or "recording" for sessions that are labelled by their markers.
    directory
        One copy of the corpus. For "recording", it may be a file.
    output_path
        By default, a file in `directory`.
    unit
        The copy's units, if they differ from the publisher's, as in "kOhm;ecg=uV".
    labels
        For "recording": the markers that start a stage. By default, all of them.
    marker_names
        For "recording": a new label for each marker, in order, such as an E4's tags.
    download
        Whether to download the missing files of an open corpus first.
    """
    corpus = _load_corpus(name, labels, marker_names)
    is_file = name == "recording" and directory.is_file()
    output_path = output_path or (directory.parent if is_file else directory) / corpus.manifest_name
    if download and corpus.source is None:
        raise InputError(f"{name} cannot be downloaded here; get it from its publisher")
    download_count = download_corpus(corpus.source, directory) if download and corpus.source else 0
    if not (is_file or directory.is_dir()):
        hint = "; fetch the corpus with `download`" if corpus.source else ""
        raise InputError(f"{directory} is not a directory{hint}")
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise InputError(f"`output_path` {output_path} must name a file in an existing directory")
    items = list(corpus.iter_spans(directory))
    spans = [item for item in items if isinstance(item, Span)]
    exclusion_counts = Counter(item.reason for item in items if isinstance(item, ExcludedTrial))
    if not spans:
        cause = f"none of the subjects or stages that {name} uses"
        cause = "no marker that begins a stage" if name == "recording" else cause
        exclusions = "".join(f"; {count} trials {why}" for why, count in exclusion_counts.items())
        raise InputError(f"{directory} has {cause}{exclusions}")
    if corpus.check:
        corpus.check(spans, unit)
    parse_units(unit)  # raises InputError for an unknown unit
    is_new = write_manifest(
        output_path, spans, {**corpus.columns, **({"unit": unit} if unit else {})}
    )
    return ManifestResult(corpus, output_path, spans, exclusion_counts, download_count, is_new)


def _load_corpus(
    name: str, labels: Sequence[str], marker_names: Sequence[str] | str | None
) -> Corpus:
    if name == "recording":
        return Corpus(
            iter_spans=partial(recording.iter_spans, labels=labels, marker_names=marker_names)
        )
    if labels or marker_names:
        raise InputError("`labels` and `marker_names` are only for recording")
    corpus: Corpus = importlib.import_module(f"{__package__}.{name.replace('-', '_')}").CORPUS
    return corpus
