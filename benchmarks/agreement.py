"""`decompose` against the reference package at tight tolerances."""

import numpy as np

from benchmarks import DATA
from eccrine.models import decompose
from tests.helpers.support import sample_real_windows, solve_with_reference

print("Largest difference from cvxeda in 500 windows, in standard deviations of the recording")
for rate_hz in (4, 8, 25):
    errors = [
        np.abs(
            np.subtract(decompose(eda, rate_hz)[:2], solve_with_reference(eda, rate_hz)[:2])
        ).max(axis=1)
        / sd
        for eda, sd in sample_real_windows(DATA, rate_hz, 500)
    ]
    tonic, phasic = np.max(errors, axis=0)
    print(f"  {rate_hz:2} Hz  tonic {tonic:.0e}  phasic {phasic:.0e}")
