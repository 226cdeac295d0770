"""BioVid Heat Pain, Part A: the weakest against the strongest heat, as in the PhGP paper."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.training.corpora.corpus import Corpus, Span
from eccrine.training.corpora.file_search import find_files

_LABELS = {"PA1": "low_pain", "PA4": "high_pain"}
_CLIPS_PER_CLASS = 2  # of each subject: the paper has 174 from 87 people
_CLIP_S = 5.5


def _iter_spans(directory: Path) -> Iterator[Span]:
    clips = find_files(directory, "biosignals_raw/*/*_bio.csv")
    for subject_directory, group in groupby(clips, lambda path: path.parent):
        paths = list(group)
        for level, label in _LABELS.items():
            level_paths = [
                path for path in paths if path.name.startswith(f"{subject_directory.name}-{level}-")
            ]
            if len(level_paths) < _CLIPS_PER_CLASS:
                raise InputError(
                    f"{subject_directory} has fewer than {_CLIPS_PER_CLASS} clips of {level}"
                )
            for path in level_paths[:_CLIPS_PER_CLASS]:
                yield Span(subject_directory.name, path, 0, _CLIP_S, label)


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=87,
    # The rate is given because the files' times are in µs.
    columns={"channel": "gsr", "unit": "uS", "rate_hz": "512"},
    options=("--window", f"{_CLIP_S}", "--history", "none"),
)
