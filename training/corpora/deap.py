"""DEAP: arousing videos of positive against negative valence, as in the PhGP paper."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.devices.formats.edf import find_trigger_times
from eccrine.training.corpora.corpus import Corpus, Span
from eccrine.training.corpora.file_search import find_files, read_columns

_SUBJECT_COUNT = 21  # all recorded in Twente, whose GSR is in nS
_TRIALS_PER_CLASS = 5
_NEUTRAL = 5.0
_VIDEO_CODE = 4
_VIDEO_S = 60


def _iter_spans(directory: Path) -> Iterator[Span]:
    if not any(directory.rglob("s[0-9][0-9].bdf")) and any(directory.rglob("s[0-9][0-9].[dm]at")):
        raise InputError(
            f"{directory} has only DEAP's preprocessed files, whose GSR cannot be turned into µS; "
            "get the original recordings, s01.bdf to s21.bdf"
        )
    paths = [
        path
        for path in find_files(directory, "s[0-9][0-9].bdf")
        if int(path.stem[1:]) <= _SUBJECT_COUNT
    ]
    (ratings,) = find_files(directory, "participant_ratings.csv")
    participant, trial, valence, arousal = read_columns(
        ratings, "Participant_id", "Trial", "Valence", "Arousal"
    )
    for path in tqdm(paths, "Reading triggers", unit="subject", disable=None, leave=False):
        rows = np.flatnonzero(participant == int(path.stem[1:]))
        rows = rows[np.argsort(trial[rows])]
        onsets_s = find_trigger_times(path, _VIDEO_CODE)
        # With one trigger lost, every later video would get its neighbour's rating.
        if not np.array_equal(trial[rows], np.arange(len(onsets_s)) + 1) or not len(rows):
            raise InputError(
                f"{path} marks {len(onsets_s)} videos, which do not match the {len(rows)} trials "
                f"in {ratings.name}; fetch both again, or move this recording away"
            )
        for k, label in sorted(_select_trials(valence[rows], arousal[rows])):
            # Windows end on whole seconds, so a 60 s span that starts between two holds none.
            start_s = math.ceil(onsets_s[k])
            yield Span(path.stem, path, start_s, start_s + _VIDEO_S, label)


def _select_trials(valence: FloatArray, arousal: FloatArray) -> Iterator[tuple[int, str]]:
    """Yield (index, label) of the most extreme and arousing trials on each side of neutral."""
    for label, extremity in (("positive", valence - _NEUTRAL), ("negative", _NEUTRAL - valence)):
        ranked = np.argsort(-(extremity + arousal).round(6), kind="stable")
        for k in ranked[extremity[ranked] > 0][:_TRIALS_PER_CLASS]:
            yield int(k), label


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=_SUBJECT_COUNT,
    columns={"channel": "GSR1", "unit": "nS"},
    options=("--history", "none"),
)
