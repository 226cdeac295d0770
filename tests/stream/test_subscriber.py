import asyncio
import json
from contextlib import closing
from typing import get_args

import jsonschema
import pytest

from eccrine.stream import messages
from eccrine.stream.transport.async_subscriber import AsyncSubscriber
from eccrine.stream.transport.publisher import Publisher
from eccrine.stream.transport.subscriber import KINDS


def make_state(second, wearer="ann", model="stress", status="ok", p=0.8, **fields):
    if status == "ok":
        fields = {"probabilities": {"rest": 1 - p, "stress": p}, "uncertainty": 0.5} | fields
    return messages.State(
        **make_envelope(second), wearer=wearer, model=model, status=status, **fields
    )


def make_status(second, *streams, models=("stress",)):
    timings = {"phi_dropped": 0, "state_ms": None, "phi_ms": None}
    return messages.Status(
        **make_envelope(second), models=list(models), streams=list(streams), **timings
    )


def make_stream_status(wearer="ann", signal="eda", **fields):
    fields = {"rate_hz": 4, "replay": False, "problem": None} | fields
    return messages.StreamStatus(wearer=wearer, name=wearer, signal=signal, **fields)


def make_eda_message(second, wearer="ann", **fields):
    fields = {"window_s": 60, "tonic": 2, "phasic": 0.25, "features": {}, "quality": 0.9} | fields
    return messages.Eda(**make_envelope(second), wearer=wearer, **fields)


def make_heart(second, wearer="ann", **fields):
    fields = {"window_s": 60, "beats_s": [], "bpm": 72, "rmssd_ms": 40, "quality": 1} | fields
    return messages.Heart(**make_envelope(second), wearer=wearer, **fields)


def make_phi(second, wearer="ann", model="stress", **fields):
    fields = {"patch_s": 20, "phi": [0, 0.01, 0.07], "feature_phi": {"nSCR": 0.03}} | fields
    return messages.Phi(**make_envelope(second), wearer=wearer, model=model, gamma=0.01, **fields)


def make_envelope(second):
    return {"seq": int(second), "t": 1000 + second, "elapsed_s": second}


ONE_OF_EACH = [
    make_state(9),
    make_phi(9),
    messages.Latent(**make_envelope(9), wearer="ann", model="vae", z={"sex": [0.5, -1]}),
    make_eda_message(9, samples=[2, 2.25], artefact=True),
    messages.Scr(**make_envelope(9), wearer="ann", onset_s=6.5, amplitude=0.3),
    make_heart(9),
    messages.Arousal(**make_envelope(9), wearer="ann", eda=2.1, phasic=0.1, index=0.4),
    messages.Activity(**make_envelope(9), wearer="ann", level_g=0.02, is_exercise=False),
    messages.Quality(
        **make_envelope(9), wearer="ann", signals={"eda": messages.SensorQuality(samples=[2, None])}
    ),
    messages.CalibrationProgress(
        **make_envelope(9), wearer="ann", model="m", status="refused", reason="r", required_s=60
    ),
    messages.Note(**make_envelope(1), wearer="ann", text="strap adjusted"),
    messages.Marker(**make_envelope(2), wearer="ann", label="tone"),
    messages.Evoked(
        **make_envelope(9), wearer="ann", label="tone", marker_s=2, latency_s=1.5, amplitude=0.3
    ),
    make_status(9, make_stream_status()),
]


@pytest.fixture
def publisher():
    with closing(Publisher("tcp://127.0.0.1:*")) as publisher:
        yield publisher


async def receive_cached_message(publisher, subscriber):
    """The first message that the publisher repeats for this subscriber."""
    async with asyncio.timeout(10):
        while not (message := await subscriber.receive(0.01)):
            publisher.resend_cached_messages()
    return message


def test_async_subscriber_filters_deduplicates_and_times_out(publisher):
    async def main():
        publisher.send(make_state(0))
        async with AsyncSubscriber(publisher.endpoint, kinds="state", wearer="ann") as subscriber:
            assert await receive_cached_message(publisher, subscriber) == make_state(0)
            assert await subscriber.receive(0) is None
            for message in (
                make_state(0),
                make_state(1, "anna"),
                make_eda_message(1),
                make_state(1),
            ):
                publisher.send(message)
            assert await asyncio.wait_for(anext(aiter(subscriber)), 10) == make_state(1)
            assert await subscriber.receive(0.02) is None

    asyncio.run(main())


def test_cancelled_receive_loses_no_message_and_yields_to_other_tasks(publisher):
    async def main():
        publisher.send(make_state(0))
        async with AsyncSubscriber(publisher.endpoint, kinds="state") as subscriber:
            await receive_cached_message(publisher, subscriber)
            received = []

            async def collect_sequence_numbers():
                async for message in subscriber:
                    received.append(message.seq)

            for second in range(1, 200):
                publisher.send(make_state(second))
            round_count = 0
            async with asyncio.timeout(10):
                while len(received) < 199:
                    task, round_count = (
                        asyncio.create_task(collect_sequence_numbers()),
                        round_count + 1,
                    )
                    for _ in range(round_count % 7):
                        await asyncio.sleep(0)
                    task.cancel()
            assert received == list(range(1, 200)) and round_count > 30

    asyncio.run(main())


def test_schema_accepts_all_kinds_and_new_fields_and_rejects_invalid_messages(cli):
    schema = json.loads(cli("schema")[1])
    jsonschema.validators.validator_for(schema).check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    assert {type(message) for message in ONE_OF_EACH} == set(get_args(messages.Message))
    assert {message.kind for message in ONE_OF_EACH} == set(KINDS)
    for message in ONE_OF_EACH:
        fields = json.loads(messages.encode_message(message))
        assert is_valid(fields) and is_valid(fields | {"added_later": [1]})
        assert not is_valid(fields | {"t": "now"}) and not is_valid(fields | {"kind": "other"})
    fields = json.loads(messages.encode_message(make_state(0)))
    assert not is_valid(fields | {"status": "fine"}) and not is_valid(
        fields | {"probabilities": [0.5]}
    )
