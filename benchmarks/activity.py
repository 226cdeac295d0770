"""Exercise detection on wrist acceleration, with each kind of exercise left out of the fit.

Every fit uses every second subject of each corpus. The last one gives `activity.WEIGHTS`.
NeuroKit2 has no activity detector to compare with.
"""

import numpy as np
import pandas as pd
import wfdb
from sklearn.linear_model import LogisticRegression

from benchmarks import DATA
from benchmarks.wrist_data import (
    ACCELERATION_RATE_HZ,
    E4_DIRECTORY,
    GALAXY_PATHS,
    MOVING_CONDITIONS,
    find_off_wrist_seconds,
    read_e4_signal,
)
from eccrine.models import activity

CYCLING, TREADMILL = ["cycling"], ["treadmill, Non-EEG", "treadmill, GalaxyPPG"]
TASKS = ["tasks, hongn-stress", "tasks, stress-predict", "tasks, noneeg", "standing speech"]
FALSE_START_FRACTION = 0.005  # of task seconds whose log odds alone would start exercise
REST_CONDITIONS = ("rest", "baseline", "post")


def label_seconds(intervals, second_count, get_group):
    """Return each second's group. Other than exercise, a stage is scored from 10 s into it."""
    groups = np.full(second_count, "", object)
    for stage in intervals.itertuples():
        # Non-EEG's physical stage starts with a minute of standing, which lasts up to 80 s.
        delay_s = {"physical": 80} | dict.fromkeys(MOVING_CONDITIONS, 0)
        start = int(stage.start_s) + delay_s.get(stage.condition, 10)
        groups[start : int(stage.end_s)] = get_group(stage.condition)
    return groups


def get_galaxy_group(condition):
    if condition in MOVING_CONDITIONS:
        return TREADMILL[1]
    return "standing speech" if condition in ("tsst-speech", "ssst-sing") else "other, GalaxyPPG"


def load_recordings():
    """Yield (acceleration in g, its rate in Hz, the group of each second, whether it is fitted)."""
    for index, path in enumerate(sorted((E4_DIRECTORY / "hongn-aerobic").glob("*.zip"))):
        acceleration_g = read_e4_signal(path, "ACC")
        groups = np.full(len(acceleration_g) // ACCELERATION_RATE_HZ, "", object)
        groups[420:-420] = "cycling"
        yield acceleration_g, ACCELERATION_RATE_HZ, groups, index % 2 == 0
    for index, path in enumerate(GALAXY_PATHS):
        acceleration_g = read_e4_signal(path, "ACC")
        intervals = pd.read_csv(path.with_name(f"{path.stem}-intervals.csv"))
        count = len(acceleration_g) // ACCELERATION_RATE_HZ
        groups = label_seconds(intervals, count, get_galaxy_group)
        yield acceleration_g, ACCELERATION_RATE_HZ, groups, index % 2 == 0
    for corpus in ("hongn-stress", "stress-predict", "noneeg"):
        names = {"physical": TREADMILL[0]} | dict.fromkeys(REST_CONDITIONS, "rest")

        def get_group(condition, names=names, corpus=corpus):
            return names.get(condition, f"tasks, {corpus}")

        subjects = pd.read_csv(DATA / corpus / "intervals.csv").groupby("subject")
        for index, (subject, intervals) in enumerate(subjects):
            if corpus == "noneeg":
                record = wfdb.read_record(DATA / corpus / f"{subject}_AccTempEDA", layout="uniform")
                acceleration_g, rate_hz = record.to_legacy_record().p_signal[:, :3], 8
            else:
                acceleration_g = read_e4_signal(E4_DIRECTORY / corpus / f"{subject}.zip", "ACC")
                rate_hz = ACCELERATION_RATE_HZ
            groups = label_seconds(intervals, len(acceleration_g) // rate_hz, get_group)
            yield acceleration_g, rate_hz, groups, index % 2 == 0


def compute_track(acceleration_g, rate_hz, weights=activity.WEIGHTS):
    """Return the track of seconds 0, 1, ..."""
    monitor = activity.ActivityMonitor(weights)
    monitor.push(np.arange(len(acceleration_g)) / rate_hz, acceleration_g)
    return monitor.process(len(acceleration_g) // rate_hz - 1)[1]


def tabulate_seconds(recordings, weights):
    tables = []
    for acceleration_g, rate_hz, groups, is_fitted in recordings:
        track = compute_track(acceleration_g, rate_hz, weights)
        columns = ["level_g", "periodicity", "log_level", "is_exercise", "still_s"]
        table = pd.DataFrame(track.T, columns=columns)
        tables.append(table.assign(group=groups, half="fitted" if is_fitted else "held out"))
    return pd.concat(tables, ignore_index=True).query("group != ''")


def fit_weights(seconds, exercise_groups):
    """Fit the slopes by logistic regression, and the intercept to `FALSE_START_FRACTION`."""
    is_left_out = seconds["group"].isin({*CYCLING, *TREADMILL} - {*exercise_groups})
    seconds = seconds[(seconds["half"] == "fitted") & ~is_left_out]
    features = seconds[["periodicity", "log_level"]].to_numpy()
    model = LogisticRegression(C=0.03, class_weight="balanced")
    slopes = model.fit(features, seconds["group"].isin(exercise_groups)).coef_[0]
    task_scores = features[seconds["group"].isin(TASKS)] @ slopes
    intercept = -np.quantile(task_scores, 1 - FALSE_START_FRACTION)
    return tuple(np.round([*slopes, intercept], 2).tolist())


def main():
    recordings = list(load_recordings())
    seconds, columns = tabulate_seconds(recordings, activity.WEIGHTS), {}
    fits = {"no cycling": TREADMILL, "no treadmill": CYCLING, "both": CYCLING + TREADMILL}
    for name, exercise_groups in fits.items():
        weights = fit_weights(seconds, exercise_groups)
        print(f"Weights with {name}: {weights}")
        columns[name] = tabulate_seconds(recordings, weights)
    print(f"Shipped weights: {activity.WEIGHTS}\nFraction of seconds that are exercise")
    fractions = {
        name: table.groupby(["group", "half"])["is_exercise"].mean().unstack()
        for name, table in columns.items()
    }
    print(pd.concat(fractions, axis=1).round(3).to_string())
    is_still = seconds.query("group == 'rest'")["still_s"] >= activity.STILL_S
    print(f"Still: {is_still.mean():.3f} of worn rest")
    for path in sorted((E4_DIRECTORY / "nurses").glob("*.zip")):
        track = compute_track(read_e4_signal(path, "ACC"), ACCELERATION_RATE_HZ)
        is_off = find_off_wrist_seconds(path, np.arange(track.shape[1]))
        is_still = track[activity.STILL_DURATION] >= activity.STILL_S
        print(
            f"Still: {is_still[is_off].mean():.3f} of {is_off.sum()} s off the wrist, {path.stem}"
        )


if __name__ == "__main__":
    main()
