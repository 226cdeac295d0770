"""Stress-Predict: the interview against the baseline and rests."""

from collections.abc import Iterator
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.devices.formats.delimited import read_first_lines
from eccrine.devices.formats.loader import read_eda
from eccrine.training.corpora.corpus import E4_FILE_NAMES, SETTLED_S, Corpus, Span
from eccrine.training.corpora.download import DownloadSource
from eccrine.training.corpora.file_search import find_files, find_runs, read_columns

_LABELS_NAME = "Processed_data/Improved_All_Combined_hr_rsp_binary.csv"
_SUBJECTS = {f"S{number:02}": number for number in range(2, 36)}  # S01 has no labels
# Baseline, Stroop test, rest, interview, rest, hyperventilation, rest.
_STAGES = ("rest", None, "rest", "stress", "rest", None, "rest")


def _iter_spans(directory: Path) -> Iterator[Span]:
    paths = find_files(directory, "Raw_data/S*/EDA.csv")
    (labels_path,) = find_files(directory, _LABELS_NAME)
    participant, unix_s, is_task = read_columns(labels_path, "Participant", "Time(sec)", "Label")
    for path in paths:
        if (subject := path.parent.name) not in _SUBJECTS:
            continue
        is_subject = participant == _SUBJECTS[subject]
        stages = find_runs(is_task[is_subject])
        if len(stages) != len(_STAGES) or is_task[is_subject][0]:
            raise InputError(f"{labels_path} does not give {subject} three tasks between rests")
        duration_s = read_eda(path).duration_s
        times_s = unix_s[is_subject] - _read_start_time(path)
        edges_s = [*times_s, min(times_s[-1], duration_s)]  # some labels outlast the EDA
        for (start, end), label in zip(stages, _STAGES, strict=True):
            if label:
                yield Span(
                    subject, path.parent, max(edges_s[start], SETTLED_S), edges_s[end], label
                )


def _read_start_time(path: Path) -> float:
    try:
        return float(read_first_lines(path)[0])
    except ValueError as error:
        raise InputError(f"{path} does not start with a Unix time") from error


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=len(_SUBJECTS),
    manifest_name="stress-predict-interview.csv",
    source=DownloadSource(
        "https://raw.githubusercontent.com/italha-d/Stress-Predict-Dataset/main/",
        (
            "LICENSE",
            _LABELS_NAME,
            *(f"Raw_data/{subject}/{name}" for subject in _SUBJECTS for name in E4_FILE_NAMES),
        ),
        checksums_name=None,
    ),
)
