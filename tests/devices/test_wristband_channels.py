"""Readers list a wristband's other sensors as channels, on the EDA's time line."""

import pickle

import numpy as np
import pytest

from eccrine.devices import formats


def load_channel(path, label):
    channels = formats.read_contents(path, formats.ReadOptions()).channels
    return next(channel for channel in channels if channel.label == label).load()


# The expected values are the first rows of the files.
@pytest.mark.parametrize(
    ("name", "label", "rate_hz", "first_s", "first_value"),
    [
        ("stress-predict/Raw_data/S02", "ACC_Z", 32, 0, 63 / 64),
        ("stress-predict/Raw_data/S02", "BVP", 64, 0, 0),
        ("stress-predict/Raw_data/S02", "HR", 1, 10, 118),
        ("stress-predict/Raw_data/S02", "IBI", None, 604, 0.6875),
        ("hongn-stress/Wearable_Dataset/STRESS/S01", "TEMP", 4, 0, 32.09),
        ("hongn-stress/Wearable_Dataset/STRESS/S01", "IBI", None, 74.34375, 0.609375),
        ("device-files/embraceplus", "BVP", 64, -1.128114, 0.009782747),
        ("device-files/embraceplus", "ACC_Y", 64, 1.873382, -2134 / 2048),
        ("device-files/embraceplus", "TEMP", 1, 0.86911, 32.9765625),
        ("device-files/emotibit/2025-06-27_09-56-59-929206.csv", "PPG_IR", 25, 0.002, 145606),
    ],
)
def test_channel_has_expected_rate_and_first_sample(
    data, name, label, rate_hz, first_s, first_value
):
    samples = load_channel(data / name, label)
    assert rate_hz is None or samples.rate_hz == pytest.approx(rate_hz, rel=0.01)
    assert (samples.get_times_s()[0], samples.values[0]) == pytest.approx(
        (first_s, first_value), abs=1e-4
    )


def test_e4_zip_has_the_same_channels_as_its_directory(data):
    (archive,) = (data / "e4-archives/stress-predict").glob("*S02*.zip")
    zipped, unzipped = (
        load_channel(x, "ACC_X") for x in (archive, data / "stress-predict/Raw_data/S02")
    )
    np.testing.assert_array_equal(zipped.values[:100], unzipped.values[:100])


@pytest.mark.parametrize("order", ["C", "F"])
def test_wesad_acceleration_is_split_into_axes_in_g(tmp_path, order):
    column, counts = np.full((4, 1), 2.0), np.array([[0.0, 32, 64]] * 4, order=order)
    signals = {"wrist": {"EDA": column, "ACC": counts}, "chest": {"EDA": column, "ECG": column}}
    (tmp_path / "S2.pkl").write_bytes(pickle.dumps({"signal": signals}, 4))
    assert load_channel(tmp_path / "S2.pkl", "wrist ACC_Y").values.tolist() == [0.5] * 4
