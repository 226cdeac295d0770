"""Every channel of a wearer's LSL streams, from their outlets to a recording."""

import numpy as np
import pylsl

from eccrine.devices.formats.session_parts import read_parts
from eccrine.devices.lsl.inlet_events import RawSamples, SourceOpened
from eccrine.devices.roster import Roster, StreamRule
from eccrine.stream.daemon.raw_router import RawRouter
from eccrine.stream.daemon.wearer_names import WearerNameResolver
from eccrine.stream.events import RawChunk, StreamOpened
from tests.helpers.lsl import create_outlet, open_inlets

SERIAL = "MD-V5-0000123"
RULES = (
    StreamRule(name="EDA", wearer="ann"),
    StreamRule(name="belt", wearer="ann"),
    StreamRule(name="GYRO_X", ignore=True),
    StreamRule(name="hub", wearer="cat", channel=1),
    StreamRule(name="hub", wearer="dan", channel=2),
)


def test_capture_includes_only_streams_of_wearers():
    signals = {
        "EDA": create_outlet("EDA", "EDA", 15, SERIAL),
        "mixed": create_outlet("mixed", "Physio", 32, "", ["EDA", "ACC", "TEMP"], wearer="bob"),
        "PPG_IR": create_outlet("PPG_IR", "PPGInfrared", 25, SERIAL),
        "hub": create_outlet("hub", "EDA", 4, "", ["EDA1", "EDA2", "counter"]),
    }
    recorded_only = {
        "MAG_X": create_outlet("MAG_X", "MagnetometerX", 25, SERIAL),
        "ACC_X": create_outlet("ACC_X", "AccelerometerX", 25, SERIAL),
        "belt": create_outlet("belt", "Respiration", 25, form="int16"),
        "counts": create_outlet("counts", "EDA", 4, "", ["EDA"], "counts"),
    }
    unrelated = [
        create_outlet("GYRO_X", "GyroscopeX", 25, SERIAL),
        create_outlet("PPG_IR", "PPGInfrared", 25, "MD-V5-0000999"),
        create_outlet("mouse", "Position", 60),
        create_outlet("Keyboard", "Text", 0, form="string"),
    ]
    streams = signals | recorded_only
    with open_inlets(Roster(rules=RULES)) as received:
        assert all(stream.wait_for_consumers(30) for stream in signals.values())
        signals["EDA"].push_sample([9])
        received.wait_for_samples(received.wait_for_source("EDA"), 1)
        received.wait_until(lambda: len(received.inlets.get_other_streams()) >= 7)
        assert not received.filter_events(RawSamples)
        assert not any(stream.have_consumers() for stream in recorded_only.values())

        received.inlets.is_capturing = True
        for stream in streams.values():
            assert stream.wait_for_consumers(30)
            stream.push_sample([1, 2, 3][: stream.channel_count])
        received.wait_until(lambda: len(received.filter_events(RawSamples)) >= 9)
        assert not any(stream.have_consumers() for stream in unrelated)

    resolver = WearerNameResolver()
    router, descriptions, samples = RawRouter(resolver), {}, {}
    for event in received.events:
        if isinstance(event, SourceOpened):
            resolver.add_source(event.source)
        for item in router.route_samples(event) if isinstance(event, RawSamples) else ():
            if isinstance(item, StreamOpened):
                descriptions[item.wearer, item.stream_id] = item.description_xml
            else:
                assert isinstance(item, RawChunk)
                assert f"<name>{event.stream.name}</name>" in descriptions[item[:2]]
                samples[item.wearer, event.stream.name] = item.samples[0].tolist()
    expected = {
        ("ann", "EDA"): [1],
        ("ann", "PPG_IR"): [1],
        ("ann", "MAG_X"): [1],
        ("ann", "ACC_X"): [1],
        ("ann", "belt"): [1],
        ("bob", "mixed"): [1, 2, 3],
        ("cat", "hub"): [1, np.nan, 3],
        ("dan", "hub"): [np.nan, 2, 3],
        ("counts", "counts"): [1],
    }
    np.testing.assert_equal(samples, expected)


def test_recording_contains_raw_channels_and_descriptions(run, tmp_path):
    daemon = run("--record", tmp_path, "--no-phi")
    labels = ["GSR", "ACC", "TEMP"]
    mixed = create_outlet("mixed", "Physio", 4, "serial7", labels, "kOhm", wearer="ann")
    pulse = create_outlet("pulse", "PPG", 4, form="int16", wearer="ann")
    notes = create_outlet("notes", "Text", 0, form="string", wearer="ann")
    assert all(stream.wait_for_consumers(30) for stream in (mixed, pulse, notes))
    samples = np.random.default_rng(0).uniform(400, 410, (12, 3))
    timestamps_s = pylsl.local_clock() + np.arange(12) / 4
    pulse.push_chunk(np.arange(12, dtype=np.int16), list(timestamps_s))
    notes.push_sample(["début"], timestamps_s[1])
    mixed.push_chunk(samples, list(timestamps_s))
    daemon.listener.wait_for_message(wearer="ann", kind="state", elapsed_s=3)
    for _ in range(2):
        daemon.listener.wait_for_next(kind="status")
    daemon.terminate()
    assert daemon.wait(10) == 0

    (part,) = read_parts(*tmp_path.iterdir())
    streams = {stream.description.name: stream for stream in part.streams}
    description = streams["mixed"].description
    assert (description.source_id, description.channels[0].unit) == ("serial7", "kOhm")
    assert (part.wearer, streams["mixed"].labels, part.markers) == ("ann", labels, [])
    np.testing.assert_array_equal(streams["mixed"].samples, samples)
    np.testing.assert_allclose(streams["pulse"].timestamps_s, timestamps_s, rtol=0, atol=0.01)
    assert streams["pulse"].samples.ravel().tolist() == list(range(12))
    assert streams["notes"].samples.tolist() == [["début"]]
