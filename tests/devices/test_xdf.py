"""XDF files, written here from the format's specification, and its reference files."""

import struct

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording, read_signals

START_S, UNIX_S = 71_359.0, 1_688_462_154.0


def pack_chunk(tag, content):
    return struct.pack("<BIH", 4, len(content) + 2, tag) + content


def make_stream(
    name, kind, rate_hz, timestamps_s, values, labels=(), unit="", desc="", ahead_s=0.0
):
    """A function of the stream's number. Its host's LSL clock is `ahead_s` of the recorder's."""
    is_text = isinstance(values[0], str)
    channels = "".join(f"<channel><label>{x}</label><unit>{unit}</unit></channel>" for x in labels)
    header = (
        f"<info><name>{name}</name><type>{kind}</type><nominal_srate>{rate_hz}</nominal_srate>"
        f"<channel_count>{len(labels) or 1}</channel_count>"
        f"<channel_format>{'string' if is_text else 'double64'}</channel_format>"
        f"<desc><channels>{channels}</channels>{desc}</desc></info>"
    )
    samples = struct.pack("<BI", 4, len(values)) + b"".join(
        struct.pack("<Bd", 8, timestamp_s)
        + (bytes([1, len(value)]) + value.encode() if is_text else np.float64(value).tobytes())
        for timestamp_s, value in zip(timestamps_s, values, strict=True)
    )
    offsets = [struct.pack("<dd", START_S + ahead_s + s, -ahead_s - 1e-6 * s) for s in (5, 10, 20)]
    parts = [(2, header.encode()), (3, samples), *((4, offset) for offset in offsets)]
    return lambda number: b"".join(
        pack_chunk(tag, struct.pack("<I", number) + x) for tag, x in parts
    )


def make_signal_stream(name, kind, rate_hz, first_s=START_S, level=2.0, duration_s=20, **options):
    """A level with a pulse 10 s in."""
    times_s = np.arange(duration_s * rate_hz) / rate_hz
    values = level + 0.05 * np.sin(5 * times_s) + (times_s == 10)
    return make_stream(
        name, kind, options.pop("declared_hz", rate_hz), first_s + times_s, values, **options
    )


def find_pulse_time(signal):
    return signal.times_s[np.argmax(signal.values)]


@pytest.fixture
def write(tmp_path):
    def write_streams(*streams):
        body = b"".join(pack_stream(number) for number, pack_stream in enumerate(streams, 1))
        (path := tmp_path / "study.xdf").write_bytes(b"XDF:" + pack_chunk(1, b"<info/>") + body)
        return path

    return write_streams


def test_streams_use_profiles_and_share_one_clock(write, caplog):
    times_s = np.arange(2560) / 128
    eeg_samples = np.column_stack([times_s, 20 * np.sin(60 * times_s), 20 * np.cos(60 * times_s)])
    jittered_s = np.delete(np.arange(80) / 4 + np.tile([0, 0.03], 40), slice(40, 60))
    shimmer = "SendData_Device_S_GSR_Skin_Resistance", "GSR_Skin_Resistance"
    path = write(
        make_stream(*shimmer, 4, START_S + 1 + jittered_s, np.full(60, 500.0)),
        make_signal_stream(
            "chest", "ECG", 130, START_S + 900, ahead_s=900, labels=["ECG"], unit="mV"
        ),
        make_stream(
            "EmotivDataStream-EEG",
            "EEG",
            128,
            START_S + times_s,
            eeg_samples,
            ["Counter", "T3", "Pz"],
        ),
        make_signal_stream("EmotivDataStream-EEG-Quality", "EEG", 2, labels=["AF3"]),
        make_stream("cues", "Markers", 0, [START_S + 10], ["go"]),
    )
    recording = read_recording(path)
    eda, ecg, eeg = recording.signals.values()
    assert eda.values == pytest.approx(2) and eda.times_s == pytest.approx(1 + jittered_s, abs=1e-3)
    assert find_pulse_time(ecg) == pytest.approx(10, abs=1e-3)
    assert eeg.channel_names == ("T7", "Pz") and np.array_equal(eeg.values, eeg_samples[:, 1:])
    assert recording.markers == ((pytest.approx(10, abs=1e-3), "go"),)
    assert "one person's" in caplog.text


