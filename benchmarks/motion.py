"""The motion detector against experts' labels, and what it costs."""

import numpy as np
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

from benchmarks import DATA, time_call
from eccrine.models.eda.motion import THRESHOLD, compute_log_odds, correct_motion_artifacts
from eccrine.training.fit_motion_weights import FEATURE_CONFIG, fit_weights, read_epochs


def format_ranking(artefact, scores):
    limit = np.quantile(scores[~artefact], 0.95, method="higher")
    recall = np.mean(scores[artefact] > limit)
    return f"AUC {roc_auc_score(artefact, scores):.4f}, recall {recall:.3f} at 5% false alarms"


def format_alarm_rates(artefact, is_flagged):
    recall, false_alarm_rate = is_flagged[artefact].mean(), is_flagged[~artefact].mean()
    return f"recall {recall:.3f} at {false_alarm_rate:.2%} false alarms"


epochs = read_epochs(DATA / "noneeg", DATA / "noneeg-artefacts/UTDallas")
artefact = epochs.artefact
log_odds = np.empty(epochs.has_negative_drive.shape)
for subject in np.unique(epochs.subject):
    test_mask = epochs.subject == subject
    log_odds[test_mask] = compute_log_odds(
        epochs.features[test_mask], fit_weights(epochs.features[~test_mask], artefact[~test_mask])
    )
scores = logsumexp(log_odds, axis=1)
has_seed = ((log_odds > THRESHOLD) & epochs.has_negative_drive).any(axis=1)

print(f"{artefact.sum()} artefacts in {len(artefact)} epochs, causal, leaving one subject out")
print(f"  log odds: {format_ranking(artefact, scores)}")
print(f"  with negative drive ranked first: {format_ranking(artefact, scores + 100 * has_seed)}")
print(f"  over the threshold, with negative drive: {format_alarm_rates(artefact, has_seed)}")

times_ms, corrections = zip(
    *(
        time_call(correct_motion_artifacts, x, FEATURE_CONFIG.rate_hz, lookahead)
        for x, lookahead in epochs.windows
    ),
    strict=True,
)
flagged = np.array([x.flagged[1 - log_odds.shape[1] :].any() for x in corrections])
print(
    "Shipped weights, fitted to all of them, any flagged sample: "
    f"{format_alarm_rates(artefact, flagged)}"
)
has_artefact = np.array([x.flagged.any() for x in corrections])
clean_us, artefact_us = (
    1000 * np.median(np.array(times_ms)[x]) for x in (~has_artefact, has_artefact)
)
print(f"Median time: {clean_us:.0f} µs for a clean window, {artefact_us:.0f} µs with artefacts")
