"""The time and memory of fitting, and the accuracy of the sparse form."""

import resource
from dataclasses import replace

import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from benchmarks import LABELS, TASKS, build_task_dataset, time_call
from eccrine.models.phgp.priors import PRIORS
from eccrine.training.evaluation.cross_validation import CrossValidation
from eccrine.training.evaluation.reference_models import create_gp_method
from eccrine.training.phgp.fit import GpConfig, fit_phgp, fit_scaling
from eccrine.training.phgp.marginal_likelihood import MarginalLikelihood

rng = np.random.default_rng(0)
extraction_ms, dataset = time_call(build_task_dataset, *TASKS)
usable = dataset[dataset.usable]
print(f"Analysing the three corpora ({len(dataset)} windows): {extraction_ms / 1000:.0f} s")

large = usable[rng.integers(len(usable), size=50_000)]
large = replace(large, windows=large.windows + rng.normal(0, 0.002, large.windows.shape))
ms, _ = time_call(fit_phgp, large, LABELS, GpConfig())
peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"Sparse fit of 50,000 resampled windows: {ms / 1000:.0f} s, peak memory {peak_gb:.1f} GB")

sample = usable[rng.permutation(len(usable))[:800]]
gp_inputs = fit_scaling("phgp", sample.windows, sample.inputs).transform(
    sample.windows, sample.inputs
)
positive = sample.label == "stress"
reference_ms, _ = time_call(
    GaussianProcessClassifier(ConstantKernel() * RBF(10.0)).fit, sample.windows, positive
)
for prior in ("zero", "linear"):
    ms, _ = time_call(
        lambda p=prior: MarginalLikelihood(gp_inputs, positive, np.ones(800), PRIORS[p], None).fit(
            2.0
        )
    )
    print(
        f"Exact fit of 800 windows, two kernel parameters, {prior} mean: {ms / 1000:.2f} s;"
        f" scikit-learn {reference_ms / 1000:.2f} s: {reference_ms / ms:.1f}x"
    )

print("Balanced accuracy in 5 folds by subject")
for corpus, task in enumerate(TASKS[:2]):
    validation = CrossValidation(dataset[dataset.corpus == corpus], LABELS, TASKS, 5)
    methods = (
        create_gp_method(GpConfig(exact=exact), dataset.feature_config.features)
        for exact in (False, True)
    )
    sparse, exact = (
        validation.compute_bootstrap_score(validation.run(x), corpus).score for x in methods
    )
    print(f"  {task}: sparse {sparse.balanced_accuracy:.3f}, exact {exact.balanced_accuracy:.3f}")
