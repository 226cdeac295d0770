"""Live φ against a random search and hill climb of 500 evaluations a patch."""

import numpy as np
from scipy.stats import spearmanr

from benchmarks import create_phi_jobs
from eccrine.models.phgp.model import create_sensitivity


def search_phi(sensitivity, header, rng):
    """Return the range that the search attains in each patch."""
    eda, patch_count = sensitivity.eda, header.patches
    width, patches = len(eda) // patch_count, np.arange(patch_count)

    def evaluate_perturbations(perturbations):
        padded = np.zeros((*perturbations.shape[:2], patch_count, width))
        padded[:, patches, patches] = perturbations
        windows = eda + header.gamma * padded.reshape(-1, len(eda))
        return sensitivity.predict_windows(windows)[:, 1].reshape(-1, patch_count)

    frequencies, phases = rng.uniform(0, 1, (2, 100, patch_count, 1))
    starts = np.sign(np.cos((1.5 * frequencies) ** 2 * np.arange(width) + 2 * np.pi * phases))
    signs = np.array([[1], [-1]])
    signed = signs[:, None] * evaluate_perturbations(starts)
    best_scores, best = signed.max(1), starts[signed.argmax(1), patches]
    for _ in range(200):
        start = rng.integers(width, size=(2, patch_count, 1))
        flipped = -np.sign(np.take_along_axis(best, start, 2))
        value = np.where(rng.random(start.shape) < 0.75, flipped, rng.uniform(-1, 1, start.shape))
        offsets = np.arange(width) - start
        trials = np.where(
            (offsets >= 0) & (offsets < rng.geometric(0.35, start.shape)), value, best
        )
        scores = signs * evaluate_perturbations(trials)
        best = np.where((scores > best_scores)[..., None], trials, best)
        best_scores = np.maximum(best_scores, scores)
    return best_scores.sum(0)


def main():
    jobs, rng = create_phi_jobs(50), np.random.default_rng(0)
    model, live = jobs[0].model, [job.run().phi for job in jobs]
    sensitivities = [create_sensitivity(model.gp, job.model_input) for job in jobs]
    searched = [search_phi(sensitivity, model.header, rng) for sensitivity in sensitivities]
    correlations = [spearmanr(*pair).statistic for pair in zip(live, searched, strict=True)]
    low, median, high = np.percentile(live, [5, 50, 95])
    print(
        f"Live φ on {len(live)} windows at γ = {model.header.gamma} µS\n"
        f"  median fraction of the searched φ {np.median(np.divide(live, searched)):.3f}\n"
        f"  median rank correlation {np.median(correlations):.3f}\n"
        f"  median φ {median:.3f}; 5th to 95th percentile {low:.3f} to {high:.3f}"
    )


if __name__ == "__main__":
    main()
