"""The PhGP paper's whole study, on the user's data."""

from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

from eccrine.models.feature_config import FEATURE_SUBSETS
from eccrine.models.phgp.gp import Form
from eccrine.models.phgp.priors import PRIORS
from eccrine.models.phgp.sensitivity import choose_patch_count
from eccrine.training.evaluation import figures
from eccrine.training.evaluation.comparison import GpComparison
from eccrine.training.evaluation.findings import Candidate, compute_findings, format_train_command
from eccrine.training.evaluation.html import write_page
from eccrine.training.evaluation.reference_models import FittedGp
from eccrine.training.phgp import activation_maps
from eccrine.training.phgp.export import choose_gamma
from eccrine.training.study import Study

_FORMS: tuple[Form, ...] = ("raw-gp", "feat-gp", "phgp")
# As in the paper, PhGP needs a prior mean that reads the features.
_VARIANTS = [
    (form, prior)
    for form, prior in product(_FORMS, PRIORS)
    if not (form == "phgp" and prior in ("zero", "constant"))
]


def write_report(path: Path, study: Study, comparison: GpComparison) -> None:
    """Cross-validate every form, prior mean and feature subset, and write an HTML page."""
    validation = comparison.validation
    fitted = comparison.predict_variant("phgp", comparison.gp_config.prior).fitted[0]
    assert isinstance(fitted, FittedGp)
    gamma = choose_gamma(fitted.gp, validation.dataset.select_features(comparison.features))
    write_page(
        path,
        "phgp/report.html",
        title="PhGP study",
        validation=validation,
        findings=compute_findings(comparison, _list_candidates(study, comparison)),
        is_exact=comparison.gp_config.exact,
        feature_config=validation.dataset.feature_config,
        feature_count=len(comparison.features),
        forms=_FORMS,
        priors=list(PRIORS),
        gamma=gamma,
        map_window_count=activation_maps.WINDOWS,
        sections=[_build_section(comparison, corpus, gamma) for corpus in validation.corpora],
    )


def _list_candidates(study: Study, comparison: GpComparison) -> list[Candidate]:
    """An exact GP contains its training windows, so each is ranked beside its sparse form."""
    deployable = comparison
    if comparison.gp_config.exact:
        deployable = GpComparison(comparison.validation, study.gp_config, comparison.features)
    candidates = [Candidate(deployable.main, format_train_command(study))]
    for form, prior in _VARIANTS:
        command = format_train_command(study, form=form, prior=prior)
        candidates.append(Candidate(deployable.predict_variant(form, prior), command))
        candidates.append(Candidate(comparison.predict_variant(form, prior)))
    config = comparison.validation.dataset.feature_config
    # The subsets read EDA alone, which changes the default signals and window.
    eda_only = {"signals": "eda", "window_s": config.window_s} if config.all_signals[1:] else {}
    for name in FEATURE_SUBSETS:
        command = format_train_command(study, form="phgp", features=name, **eda_only)
        candidates.append(Candidate(deployable.predict_subset(name), command))
        candidates.append(Candidate(comparison.predict_subset(name)))
    return candidates + [Candidate(x) for x in comparison.predict_references()]


def _build_section(comparison: GpComparison, corpus: int, gamma: float) -> dict[str, Any]:
    validation, main = comparison.validation, comparison.main
    mask = validation.dataset.corpus == corpus
    reliability = validation.create_scorer(main, mask).compute_reliability(np.ones(mask.sum()))
    return {
        "score": comparison.score(main, corpus),
        "references": comparison.compare_references(corpus),
        "variants": {
            x: comparison.score(comparison.predict_variant(*x), corpus) for x in _VARIANTS
        },
        "subjects": validation.score_subjects(main, corpus),
        "dynamics": figures.plot_dynamics(validation.dataset[mask], validation.labels),
        "subsets": figures.plot_subsets(
            {x: comparison.score(comparison.predict_subset(x), corpus) for x in FEATURE_SUBSETS}
        ),
        "maps": _plot_maps(comparison, corpus, gamma),
        "reliability": figures.plot_reliability(reliability),
    }


def _plot_maps(comparison: GpComparison, corpus: int, gamma: float) -> bytes:
    validation = comparison.validation
    dataset = validation.dataset[validation.dataset.corpus == corpus]
    config = dataset.feature_config
    edges_s = np.linspace(0, config.window_s, choose_patch_count(config.window_samples) + 1)
    patches = [f"{start_s:g}–{end_s:g} s" for start_s, end_s in pairwise(edges_s)]
    maps = {}
    for form in _FORMS:
        predictions = comparison.predict_variant(form, comparison.gp_config.prior)
        columns = [x.name for x in comparison.features] if form == "feat-gp" else patches
        phi = activation_maps.compute_activation_map(validation, predictions, corpus, gamma)
        maps[predictions.title] = (phi, columns)
    first_rows = np.unique(dataset.subject, return_index=True)[1]
    return figures.plot_activation_maps(maps, dataset.subject_name[first_rows].tolist())
