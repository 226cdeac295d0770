"""WESAD: the Trier social stress test against the baseline, at the wrist."""

from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from eccrine.devices.formats.wesad import CONDITION_RATE_HZ, read_conditions
from eccrine.training.corpora.corpus import Corpus, Span
from eccrine.training.corpora.file_search import find_files, find_runs

_LABELS = {1.0: "rest", 2.0: "stress"}


def _iter_spans(directory: Path) -> Iterator[Span]:
    paths = find_files(directory, "S[0-9]*.pkl")
    for path in tqdm(paths, "Reading labels", unit="subject", disable=None, leave=False):
        codes = read_conditions(path)
        for first, end in find_runs(codes):
            if label := _LABELS.get(codes[first]):
                start_s, end_s = first / CONDITION_RATE_HZ, end / CONDITION_RATE_HZ
                yield Span(path.stem, path, start_s, end_s, label)


CORPUS = Corpus(iter_spans=_iter_spans, subject_count=15, columns={"channel": "wrist EDA"})
