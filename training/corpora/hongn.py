"""Hongn et al.'s wearable set: the Stroop test and timed arithmetic against baseline and rests."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.devices.formats.delimited import read_first_lines
from eccrine.training.corpora.corpus import E4_FILE_NAMES, Corpus, Span
from eccrine.training.corpora.download import DownloadSource
from eccrine.training.corpora.file_search import find_files

# By the first letter of a subject's name: how many tags the protocol has, and which start a span.
_PROTOCOLS = {
    "S": (13, {0: "rest", 2: "stress", 3: "rest", 4: "stress", 5: "rest"}),
    "f": (9, {1: "stress", 2: "rest", 6: "rest"}),
}
# f14 was recorded in two parts, and the second has all the tags.
_SUBJECTS = [f"{group}{n:02}".replace("f14", "f14_b") for group in _PROTOCOLS for n in range(1, 19)]
_SETTLED_S = 150.0  # these files start with a ramp from zero
_MIN_SPAN_S = 60.0


def _iter_spans(directory: Path) -> Iterator[Span]:
    for path in find_files(directory, "STRESS/*/EDA.csv"):
        if (subject := path.parent.name) not in _SUBJECTS:
            continue
        tag_count, labels = _PROTOCOLS[subject[0]]
        tags_path = path.with_name("tags.csv")
        tags = _read_dates(tags_path)
        if len(tags) != tag_count or tags != sorted(tags):
            raise InputError(
                f"{tags_path} should have {tag_count} tags in order, and has {len(tags)}"
            )
        (start,) = _read_dates(path, line_count=1)
        tags_s = [(tag - start).total_seconds() for tag in tags]
        for k, label in labels.items():
            start_s = max(tags_s[k], _SETTLED_S)
            if tags_s[k + 1] - start_s >= _MIN_SPAN_S:
                yield Span(subject, path.parent, start_s, tags_s[k + 1], label)


def _read_dates(path: Path, line_count: int | None = None) -> list[datetime]:
    try:
        text = "".join(read_first_lines(path)[:line_count]).strip().split("\n")
        return [datetime.strptime(line.strip(), "%Y-%m-%d %H:%M:%S") for line in text]
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


CORPUS = Corpus(
    iter_spans=_iter_spans,
    subject_count=len(_SUBJECTS),
    manifest_name="hongn-tasks.csv",
    source=DownloadSource(
        "https://physionet.org/files/wearable-device-dataset/1.0.1/",
        tuple(
            f"Wearable_Dataset/STRESS/{subject}/{name}"
            for subject in _SUBJECTS
            for name in (*E4_FILE_NAMES, "tags.csv")
        ),
    ),
)