@pytest.mark.parametrize("first_s", [UNIX_S, 12.0, START_S + 100])
def test_foreign_clock_is_aligned_within_100_ms_or_rejected(write, caplog, first_s):
    eda = make_signal_stream("ann", "EDA", 15, declared_hz=0)
    signals = read_recording(write(eda, make_signal_stream("ann", "ECG", 130, first_s))).signals
    assert find_pulse_time(signals["ecg"]) == pytest.approx(
        find_pulse_time(signals["eda"]), abs=0.1
    )
    assert signals["eda"].rate_hz == pytest.approx(15, rel=1e-3)
    assert "foreign clocks, and are aligned" in caplog.text

    cues = make_stream("cues", "Markers", 0, [START_S + 10], ["go"])
    path = write(eda, make_signal_stream("ann", "ECG", 130, first_s, duration_s=18), cues)
    assert list(read_recording(path).signals) == ["eda"] and "cannot be aligned" in caplog.text
    ecg_only = read_recording(path, channel="eda=none")
    assert (
        find_pulse_time(ecg_only.signals["ecg"]) == pytest.approx(10, abs=1e-3)
        and not ecg_only.markers
    )


def test_streams_of_two_subjects_are_separated(write):
    def make_wearer_stream(wearer, kind, level):
        return make_signal_stream(kind, kind, 130, level=level, desc=f"<wearer>{wearer}</wearer>")

    cues = make_stream("cues", "Markers", 0, [START_S], ["go"], desc="<wearer>ann</wearer>")
    path = write(
        make_wearer_stream("ann", "EDA", 2),
        make_wearer_stream("ann", "ECG", 3),
        make_wearer_stream("bob", "ECG", 5),
        make_wearer_stream("bob", "EDA", 4),
        cues,
    )
    with pytest.raises(InputError, match=r"several people.*'bob/EDA'"):
        read_recording(path)
    for wearer, levels, marker_count in [("ann", [2, 3], 1), ("bob", [4, 5], 0)]:
        recording = read_recording(path, channel=f"{wearer}/EDA")
        assert [x.values[0] for x in recording.signals.values()] == levels
        assert len(recording.markers) == marker_count
    with pytest.raises(InputError, match="several people"):
        read_recording(
            write(make_wearer_stream("ann", "EDA", 2), make_wearer_stream("bob", "ECG", 5))
        )
    path = write(
        make_signal_stream("gsr", "GSR", 4),
        make_signal_stream("gsr", "GSR", 4, level=3),
        make_signal_stream("gsr", "ECG", 130),
    )
    (eda,) = read_recording(path, channel="gsr-2/gsr").signals.values()
    assert eda.values[0] == 3


def test_truncated_file_yields_prefix_or_input_error(write):
    path = write(make_signal_stream("ann", "EDA", 4), make_signal_stream("ann", "ECG", 130))
    content = path.read_bytes()
    for size in (0, 3, 10, 60, 300):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"study\.xdf"):
            read_recording(path)
    path.write_bytes(content[:-500])
    assert len(read_recording(path).signals["eda"].values) == 80


def test_reference_files_require_channel_option(data):
    directory = data / "device-files/xdf-examples"
    for name in ("minimal", "clock_resets", "empty_streams"):
        with pytest.raises(InputError, match="no usable signal"):
            read_signals(directory / f"{name}.xdf")
    (selected,) = read_signals(directory / "clock_resets.xdf", channel="BioSemi 1")
    assert (len(selected.values), selected.rate_hz) == (27_815, 100)
    assert (
        selected.values[0] == pytest.approx(0.14180787) and np.diff(selected.times_s).min() > -0.1
    )


def test_secondary_streams_follow_their_subject_and_strays_are_dropped(write):
    times_s = START_S + np.arange(500) / 25
    streams = [make_stream("phone", "ACC", 25, times_s, np.ones((500, 3)), "XYZ", "g")]
    for level, wearer in enumerate(["ann", "bob"], 1):
        desc = f"<wearer>{wearer}</wearer>"
        streams.append(make_signal_stream(wearer, "EDA", 4, level=level, desc=desc))
        streams += [
            make_stream(
                f"ACC_{axis}", f"Accelerometer{axis}", 25, times_s, np.full(500, g), desc=desc
            )
            for axis, g in zip("XYZ", (0, level / 10, 1), strict=True)
        ]
    acc = read_recording(write(*streams), trial="bob").signals["acc"]
    np.testing.assert_array_equal(acc.values, np.tile([0, 0.2, 1], (500, 1)))
    assert [*read_recording(write(*streams[:2])).signals] == ["eda"]
