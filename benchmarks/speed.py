"""Each computation beside its peer. Runs are interleaved, so that load affects both equally."""

import contextlib
import tracemalloc
import warnings

import numpy as np
import piqp
from scipy import sparse

from benchmarks import DATA, create_phi_jobs, run_parts, time_call
from eccrine.core.signals import Recording, Signal
from eccrine.models import decompose
from eccrine.models.artifact import load_model
from eccrine.models.eda.cvxeda.decomposer import Decomposer
from eccrine.stream.messages import encode_message
from eccrine.stream.offline import analyze_signals
from tests.helpers.support import load_real_recordings, sample_real_windows, solve_with_reference

HOPS = 15


def create_piqp_solver(problem):
    """Return a function from a window to its phasic component. PIQP is set up once."""
    fit, constraint = problem.build_matrices()
    n, ridge = problem.sample_count, np.zeros(fit.shape[1])
    ridge[n:-2] = problem.gamma
    penalty, solver = problem.alpha * (np.ones(n) @ constraint), piqp.SparseSolver()
    hessian = sparse.csc_matrix(fit.T @ fit + sparse.diags(ridge))
    solver.setup(hessian, penalty, G=constraint, h_l=np.zeros(n))
    transposed, phasic = fit.T.tocsr(), fit[:, :n].tocsr()

    def solve_window(window):
        solver.update(c=penalty - transposed @ window)
        solver.solve()
        return phasic @ solver.result.x[:n]

    return solve_window


def measure_sliding():
    """Sliding decomposition of 60 s, OSQP included"""
    for rate_hz in (4, 8, 25):
        decomposer, rows, errors = Decomposer(60 * rate_hz, rate_hz), [], []
        solve_with_piqp = create_piqp_solver(decomposer.problem)
        for eda, deviation in sample_real_windows(DATA, rate_hz, 40, 60 + HOPS):
            first, *windows = (eda[k * rate_hz : (k + 60) * rate_hz] for k in range(HOPS + 1))
            previous, eccrine_ms = decomposer.solve(first), []
            for window in windows:
                ms, previous = time_call(decomposer.solve, window, previous, rate_hz)
                eccrine_ms.append(ms)
            peer_ms = [
                time_call(solve_with_reference, window, rate_hz, tight=False)[0]
                for window in windows
            ]
            rows += zip(
                eccrine_ms,
                peer_ms,
                [time_call(solve_with_piqp, x)[0] for x in windows],
                strict=True,
            )
            reference = solve_with_reference(window, rate_hz)[1]
            errors.append(
                np.abs([previous.phasic - reference, solve_with_piqp(window) - reference])
                / deviation
            )
        ms, cvxeda_ms, piqp_ms = np.median(rows, axis=0)
        total, error = np.sum(rows, axis=0), np.max(errors, axis=(0, 2))
        print(
            f"  {rate_hz:2} Hz: median {ms:.3f} ms; cvxeda {cvxeda_ms:.1f} ms,"
            f" {cvxeda_ms / ms:.0f}x ({total[1] / total[0]:.0f}x in total);"
            f" PIQP {piqp_ms:.2f} ms, {piqp_ms / ms:.1f}x;"
            f" worst error {error[0]:.0e} SD, PIQP's {error[1]:.0e}"
        )


def measure_tail():
    """Every window of whole recordings, since slow ones come in runs that a sample distorts"""
    for rate_hz in (4, 8, 25):
        decomposer, timings_ms = Decomposer(60 * rate_hz, rate_hz), []
        for eda in load_real_recordings(DATA, rate_hz):
            previous = decomposer.solve(eda[: 60 * rate_hz])
            for start in range(rate_hz, len(eda) - 60 * rate_hz, rate_hz):
                window = eda[start : start + 60 * rate_hz]
                ms, previous = time_call(decomposer.solve, window, previous, rate_hz)
                timings_ms.append(ms)
        p99, p999 = np.percentile(timings_ms, [99, 99.9]) / np.median(timings_ms)
        print(
            f"  {rate_hz:2} Hz, {len(timings_ms)} windows:"
            f" p99 {p99:.1f}x the median, p99.9 {p999:.1f}x"
        )


def measure_whole():
    """decompose on whole recordings at 4 Hz; the longer ones concatenate several subjects"""
    recordings = load_real_recordings(DATA, 4)
    decompose(recordings[0], 4)
    hour_signals = [x[: 3600 * 4] for x in recordings if len(x) >= 3600 * 4][:5]
    joined = np.concatenate(recordings)
    for hours, signals in (
        (1, hour_signals),
        (4, [joined[: 4 * 14400]]),
        (24, [joined[: 24 * 14400]]),
    ):
        pairs = [
            (time_call(decompose, x, 4)[0], time_call(solve_with_reference, x, 4, tight=False)[0])
            for x in signals
        ]
        eccrine_ms, peer_ms = np.mean(pairs, axis=0)
        tracemalloc.start()
        decompose(signals[0], 4)
        peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        print(
            f"  {hours} h: {eccrine_ms:.0f} ms, {peak_mb:.0f} MB;"
            f" cvxeda {peer_ms:.0f} ms, {peer_ms / eccrine_ms:.0f}x"
        )


def measure_hop():
    """One hop of analyze without φ, from samples to encoded messages"""
    import neurokit2 as nk
    from sklearn.gaussian_process import GaussianProcessClassifier

    warnings.simplefilter("ignore")
    training = np.array([eda for eda, _ in sample_real_windows(DATA, 4, 800)])
    gp = GaussianProcessClassifier(optimizer=None).fit(training, np.arange(800) % 2)

    def run_reference(window):
        phasic = nk.eda_phasic(window, 4, method="cvxeda")["EDA_Phasic"].to_numpy()
        with contextlib.suppress(IndexError, ValueError):  # as it does on a window with no peak
            nk.eda_peaks(phasic, 4)
        return gp.predict_proba(window[None])

    models, rows = [load_model("stress")], []
    for eda, _ in sample_real_windows(DATA, 4, 21, 600):
        recording = Recording.from_signals(
            Signal.from_regular_samples("EDA", "eda", "uS", 4.0, eda)
        )
        ms, messages = time_call(
            list, map(encode_message, analyze_signals(recording, models, "w", phi=False))
        )
        if hop_count := sum(b'"kind":"eda"' in message for message in messages):
            peer_ms = [time_call(run_reference, eda[k : k + 240])[0] for k in range(0, 2000, 200)]
            rows.append((ms / hop_count, np.median(peer_ms)))
    eccrine_ms, peer_ms = np.median(rows[1:], axis=0)
    print(
        f"  {eccrine_ms:.2f} ms; NeuroKit2 and scikit-learn's GP {peer_ms:.1f} ms,"
        f" {peer_ms / eccrine_ms:.0f}x"
    )


def measure_phi():
    """Live φ of 10 patches and 13 features"""
    rows = [
        (
            time_call(job.run)[0],
            time_call(solve_with_reference, job.model_input.waveform.samples, 4, tight=False)[0],
        )
        for job in create_phi_jobs(50, 200) * 3
    ]
    eccrine_ms, peer_ms = np.median(rows, axis=0)
    print(f"  {eccrine_ms:.1f} ms, or {eccrine_ms / peer_ms:.2f} reference solves")


# After a long recording the reference solves short ones at half its speed, so those come last.
run_parts(measure_sliding, measure_tail, measure_phi, measure_hop, measure_whole)
