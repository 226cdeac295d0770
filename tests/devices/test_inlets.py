"""Real outlets on loopback. The devices are fakes, built from their published metadata."""

import threading
import time
from dataclasses import dataclass

import numpy as np
import pylsl
import pytest

from eccrine.core.signals import EventMarker, Recording, Signal
from eccrine.devices.channel_mapping import IgnoredStream
from eccrine.devices.lsl.inlet_events import (
    SourceClosed,
    SourceOpened,
    SourceSamples,
    SourceSilent,
    StreamMarkers,
)
from eccrine.devices.lsl.replay import replay_recording
from eccrine.devices.roster import Roster, StreamRule
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from tests.helpers.lsl import create_outlet, open_inlets

MAC = "00:55:DA:B0:12:34"
MUSE = ["TP9", "AF7", "AF8", "TP10"]
INSIGHT = ["AF3", "T7", "Pz", "T8", "AF4"]
SHIMMER = "SendData_Device_Shimmer_6A1F_"
DURATION_S = 1.75


def make_clean_signal(kind, times_s, electrodes=1):
    """In µS, mV and µV."""
    if kind == "eeg":
        return 4000 + 20 * np.sin(2 * np.pi * 10 * times_s[:, None] + np.arange(electrodes))
    return 2 + 0.3 * times_s if kind == "eda" else np.sin(2 * np.pi * times_s)


@dataclass
class FakeDevice:
    """`columns` are a kind, with how the device scales it, or a constant."""

    outlet: pylsl.StreamOutlet
    columns: list
    profile: str
    wearer: str
    electrodes: tuple = ()
    burst: int = 1
    clock: str = "lsl"
    sent: int = 0

    def __post_init__(self):
        info = self.outlet.get_info()
        self.name, self.rate_hz = info.name(), info.nominal_srate()
        self.kinds = [column[0] for column in self.columns if isinstance(column, tuple)]

    def push(self, elapsed_s, origins_s):
        while (self.sent + self.burst - 1) / self.rate_hz <= elapsed_s:
            times_s = (self.sent + np.arange(self.burst)) / self.rate_hz
            rows = np.column_stack(
                [
                    column[1](make_clean_signal(column[0], times_s, len(self.electrodes)))
                    if isinstance(column, tuple)
                    else np.full(self.burst, column)
                    for column in self.columns
                ]
            )
            if self.clock == "arrival":
                for row in rows:
                    self.outlet.push_sample(row)
            else:
                self.outlet.push_chunk(rows, list(origins_s[self.clock] + times_s))
            self.sent += self.burst


def create_fake_devices():
    eda, ecg, eeg = ((kind, lambda x: x) for kind in ("eda", "ecg", "eeg"))
    ecg_uv, kohm = ("ecg", lambda mv: 1000 * mv), ("eda", lambda us: 1000 / us)
    uv, single = {"unit": "microvolts"}, {"form": "float32"}
    conductance, resistance, lead = "GSR_Skin_Conductance", "GSR_Skin_Resistance", "ECG_LL-RA_24BIT"
    emotiv = ["Timestamp", "Counter", "Interpolate", *INSIGHT, "HardwareMarker"]
    blue = f"Muse-1234 ({MAC})"
    return [
        FakeDevice(
            create_outlet("OpenSignals", MAC, 1000, "", ["nSeq", "EDABITREV0", "ECGBIT1", "RAW2"]),
            *([7, eda, ecg, 512], "opensignals", f"OpenSignals-{MAC}"),
            burst=150,
        ),
        FakeDevice(
            create_outlet(SHIMMER + conductance, conductance, 51.2, "test", **single),
            *([eda], "shimmer", "Shimmer_6A1F"),
        ),
        FakeDevice(
            create_outlet(SHIMMER + lead, lead, 512, "test"),
            [ecg],
            "shimmer",
            "Shimmer_6A1F",
            burst=16,
        ),
        FakeDevice(
            create_outlet(SHIMMER + resistance, resistance, 51.2, "test", **single),
            *([kohm], "shimmer-resistance", "Shimmer_6A1F-resistance"),
        ),
        FakeDevice(
            create_outlet("EDA", "EDA", 15, "MD-V5-0000123", **single),
            *([eda], "emotibit", "EDA-MD-V5-0000123"),
            burst=2,
        ),
        FakeDevice(
            create_outlet("gsr", "GSR", 4, "GSR-empatica_e4", **single),
            *([eda], "empatica-e4", "gsr-GSR-empatica_e4"),
            burst=6,
            clock="unix",
        ),
        FakeDevice(
            create_outlet(
                "PolarBand", "ECG", 130, "myuid2424", ["ECG"], key="name", **uv, **single
            ),
            *([ecg_uv], "polar-h10-script", "PolarBand-myuid2424"),
            burst=73,
            clock="arrival",
        ),
        FakeDevice(
            create_outlet("chest", "ECG", 130, MAC, ["ECG"], key="name", manufacturer="Polar"),
            *([ecg_uv], "polar-h10", f"chest-{MAC}"),
            burst=73,
            clock="uptime",
        ),
        FakeDevice(
            create_outlet("Muse", "EEG", 256, f"Muse{MAC}", [*MUSE, "Right AUX"], **uv, **single),
            *([eeg, 0], "muse", f"Muse{MAC}", tuple(MUSE)),
            burst=12,
            clock="unix",
        ),
        FakeDevice(
            create_outlet(
                f"{blue} EEG", "EEG", 256, "BlueMuse", [*MUSE, "Secondary Timestamp"], **uv
            ),
            *([eeg, 1.7e9], "muse", blue, tuple(MUSE)),
            burst=12,
            clock="unix",
        ),
        FakeDevice(
            create_outlet("EmotivDataStream-EEG", "EEG", 128, "", emotiv, types="EEG", **single),
            *([1.7e9, 5, 0, eeg, 0], "emotiv", "EmotivDataStream-EEG", tuple(INSIGHT)),
            burst=4,
        ),
        # The rest need the resolver.
        FakeDevice(
            create_outlet("obci_eeg1", "EEG", 250, "openbcigui", 4, **single),
            *([eeg, 0], "openbci", "obci_eeg1-openbcigui", ("Fp1", "Fp2", "C3")),
            burst=10,
        ),
        FakeDevice(
            create_outlet("BioSemi", "EEG", 2048, "pc", ["Trig1", "A3", "C3", "EX1", "AUX1"], **uv),
            [255, eeg, ecg_uv, ("eda", lambda us: 1000 * us)],
            *("biosemi", "BioSemi-pc", ("Pz", "F8")),
            burst=128,
        ),
        FakeDevice(
            create_outlet(
                "LiveAmpSN-05", "EEG", 500, "LiveAmpSN-05", ["Fz", "Cz", "GSR", "ACC_X"], **uv
            ),
            [eeg, ("eda", lambda us: 25_000 * us), 0],
            *("brain-products", "LiveAmpSN-05", ("Fz", "Cz")),
            burst=10,
        ),
    ]


