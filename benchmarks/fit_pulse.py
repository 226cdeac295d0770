"""Fit models/pulse/weights.json on half of GalaxyPPG and on simulated signals.

The emission network and the transition kernel are trained together through the forward filter,
so that its posterior is a usable confidence. Run `python -m benchmarks.fit_pulse`.
"""

import json

import numpy as np
import torch
from scipy.signal import butter, sosfilt

from benchmarks.wrist_data import (
    ACCELERATION_RATE_HZ,
    GALAXY_HALVES,
    PPG_RATE_HZ,
    compute_window_rates,
    read_e4_signal,
    read_reference_beats,
)
from eccrine.models.pulse import tracker
from eccrine.models.pulse.filters import BEAT_RATE_HZ, SPECTRUM_RATE_HZ, SlopeFilter
from eccrine.models.pulse.spectrum import (
    BIN_BPM,
    CANDIDATE_COUNT,
    FIRST_BIN,
    GLOBAL_FEATURE_COUNT,
    LACKS_ACCELERATION,
    LOCAL_FEATURE_COUNT,
    SpectrumAnalyzer,
)
from eccrine.models.uniform_grid import UniformGrid

SEQUENCE_S, STEP_COUNT, HIDDEN_COUNT, SIMULATION_COUNT = 80, 1200, 16, 900
SPEEDS = (0.75, 0.87, 1.0, 1.1, 1.2)  # each recording is also played slower and faster
NO_PULSE = 0.0  # as a label; NaN is unlabelled


def compute_features(ppg, acceleration_g, speed=1.0):
    """Return the features of seconds 1, 2, ... of E4-rate signals that are played at `speed`."""
    ppg_grid, motion_grid = UniformGrid(BEAT_RATE_HZ, 1), UniformGrid(SPECTRUM_RATE_HZ, 3)
    ppg_grid.push(np.arange(len(ppg)) / PPG_RATE_HZ / speed, ppg[:, None])
    if acceleration_g is not None:
        times_s = np.arange(len(acceleration_g)) / ACCELERATION_RATE_HZ / speed
        motion_grid.push(times_s, acceleration_g)
    second_count, filters = int(len(ppg) / PPG_RATE_HZ / speed), SlopeFilter()
    filters.push(ppg_grid.read(1, second_count)[0], motion_grid.read(1, second_count))
    return SpectrumAnalyzer().compute_features(filters.channels)


def insert_gaps(ppg, rng, gap_count):
    ppg = ppg.copy()
    for start in rng.integers(len(ppg), size=gap_count):
        ppg[start : start + int(rng.uniform(0.3, 5) * PPG_RATE_HZ)] = np.nan
    return ppg


def load_real_records(rng):
    """Return (local features, global features, rates, probability of each sequence start)."""
    records = []
    for path in GALAXY_HALVES["fitted"]:
        ppg, acceleration_g = read_e4_signal(path, "BVP"), read_e4_signal(path, "ACC")
        beats_s, is_reliable = read_reference_beats(path)
        for speed in SPEEDS:
            local, overall = compute_features(ppg, acceleration_g, speed)
            times_s = np.arange(1, len(local) + 1)
            rates_bpm = compute_window_rates(beats_s / speed, times_s, is_reliable)
            # Motion is rare and difficult, so it is sampled more often.
            weights = np.convolve(0.4 + overall[:, 1], np.ones(SEQUENCE_S), "valid")
            records.append((local, overall, rates_bpm, weights / weights.sum()))
            if speed in SPEEDS[1:-1]:
                features = compute_features(insert_gaps(ppg, rng, 8), None, speed)
                records.append((*features, *records[-1][2:]))
    return records


def simulate_noise(rng, count, band_hz=None):
    """Return unit-variance noise with a random spectral slope, in `band_hz` or a random band."""
    spectrum = np.fft.rfft(rng.normal(size=count))
    spectrum /= (np.fft.rfftfreq(count, 1 / PPG_RATE_HZ) + 0.05) ** rng.uniform(0, 1.5)
    band_hz = band_hz or (rng.uniform(0.05, 1), rng.uniform(3, 20))
    noise = sosfilt(
        butter(2, band_hz, "band", fs=PPG_RATE_HZ, output="sos"), np.fft.irfft(spectrum)
    )
    return noise / noise.std()


