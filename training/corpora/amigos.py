"""AMIGOS: arousal and valence as observers rated them, with the Big Five, as in the AI-VAE."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import openpyxl
from tqdm import tqdm

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.devices.formats.amigos import RATE_HZ, Trial, read_trials
from eccrine.devices.formats.loader import read_recording
from eccrine.training.corpora.corpus import Corpus, ExcludedTrial, Span
from eccrine.training.corpora.file_search import find_files

_BASELINE_S = 5
_SEGMENT_S = 20
_TRAITS = {
    "extroversion": "extroversion",
    "agreeableness": "agreeableness",
    "conscientiousness": "conscientiousness",
    "emotional stability": "emotional_stability",
    "creativity openness": "openness",
}
_CHECKED_TRIAL_COUNT = 20
_MIN_INVERTED_SKEWNESS = 0.5


def _iter_spans(directory: Path) -> Iterator[Span | ExcludedTrial]:
    paths = find_files(directory, "Data_Preprocessed_P[0-9][0-9].mat")
    (workbook_path,) = find_files(directory, "Participants_Personality.xlsx")
    traits = _read_personalities(workbook_path)
    segments, ratings = [], []
    for path in tqdm(paths, "Reading annotations", unit="subject", disable=None, leave=False):
        for video, trial in read_trials(path).items():
            # The first segment and the last overlap their neighbours.
            inner_annotations = trial.annotations[1:-1]
            if error_message := _find_trial_error(trial, len(inner_annotations)):
                yield ExcludedTrial(error_message)
                continue
            segments += [
                (path, video, _BASELINE_S + _SEGMENT_S * k) for k in range(len(inner_annotations))
            ]
            ratings += inner_annotations[:, 1:].tolist()
    if not ratings:
        return
    levels = np.where(np.array(ratings) > np.median(ratings, axis=0), "high", "low").tolist()
    for (path, video, start_s), (valence, arousal) in zip(segments, levels, strict=True):
        subject = path.stem[-3:]
        cells = {name: scores.get(int(subject[1:]), "") for name, scores in traits.items()}
        labels = {"arousal": arousal, "valence": valence}
        yield Span(subject, path, start_s, start_s + _SEGMENT_S, labels, {"trial": video, **cells})


def _find_trial_error(trial: Trial, segment_count: int) -> str | None:
    if not len(trial.samples):
        return "with no signal"
    if not np.isfinite(trial.samples).all() or not np.ptp(trial.samples, axis=0).all():
        return "with missing samples or a dead channel"
    if not segment_count or not np.isfinite(trial.annotations).all():
        return "with no annotation"
    remainder_s = len(trial.samples) / RATE_HZ - _BASELINE_S - segment_count * _SEGMENT_S
    if not 0 <= remainder_s < 2 * _SEGMENT_S:
        return "with annotations of another length"
    return None


def _read_personalities(path: Path) -> dict[str, dict[int, str]]:
    """Return each trait's scores by participant. The sheet has a row for each trait."""
    try:
        sheet = openpyxl.load_workbook(path, data_only=True)["Personalities"]
        rows = {
            normalize_label(str(name)): cells for name, *cells in sheet.iter_rows(values_only=True)
        }
        return {
            column: {
                int(participant): f"{score:g}"
                for participant, score in zip(rows["userid"], rows[name], strict=True)
                if participant is not None and isinstance(score, int | float)
            }
            for name, column in _TRAITS.items()
        }
    except KeyError as error:
        raise InputError(f"{path} lacks a sheet or row of the Big Five: {error}") from error
    except (BadZipFile, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not AMIGOS's sheet of personalities: {error}") from error


def _check_units(spans: Sequence[Span], unit: str | None) -> None:
    """Validate the assumed units on a sample of trials: the corpus documents none."""
    trials = list(dict.fromkeys((span.path, span.cells["trial"]) for span in spans))
    sampled_trials = trials[:: -(-len(trials) // _CHECKED_TRIAL_COUNT)]
    errors, skews = [], []
    for path, video in sampled_trials:
        try:
            # Naming a channel of each kind makes an error in any kind fatal.
            channels = "eda=GSR;ecg=ECG right;eeg=O1"
            recording = read_recording(path, unit=unit, channel=channels, trial=video)
            skews.append(_compute_slope_skewness(recording.signals["eda"].values))
        except InputError as error:
            errors.append(error)
    if len(errors) >= len(skews):
        raise errors[0]
    if np.median(skews) < -_MIN_INVERTED_SKEWNESS:
        raise InputError(
            f"read as {unit or 'Ohm'}, the GSR falls fast and rises slowly, as a conductance "
            "does upside down; give its unit with `unit`"
        )


def _compute_slope_skewness(eda: FloatArray) -> float:
    """Positive for a conductance, whose responses rise fast and recover slowly."""
    slopes = np.diff(eda[:: int(RATE_HZ)])
    slopes = slopes[np.isfinite(slopes)]
    return float(np.mean((slopes - slopes.mean()) ** 3) / (slopes.std() ** 3 or 1))


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=40,
    model="aivae",
    options=("--window", "20"),
    check=_check_units,
)