RULES = (
    StreamRule(name="obci_eeg1", electrodes=["Fp1", "Fp2", "C3"]),
    StreamRule(
        name="BioSemi",
        electrodes={"A3": "Pz", "C3": "F8"},
        channel={"eda": "AUX1", "ecg": "EX1"},
        unit={"eda": "nS"},
    ),
    StreamRule(name="LiveAmp*", unit="0.00004 uS"),
)


def test_each_profile_yields_standard_units_on_the_local_clock():
    devices, resolver = create_fake_devices(), WearerNameResolver()
    unused = [
        create_outlet("SCR_AMP", "SCRAmplitude", 0, "MD-V5-0000123"),
        create_outlet("bat", "Battery", 1, "BAT-empatica_e4"),
        create_outlet(SHIMMER + "ECG_EMG_Status1", "ECG_EMG_Status1", 512, "test"),
        create_outlet("Muse", "GYRO", 52, f"Muse{MAC}", ["X", "Y", "Z"], "dps"),
        create_outlet("EmotivDataStream-Contact-Quality", "EEG", 2, "", INSIGHT),
        create_outlet("ann", "State", 0, form="string", eccrine_output="1"),
    ]
    with open_inlets(Roster(rules=RULES)) as received:
        assert all(device.outlet.wait_for_consumers(30) for device in devices)
        origins_s = {"lsl": pylsl.local_clock(), "unix": time.time(), "uptime": 1e7}
        while (elapsed_s := pylsl.local_clock() - origins_s["lsl"]) < DURATION_S + 0.01:
            for device in devices:
                device.push(elapsed_s, origins_s)
            time.sleep(0.005)
        for device in devices:
            for kind in device.kinds:
                source = received.wait_for_source(device.name, kind)
                assert (source.error_message, source.profile) == (None, device.profile), device.name
                assert resolver.add_source(source) == device.wearer
                timestamps_s, values = received.wait_for_samples(source, device.sent)
                times_s = np.arange(device.sent) / device.rate_hz
                expected = make_clean_signal(kind, times_s, len(device.electrodes))
                np.testing.assert_allclose(values, expected, 1e-6, 1e-6, err_msg=device.name)
                assert source.channel_names == (device.electrodes if kind == "eeg" else ())
                if device.clock != "arrival":
                    assert np.abs(timestamps_s - origins_s["lsl"] - times_s).max() < 0.1, (
                        device.name
                    )
                is_foreign = device.clock in ("unix", "uptime")
                assert ("foreign clock" in received.get_warnings(source)) == is_foreign, device.name
        assert len(received.filter_events(SourceOpened)) == sum(
            len(device.kinds) for device in devices
        )
        assert all(
            e.values.flags.c_contiguous and e.values.dtype == float
            for e in received.filter_events(SourceSamples)
        )
        received.wait_until(lambda: len(received.inlets.get_other_streams()) >= len(unused))
        assert all(
            isinstance(other, IgnoredStream) for other in received.inlets.get_other_streams()
        )
        assert not any(stream.have_consumers() for stream in unused)