def simulate_pulse(rng, times_s):
    """Return a unit-variance pulse wave and its beat times."""
    rate_bpm, beats_s = np.exp(rng.uniform(np.log(36), np.log(205))), [-2.0]
    trend, breathing_hz = rng.normal(0, 0.003), rng.uniform(0.08, 0.35)
    depth, jitter = rng.uniform(0, 1, 2) ** 2 * (0.14, 0.06) * min(70 / rate_bpm, 1) ** 2
    step_s, step = rng.uniform(0, 6 * SEQUENCE_S), rng.uniform(0.65, 1.5)
    while (time_s := beats_s[-1]) < times_s[-1] + 2:
        current_bpm = rate_bpm * np.exp(trend * time_s) * (step if time_s > step_s else 1)
        variation = depth * np.sin(2 * np.pi * breathing_hz * time_s) + jitter * rng.normal()
        beats_s.append(time_s + 60 / np.clip(current_bpm, 33, 220) * (1 + variation))
    beats_s = np.array(beats_s)
    if rng.random() < 0.12:
        wave = np.sin(2 * np.pi * np.interp(times_s, beats_s, np.arange(len(beats_s))))
    else:
        lags_s = np.arange(-0.5, 1.5, 1 / PPG_RATE_HZ) * max(rate_bpm / 70, 0.8) ** 0.7
        width_s, delay_s = rng.uniform(0.05, 0.13), rng.uniform(0.2, 0.36)
        shape = np.exp(-0.5 * (lags_s / width_s / np.where(lags_s > 0, rng.uniform(1, 2), 1)) ** 2)
        shape += rng.uniform(0, 0.6) * np.exp(-0.5 * ((lags_s - delay_s) / 1.2 / width_s) ** 2)
        impulses = np.histogram(beats_s, np.append(times_s, times_s[-1] + 1 / PPG_RATE_HZ))[0]
        wave = np.convolve(impulses, shape)[PPG_RATE_HZ // 2 :][: len(times_s)]
    return wave / wave.std(), beats_s


def simulate_motion(rng, times_s):
    """Return acceleration in g at the PPG's rate, and its unit-variance artifact."""
    count = len(times_s)
    if rng.random() < 0.6:
        stride_hz = rng.uniform(0.7, 1.6) * (1 + 0.01 * simulate_noise(rng, count, (0.02, 0.3)))
        phase = 2 * np.pi * np.cumsum(stride_hz) / PPG_RATE_HZ
        sources = np.array([wave(k * phase) / k for k in (1, 2, 3, 4) for wave in (np.sin, np.cos)])
        sources *= np.repeat(rng.uniform(0, 1, 4) ** 2, 2)[:, None]
    else:
        envelope = np.exp(rng.uniform(0.3, 1.5) * simulate_noise(rng, count, (0.02, 0.3)))
        sources = envelope * np.array([simulate_noise(rng, count) for _ in range(5)])
    acceleration_g = sources.T @ rng.normal(size=(len(sources), 3))
    artifact = rng.normal(size=len(sources)) @ sources
    scale_g = np.exp(rng.uniform(np.log(0.03), 0))
    return scale_g * acceleration_g / acceleration_g.std(), artifact / artifact.std()


def simulate_record(rng):
    """Return features and labels of a pulse, of no pulse, or of a change between the two."""
    times_s, seconds = np.arange(SEQUENCE_S * PPG_RATE_HZ) / PPG_RATE_HZ, np.arange(SEQUENCE_S) + 1
    pulse, beats_s = simulate_pulse(rng, times_s)
    rates_bpm, noise = compute_window_rates(beats_s, seconds), simulate_noise(rng, len(times_s))
    ppg = pulse + np.exp(rng.uniform(np.log(0.01), np.log(0.7))) * noise
    start_s, stop_s = [(0, 0), (-9, 999), (40, 999), (-9, 30)][
        rng.choice(4, p=(0.5, 0.3, 0.15, 0.05))
    ]
    if stop_s:
        if rng.random() < 0.25:  # aliased flicker of room light
            centre_hz, width_hz = rng.uniform(2, 4), rng.uniform(0.2, 0.6)
            band_hz = (centre_hz - width_hz, centre_hz + width_hz)
            noise = rng.uniform(0, 0.5) * noise + simulate_noise(rng, len(times_s), band_hz)
        elif rng.random() < 0.4:
            noise *= np.exp(rng.uniform(0, 1) * simulate_noise(rng, len(times_s), (0.02, 0.3)))
        is_absent = (times_s > start_s) & (times_s < stop_s)
        ppg[is_absent] = np.exp(rng.normal(-1, 1.5)) * noise[is_absent]
        rates_bpm[(seconds > start_s) & (seconds < stop_s + 6)] = np.nan
        rates_bpm[(seconds > start_s + 5) & (seconds <= stop_s)] = NO_PULSE
    acceleration_g = None
    if rng.random() < 0.55:
        acceleration_g = rng.normal(0, rng.uniform(0, 0.01), (len(times_s), 3))
        if rng.random() < 0.55:
            motion_g, artifact = simulate_motion(rng, times_s)
            acceleration_g += motion_g
            ppg += np.exp(rng.normal(-0.3, 1)) * ppg.std() * artifact
        acceleration_g = acceleration_g[:: PPG_RATE_HZ // ACCELERATION_RATE_HZ]
    rates_bpm[:6] = np.where(rates_bpm[:6] == NO_PULSE, NO_PULSE, np.nan)
    return *compute_features(insert_gaps(ppg, rng, rng.poisson(0.4)), acceleration_g), rates_bpm


def sample_batch(real_records, simulated_records, rng):
    """Return stacked features and labels, and whether each sequence starts from the true rate."""
    sequences = [simulated_records[i] for i in rng.integers(len(simulated_records), size=16)]
    for index in rng.integers(len(real_records), size=32):
        *arrays, weights = real_records[index]
        start = rng.choice(len(weights), p=weights)
        sequences.append([array[start : start + SEQUENCE_S] for array in arrays])
    tensors = [torch.tensor(np.array(part, np.float32)) for part in zip(*sequences, strict=True)]
    return *tensors, torch.arange(len(sequences)) >= 16


def compute_loss(weights, local, overall, rates_bpm, is_tracking):
    """Return the cross-entropy of the forward filter's posterior, as `tracker` computes it."""
    modes = overall[:, -1, LACKS_ACCELERATION].long()
    offsets = overall @ weights["global"][modes].mT + weights["bias"][modes, None]
    hidden = local.mT.flatten(1, 2) @ weights["local"][modes].mT
    hidden = (hidden.unflatten(1, (SEQUENCE_S, -1)) + offsets[:, :, None]).relu().flatten(1, 2)
    logits = (hidden @ weights["output"][modes, :, None]).view(len(modes), SEQUENCE_S, -1)
    logits = logits + weights["offset"][modes, None, None]
    emissions = logits.clamp(-tracker.MAX_LOGIT, tracker.MAX_LOGIT).exp()
    bins = torch.arange(CANDIDATE_COUNT)
    distances = (rates_bpm[..., None] / BIN_BPM - FIRST_BIN - bins).nan_to_num(99)
    targets = (1 - distances.abs()).clamp(min=0)
    steps, reach = bins - bins[:, None], len(weights["steps"]) // 2
    transition = weights["steps"].softmax(0)[(steps + reach).clamp(0, 2 * reach)]
    transition = transition * (steps.abs() <= reach) + tracker.JUMP_PROBABILITY / CANDIDATE_COUNT
    prior = torch.exp(-0.5 * (distances[:, 0] / 2.5) ** 2) + 1e-4
    absent = torch.where(is_tracking, 1e-3, 1 - tracker.INITIAL_PROBABILITY)[:, None]
    present, posteriors = (1 - absent) * prior / prior.sum(1, keepdim=True), []
    for emission in emissions.unbind(1):
        present = (present @ transition + absent * tracker.ONSET_PROBABILITY / len(bins)) * emission
        absent = absent + (1 - absent) * tracker.LOSS_PROBABILITY
        total = present.sum(1, keepdim=True) + absent
        present, absent = present / total, absent / total
        posteriors.append(present)
    posterior = torch.stack(posteriors, 1)
    rate_loss = -(targets * (posterior + 1e-5).log()).sum()
    absence_loss = -(1.0001 - posterior.sum(2)).log()[rates_bpm == NO_PULSE].sum()
    return (rate_loss + 4 * absence_loss) / rates_bpm.isfinite().sum()


def main():
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    real_records = load_real_records(rng)
    simulated_records = [simulate_record(rng) for _ in range(SIMULATION_COUNT)]
    weights = {
        "local": 0.25 * torch.randn(2, HIDDEN_COUNT, LOCAL_FEATURE_COUNT),
        "global": 0.25 * torch.randn(2, HIDDEN_COUNT, GLOBAL_FEATURE_COUNT),
        "bias": torch.zeros(2, HIDDEN_COUNT),
        "output": 0.1 * torch.randn(2, HIDDEN_COUNT),
        "offset": torch.zeros(2),
        "steps": -1.5 * torch.arange(-4.0, 5.0).abs(),
    }
    weights["bias"] -= 0.7 * weights["local"].sum(2)  # centres the units on typical features
    parameters = [weight.requires_grad_() for weight in weights.values()]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.005)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, STEP_COUNT, pct_start=0.1)
    losses = []
    for step in range(STEP_COUNT):
        loss = compute_loss(weights, *sample_batch(real_records, simulated_records, rng))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 99:
            print(f"step {step + 1}: loss {np.mean(losses[-100:]):.3f}", flush=True)
    weights["steps"] = weights["steps"].softmax(0)
    lines = [
        f' "{name}": {json.dumps(weight.detach().double().numpy().round(5).tolist())}'
        for name, weight in weights.items()
    ]
    tracker.WEIGHTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
