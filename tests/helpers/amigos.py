"""Small simulated files in the layout of AMIGOS, which is licensed and cannot be shipped."""

import numpy as np
import openpyxl
from scipy.io import savemat
from scipy.signal import lfilter

from eccrine.devices.simulator import simulate_response

RATE_HZ = 128
SHORT_VIDEOS = ["4", "5", "9", "10", "13", "18", "19", "20", "23", "30", "31", "34", "36", "58"]
VIDEOS = [*SHORT_VIDEOS, "80", "138", "N1", "P1", "B1", "U1"]
TRAITS = ["Extroversion", "Agreeableness", "Conscientiousness", "Emotional Stability"]
TRAITS += ["Creativity (openness)"]
# Each wave of a beat: seconds from R, width in seconds, and mV.
WAVES = [(-0.17, 0.025, 0.1), (-0.03, 0.01, -0.1), (0, 0.012, 1), (0.03, 0.01, -0.2)]
WAVES += [(0.24, 0.045, 0.25)]


def get_rating(subject, video):
    """(valence, arousal) as ±1. Any four videos in a row have the four combinations."""
    combination = subject + video
    return 1 - 2 * (combination // 2 % 2), 1 - 2 * (combination % 2)


def simulate_trial(rng, seconds, valence, arousal, traits):
    """14 EEG in µV, two ECG in mV and GSR in ohms. `traits` are the Big Five, from 1 to 7.

    Arousal trades alpha for beta, and speeds the heart and the skin's responses. Valence tilts
    alpha to one side and steadies the heart. Each trait sets one of the person's levels.
    """
    times_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    level = (np.asarray(traits) - 4) / 3

    def simulate_band(centre_hz):
        poles = [1, -1.9 * np.cos(2 * np.pi * centre_hz / RATE_HZ), 0.95**2]
        wave = lfilter([1], poles, rng.normal(size=(14, len(times_s))))
        return wave / wave.std()

    side = np.repeat([[-1], [1]], 7, axis=0)
    eeg = lfilter([1], [1, -0.9], rng.normal(0, 3 + level[0], (14, len(times_s))))
    eeg += simulate_band(10 + level[1]) * (9 - 3 * arousal) * (1 + 0.35 * side * valence)
    eeg += simulate_band(20) * (4 + 1.5 * arousal + level[2])

    intervals_s = 60 / (70 + 8 * arousal + 6 * level[3])
    intervals_s += rng.normal(0, 0.025 - 0.012 * valence, round(2 * seconds) + 2)
    beats_s = np.cumsum(intervals_s) - 0.5
    age_s = times_s - beats_s[np.searchsorted(beats_s, times_s - 0.4)]
    ecg = sum(mv * np.exp(-0.5 * ((age_s - at_s) / width_s) ** 2) for at_s, width_s, mv in WAVES)
    leads = [[1], [0.7]] * ecg + rng.normal(0, 0.01, (2, len(times_s)))

    eda = 4 + 1.5 * level[4] + 0.4 * arousal + rng.normal(0, 0.002, len(times_s))
    for onset_s in rng.uniform(0, seconds, 1 + rng.poisson((5 + 4 * arousal) * seconds / 60)):
        eda += simulate_response(times_s, onset_s, (0.2 + 0.1 * arousal) * rng.lognormal(0, 0.3))
    return np.vstack([eeg, leads, 1e6 / eda]).T


def write_amigos(directory, subjects, videos, seconds, edit=None):
    """Write P01 onwards, each with so many videos of `seconds`, which include 5 s of baseline.

    A video gives `(seconds - 5) // 20` rows of the manifest. `edit(subject, cells)` may change a
    participant's variables before they are saved. Returns `directory`.
    """
    rng = np.random.default_rng(0)
    # Spread evenly, so that a median splits even a few people.
    traits = np.array([rng.permutation(np.linspace(2, 6, subjects)) for _ in TRAITS]).round(1)
    names = ["VideoIDs", "joined_data", "labels_ext_annotation", "labels_selfassessment"]
    segments = int((seconds - 5) // 20) + 2
    for subject in range(1, subjects + 1):
        cells = {name: np.empty((1, videos), object) for name in names}
        for k in range(videos):
            valence, arousal = get_rating(subject, k)
            ratings = 0.2 * np.array([valence, arousal]) + rng.uniform(-0.05, 0.05, (segments, 2))
            trial_cells = [
                VIDEOS[k],
                simulate_trial(rng, seconds, valence, arousal, traits[:, subject - 1]),
                np.column_stack([np.arange(segments) + 1, ratings]),
                np.array([[5.0 + 3 * arousal, 5 + 3 * valence, 5, 5, 5, 1, 0, 0, 0, 0, 0, 0]]),
            ]
            for name, cell in zip(names, trial_cells, strict=True):
                cells[name][0, k] = cell
        if edit:
            edit(subject, cells)
        subject_directory = directory / f"Data_Preprocessed_P{subject:02}"
        subject_directory.mkdir(parents=True)
        savemat(subject_directory / f"{subject_directory.name}.mat", cells)

    book = openpyxl.Workbook()
    book.active.title = "Personalities"
    book.active.append(["UserID", *range(1, subjects + 1)])
    for name, scores in zip(TRAITS, traits, strict=True):
        book.active.append([name, *scores.tolist()])
    (directory / "Metadata_xlsx").mkdir()
    book.save(directory / "Metadata_xlsx/Participants_Personality.xlsx")
    return directory