def test_unprofiled_streams_markers_and_reconnection_of_a_duplicate():
    words = create_outlet("words", "GSR", 4, form="int32")
    escaped = create_outlet("bob\x1b[2J &#27;", "EDA", 0, wearer="a\x01<b>")
    texts = create_outlet("cues", "Markers", 0, form="string")
    codes = create_outlet("codes", "Markers", 0, form="int16", wearer="ann")
    line = create_outlet("trigger", "Markers", 500, form="float32")
    duplicates = [create_outlet("twin", "EDA", 4, "same") for _ in range(2)]
    resolver = WearerNameResolver()
    with open_inlets(Roster(rules=(StreamRule(name="words", profile="Shimmer"),))) as received:
        assert all(
            x.wait_for_consumers(30) for x in (words, escaped, texts, codes, line, *duplicates)
        )
        now_s = pylsl.local_clock()
        words.push_chunk([45000, 55000])
        escaped.push_chunk(np.full(400, 2.0), list(1e7 + np.arange(400) / 4))
        texts.push_sample(["début"], time.time())
        codes.push_sample([12], now_s)
        line.push_chunk([0, 0, 3, 3, 0, 3], list(now_s + np.arange(6) / 500))
        for level, twin in enumerate(duplicates, 1):
            twin.push_sample([level])

        assert received.wait_for_samples(received.wait_for_source("words"), 2)[1] == pytest.approx(
            [4.92, 0.475], abs=5e-3
        )
        plain = received.wait_for_source("bob\x1b[2J &#27;")
        assert (plain.wearer, plain.rate_hz, plain.error_message) == ("a\x01<b>", 0, None)
        assert received.wait_for_samples(plain, 400)[0][[0, -1]] == pytest.approx(
            [1e7, 1e7 + 99.75], abs=0.01
        )
        received.wait_until(
            lambda: (
                sum(len(markers.labels) for markers in received.filter_events(StreamMarkers)) == 4
            )
        )
        markers = [(x, m.wearers) for m in received.filter_events(StreamMarkers) for x in m.labels]
        assert sorted(markers) == [("12", ("ann",)), ("3", None), ("3", None), ("début", None)]
        assert all(
            np.abs(m.timestamps_s - now_s).max() < 0.1
            for m in received.filter_events(StreamMarkers)
        )

        def list_duplicate_sources():
            return [
                event.source
                for event in received.filter_events(SourceOpened)
                if event.source.name == "twin"
            ]

        first, second = sorted(
            list_duplicate_sources(), key=lambda source: received.wait_for_samples(source, 1)[1][0]
        )
        assert [resolver.add_source(first), resolver.add_source(second)] == [
            "twin-same",
            "twin-same-2",
        ]
        duplicates[0] = create_outlet("twin", "EDA", 15, "same")
        received.wait_until(lambda: received.filter_events(SourceClosed, first), 2)
        resolver.remove_source(first)
        received.wait_until(lambda: received.filter_events(SourceSilent, second), 2.5)
        (third,) = received.wait_until(lambda: list_duplicate_sources()[2:])
        assert (resolver.add_source(third), third.rate_hz) == ("twin-same-3", 15)
        assert "ambiguous" in resolver.get_warning(third)


def test_accelerated_replay_is_lossless_and_opens_all_sources_first():
    rng, times_s = np.random.default_rng(0), np.arange(256 * 400) / 256
    eeg = rng.normal(size=(len(times_s), 2))
    recording = Recording(
        {
            "eda": Signal.from_regular_samples("GSR", "eda", "uS", 4, rng.uniform(1, 2, 1600)),
            "ecg": Signal("II", "ecg", "mV", 256, rng.normal(size=len(times_s)), 2 + times_s),
            "eeg": Signal("EEG", "eeg", "uV", 256, eeg, times_s, ("Fp1", "T7")),
        },
        (EventMarker(399.0, "end"), EventMarker(3.0, "start")),
    )
    stop = threading.Event()
    options = {"speed": 1e9, "stop": stop}
    player = threading.Thread(target=replay_recording, args=(recording, "ann"), kwargs=options)
    player.start()
    try:
        with open_inlets() as received:
            received.wait_until(lambda: received.filter_events(SourceSamples))
            sources, resolver = (
                [event.source for event in received.events[:3]],
                WearerNameResolver(),
            )
            assert all(isinstance(event, SourceOpened) for event in received.events[:3])
            assert [resolver.add_source(source) for source in sources] == ["ann"] * 3
            origins_s = []
            for source in sources:
                signal = recording.signals[source.kind]
                timestamps_s, values = received.wait_for_samples(source, len(signal.values))
                assert np.array_equal(values, signal.values)
                assert source.is_replay and source.channel_names == signal.channel_names
                origins_s += list(timestamps_s - signal.times_s)
            received.wait_until(
                lambda: (
                    sum(len(markers.labels) for markers in received.filter_events(StreamMarkers))
                    == 2
                )
            )
            assert [
                x for markers in received.filter_events(StreamMarkers) for x in markers.labels
            ] == [
                "start",
                "end",
            ]
            origins_s.append(received.filter_events(StreamMarkers)[0].timestamps_s[0] - 3)
            assert np.ptp(origins_s) < 1e-3
    finally:
        stop.set()
        player.join()
