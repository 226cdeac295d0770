"""Responses per minute from `scr` messages and from `nSCR`, against one whole decomposition.

The reference is the same detector with full hindsight and no motion correction, not a ground truth.
"""

import numpy as np

from benchmarks import DATA
from eccrine.core.signals import Recording
from eccrine.devices.formats.loader import read_eda
from eccrine.models.artifact import load_model
from eccrine.models.eda.cvxeda.decomposer import decompose
from eccrine.models.eda.cvxeda.problem import CvxEdaProblem
from eccrine.models.eda.features import FeatureExtractor
from eccrine.stream.offline import analyze_signals
from tests.helpers.support import truncate_signal

DURATION_S = 900

model = load_model("stress")
extractor = FeatureExtractor(
    CvxEdaProblem.build(240, 4), 4, model.header.feature_config.scr_threshold
)
rows = []
for path in sorted(DATA.glob("stress-predict/Raw_data/*/EDA.csv")):
    eda = truncate_signal(read_eda(path), DURATION_S)
    messages = list(analyze_signals(Recording.from_signals(eda), [model], "w", phi=False))
    counts = [m.features["nSCR"] for m in messages if m.kind == "eda" and m.window_s == 60]
    reference = extractor.detect_responses(eda.values, decompose(eda.values, 4))
    minutes = eda.duration_s / 60
    scr_count = sum(m.kind == "scr" for m in messages)
    rows.append((scr_count / minutes, np.mean(counts), len(reference.onset_s) / minutes))
rates = np.array(rows)
print(f"{len(rates)} subjects, first {DURATION_S} s; whole decomposition {rates[:, 2].mean():.2f}")
for name, column in (("scr", rates[:, 0]), ("nSCR", rates[:, 1])):
    print(
        f"{name:5} {column.mean():.2f} per minute,"
        f" mean absolute difference {np.abs(column - rates[:, 2]).mean():.2f},"
        f" r {np.corrcoef(column, rates[:, 2])[0, 1]:.3f}"
    )
