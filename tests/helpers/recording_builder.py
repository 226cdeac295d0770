"""Write recordings without a daemon."""

import numpy as np

from eccrine.devices.formats.session_blocks import BlockEncoder
from eccrine.stream import recording
from eccrine.stream.events import Chunk, RawChunk, StreamOpened
from eccrine.stream.session import PhiJob, Session

WRISTBAND_XML = (
    "<info><name>Wristband</name><type>Physio</type><channel_count>3</channel_count>"
    "<nominal_srate>4</nominal_srate><channel_format>float32</channel_format>"
    "<source_id>band-7</source_id><desc><channels>"
    "<channel><label>EDA</label><unit>nS</unit></channel>"
    "<channel><label>Palm</label><unit>nS</unit></channel>"
    "<channel><label>Battery</label><unit>percent</unit></channel>"
    "</channels></desc></info>"
)


def write_recording(path, events, models=(), *, publish=False, events_per_block=4):
    """Encode `events` as the recorder does. `publish` adds the messages that they cause."""
    encoder, session = BlockEncoder(), Session(models, phi=False)
    encoder.add_record(*recording._create_started_record(recording.SessionStarted(models, None)))
    content = [encoder.take_bytes()]
    for event_count, event in enumerate(events, 1):
        encoder.add_record(*recording._create_record(event))
        if publish and not isinstance(event, StreamOpened | RawChunk):
            for message in session.apply(event):
                assert not isinstance(message, PhiJob)
                encoder.add_record(*recording._create_record(message))
        if event_count % events_per_block == 0:
            content.append(encoder.take_bytes())
    path.write_bytes(b"".join([*content, encoder.take_bytes(is_final=True)]))
    return path


def create_chunks(wearer, start_s, duration_s, *, level=2.0, kind="eda", rate_hz=4, chunk_s=1):
    """Return `Chunk`s of a slow wave with a little noise around `level`."""
    timestamps_s = start_s + np.arange(duration_s * rate_hz) / rate_hz
    noise = np.random.default_rng(0).normal(0, 0.002, len(timestamps_s))
    values = level + 0.2 * np.sin(timestamps_s / 7) ** 8 + noise
    chunk_count = duration_s // chunk_s
    return [
        Chunk(wearer, kind, *pair)
        for pair in zip(*(np.split(x, chunk_count) for x in (timestamps_s, values)), strict=True)
    ]


def add_raw_chunks(chunks):
    """Precede each EDA chunk with the `WRISTBAND_XML` samples that it was converted from."""
    events = [StreamOpened(chunks[0].wearer, "band-7", WRISTBAND_XML)]
    for chunk in chunks:
        wearer, _, timestamps_s, values, _ = chunk
        samples = np.column_stack([1000 * values, 3000 * values, np.full(len(values), 87)])
        events += [RawChunk(wearer, "band-7", timestamps_s, samples.astype(np.float32)), chunk]
    return events
