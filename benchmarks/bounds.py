"""The tightness and the speed of φ's bounds on real windows."""

import numpy as np

from benchmarks import LABELS, build_task_dataset, time_call
from eccrine.models.phgp.explain import bound_features, bound_patches
from eccrine.training.phgp.fit import GpConfig, fit_phgp

dataset = build_task_dataset("noneeg-cognitive")
dataset = dataset[dataset.usable]
print("Bounds on 10 windows, at γ = 0.01 µS and a tolerance of 0.01")
for form, unit in (
    ("raw-gp", "patch"),
    ("feat-gp", "feature"),
    ("feat-gp", "patch"),
    ("phgp", "patch"),
):
    gp, bounds, timings_ms = fit_phgp(dataset, LABELS, GpConfig(form)), [], []
    function, args = (bound_patches, (0.01, 10)) if unit == "patch" else (bound_features, ())
    for sensitivity in dataset.create_sensitivities(gp, 10):
        elapsed_ms, window_bounds = time_call(function, sensitivity, *args, 0.01)
        bounds += window_bounds
        timings_ms.append(elapsed_ms / len(window_bounds))
    lower, gaps = np.array([(x.lower, x.upper - x.lower) for x in bounds]).T
    print(
        f"  {form} by {unit}: median lower {np.median(lower):.4f}, gap {np.median(gaps):.4f}"
        f" (largest {gaps.max():.4f}), {np.median(timings_ms):.0f} ms each"
    )
