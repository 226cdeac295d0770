"""PhysioNet's Non-EEG set: the cognitive task against the four rests."""

from collections.abc import Iterator
from pathlib import Path

import wfdb

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_eda
from eccrine.training.corpora.corpus import SETTLED_S, Corpus, Span
from eccrine.training.corpora.download import DownloadSource
from eccrine.training.corpora.file_search import find_files

_SUBJECT_COUNT = 20
_FILE_SUFFIXES = ("AccTempEDA.hea", "AccTempEDA.dat", "AccTempEDA.atr", "SpO2HR.hea", "SpO2HR.dat")
_LABELS = {"Relax": "rest", "CognitiveStress": "stress"}


def _iter_spans(directory: Path) -> Iterator[Span]:
    for path in find_files(directory, "Subject*_AccTempEDA.hea"):
        eda = read_eda(path, unit="uS")
        annotations_path = path.with_suffix(".atr")
        try:
            markers = wfdb.read_annotations(annotations_path.resolve())
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{annotations_path} is not a WFDB annotation file: {error}"
            ) from error
        if not _LABELS.keys() <= set(markers.aux_note):
            raise InputError(f"{annotations_path} does not mark both {' and '.join(_LABELS)}")
        subject = path.stem.partition("_")[0]
        oximeter_paths = tuple(path.parent.glob(f"{subject}_SpO2HR.hea"))
        edges_s = [*(markers.sample / eda.rate_hz), eda.duration_s]
        for k, stage in enumerate(markers.aux_note):
            if label := _LABELS.get(stage):
                start_s, end_s = max(edges_s[k], SETTLED_S), edges_s[k + 1]
                yield Span(subject, path, start_s, end_s, label, other_paths=oximeter_paths)


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=_SUBJECT_COUNT,
    manifest_name="noneeg-cognitive.csv",
    columns={"unit": "uS"},  # the headers say NU
    source=DownloadSource(
        "https://physionet.org/files/noneeg/1.0.0/",
        tuple(
            f"Subject{number}_{suffix}"
            for number in range(1, _SUBJECT_COUNT + 1)
            for suffix in _FILE_SUFFIXES
        ),
    ),
)
