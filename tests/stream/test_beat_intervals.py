"""Each beat's interval and its classification, in `heart` messages and the `beat` table."""

import numpy as np
import pandas as pd
import pytest

from eccrine.devices.simulator import synthesize_ecg
from tests.helpers.support import collect_messages


def test_gap_and_premature_beat_are_not_normal(stress):
    beats_s = np.arange(0.5, 60)
    beats_s[20] -= 0.35
    ecg = synthesize_ecg(beats_s, 60, 130)
    ecg.values[(ecg.times_s > 40) & (ecg.times_s < 42)] = np.nan
    hops = collect_messages(ecg, stress, "heart")
    rows = [row for m in hops for row in zip(m.beats_s, m.intervals_s, m.is_normal, strict=True)]
    abnormal = [(round(time_s, 1), x and round(x, 2)) for time_s, x, normal in rows if not normal]
    assert [interval_s for _, interval_s in abnormal] == [None, 0.65, 1.35, None]
    assert abnormal[-1][0] == 42.5
    assert all(x == pytest.approx(1, abs=0.005) for _, x, normal in rows if normal)
    assert {m.source for m in hops} == {"ecg"}


def test_beat_table_gives_rmssd_of_normal_intervals(cli, data, tmp_path):
    path, out = data / "device-files/neurokit2/bio_resting_5min_100hz.csv", tmp_path / "beats.csv"
    assert cli("analyze", path, "--rate", 100, "--table", "beat", "--out", out)[0] == 0
    table = pd.read_csv(out)
    differences_s = table.interval_s.where(table.is_normal).diff()
    # All beats of this recording, its premature ones included, give 39 ms.
    assert 1000 * np.sqrt((differences_s**2).mean()) == pytest.approx(39, abs=5)
    assert table.is_normal.mean() > 0.9 and not table.is_normal[table.interval_s.isna()].any()
