"""PhysioNet's EEG During Mental Arithmetic Tasks: serial subtraction against rest."""

from collections.abc import Iterator
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording
from eccrine.training.corpora.corpus import Corpus, Span
from eccrine.training.corpora.download import DownloadSource
from eccrine.training.corpora.file_search import find_files, read_table_columns

_SUBJECT_COUNT = 36
_INFO_NAME = "subject-info.csv"
_ATTRIBUTES = {"sex": "Gender", "age": "Age", "count_quality": "Count quality"}
# A file's suffix, its label, and where its span starts: the first minute is for the baseline.
_STAGES = (("1", "rest", 60.0), ("2", "arithmetic", 0.0))
_PADDING_S = 2.0  # every file ends in flat signal


def _iter_spans(directory: Path) -> Iterator[Span]:
    paths = {path.name: path for path in find_files(directory, "Subject[0-9][0-9]_[12].edf")}
    (info_path,) = find_files(directory, _INFO_NAME)
    table, columns = read_table_columns(info_path, "Subject", *_ATTRIBUTES.values(), as_text=True)
    rows = zip(*map(table.get_text, columns), strict=True)
    attributes_by_subject = {
        subject: dict(zip(_ATTRIBUTES, cells, strict=True)) for subject, *cells in rows
    }
    for subject in dict.fromkeys(name.partition("_")[0] for name in paths):
        if subject not in attributes_by_subject:
            raise InputError(f"{info_path} has no row for {subject}")
        for suffix, label, start_s in _STAGES:
            if path := paths.get(f"{subject}_{suffix}.edf"):
                end_s = read_recording(path, channel="eeg=none").duration_s - _PADDING_S
                yield Span(subject, path, start_s, end_s, label, attributes_by_subject[subject])


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=_SUBJECT_COUNT,
    manifest_name="eegmat-arithmetic.csv",
    model="aivae",
    options=("--window", "20"),
    source=DownloadSource(
        "https://physionet.org/files/eegmat/1.0.0/",
        (_INFO_NAME, *(f"Subject{n:02}_{k}.edf" for n in range(_SUBJECT_COUNT) for k in (1, 2))),
    ),
)
