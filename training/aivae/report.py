"""The AI-VAE paper's whole study, on the user's data."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from eccrine.models.feature_config import get_feature_signal
from eccrine.training.aivae.comparison import FAMILIES, VaeComparison
from eccrine.training.aivae.contrasts import MAX_P, MIN_T, compare_groups
from eccrine.training.evaluation import figures
from eccrine.training.evaluation.findings import Candidate, compute_findings, format_train_command
from eccrine.training.evaluation.html import write_page
from eccrine.training.study import Study


def write_report(path: Path, study: Study, *comparisons: VaeComparison) -> None:
    """Write an HTML page for `comparisons`, of which there is one for each target."""
    validation, command = comparisons[0].validation, format_train_command(study)
    findings = {
        x.target: compute_findings(
            x, [Candidate(x.main, command), *map(Candidate, x.predict_references())]
        )
        for x in comparisons
    }
    write_page(
        path,
        "aivae/report.html",
        title="AI-VAE study",
        validation=validation,
        findings_by_target=findings,
        feature_config=validation.dataset.feature_config,
        attributes=[attribute.name for attribute in study.attributes],
        min_t=MIN_T,
        max_p=MAX_P,
        sections=[
            _build_section(x, corpus) for x in comparisons for corpus in x.validation.corpora
        ],
    )


def _build_section(comparison: VaeComparison, corpus: int) -> dict[str, Any]:
    validation, attributes = comparison.validation, comparison.trainer.attributes
    mask = validation.dataset.corpus == corpus
    unit_weight, rows = np.ones(mask.sum()), []
    for family in FAMILIES:
        encoders = range(0 if family in ("SVM", "VAE") else len(attributes))
        for predictions in (comparison.predict_family(family, x) for x in [*encoders, None]):
            scorer = validation.create_scorer(predictions, mask)
            recall, is_scored = scorer.compute_recall(unit_weight), scorer.is_scored
            predicted = predictions.probabilities[mask][is_scored].argmax(axis=1)
            f1 = f1_score(validation.truth[mask][is_scored], predicted, average="macro")
            is_fused = predictions.title == family
            rows.append((predictions.title, is_fused, recall, np.nanmean(recall), f1))
    contrasts, signals = [], validation.dataset.feature_config.all_signals
    for label in validation.labels:
        dataset = validation.dataset[mask & (validation.dataset.label == label)]
        for attribute in attributes:
            by_window, by_subject = compare_groups(dataset, attribute)
            cells = [_format_descriptor_counts(by_window, kind) for kind in signals]
            contrasts.append((label, attribute.name, cells, len(by_subject)))
    scorer = validation.create_scorer(comparison.main, mask)
    return {
        "score": comparison.score(comparison.main, corpus),
        "labels": validation.labels,
        "references": comparison.compare_references(corpus),
        "rows": rows,
        "contrasts": contrasts,
        "reliability": figures.plot_reliability(scorer.compute_reliability(unit_weight)),
    }


def _format_descriptor_counts(names: list[str], kind: str) -> str:
    """EEG's descriptors are counted over electrodes."""
    counts = Counter(name.rpartition(".")[2] for name in names if get_feature_signal(name) == kind)
    return ", ".join(f"{x} ×{count}" if count > 1 else x for x, count in counts.most_common())
