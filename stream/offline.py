"""Turn a file into the events that its streams would have caused, and those into messages."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

import numpy as np

from eccrine.core.signals import Recording
from eccrine.models.base import Model, ModelInput
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.events import (
    Chunk,
    Connected,
    MarkerReceived,
    ModelSwapped,
    Stopped,
    WearerEvent,
)
from eccrine.stream.messages import Heart, Message, State
from eccrine.stream.phi import PHI_THREADS
from eccrine.stream.pipeline import WearerPipeline
from eccrine.stream.recording import SessionStarted, read_session_events
from eccrine.stream.session import PhiJob, Session, SessionOutput

_BATCH_S = 120.0
_EARLY_END_S = 2.0  # a signal that ends this long before its recording is reported as stopped
_SETTLING_S, _MAX_PENDING_S = 5.0, 3600.0
_PHI_LOOKAHEAD = 32  # messages


def iter_event_batches(
    recording: Recording, wearer: str, start_s: float = 0.0
) -> Iterator[list[WearerEvent]]:
    """Yield the events of one span of time after another. Time zero has timestamp `start_s`."""
    signals = sorted(recording.signals.values(), key=lambda signal: signal.times_s[0])
    batch: list[WearerEvent] = [
        Connected(wearer, x.kind, x.rate_hz, x.channel_names) for x in signals
    ]
    for time_s, label in recording.markers:
        batch.append(MarkerReceived(wearer, start_s + float(time_s), label))
    # Timestamps may be out of order, and samples must not be.
    sorted_times_s = {signal.kind: np.fmax.accumulate(signal.times_s) for signal in signals}
    sent_counts = dict.fromkeys(sorted_times_s, 0)
    while signals:
        until_s = min(sorted_times_s[x.kind][sent_counts[x.kind]] for x in signals) + _BATCH_S
        for signal in signals:
            kind = signal.kind
            span = slice(
                sent_counts[kind], int(sorted_times_s[kind].searchsorted(until_s, "right"))
            )
            sent_counts[kind] = span.stop
            batch.append(Chunk(wearer, kind, start_s + signal.times_s[span], signal.values[span]))
        for signal in signals:
            has_ended = sent_counts[signal.kind] == len(signal.values)
            if has_ended and signal.duration_s < recording.duration_s - _EARLY_END_S:
                batch.append(Stopped(wearer, signal.kind, "stale", "the signal has ended"))
        signals = [signal for signal in signals if sent_counts[signal.kind] < len(signal.values)]
        yield batch
        batch = []


class RecordingPlayer:
    """Gives the model inputs of one person's recordings, played one after another.

    Attributes
    ----------
    start_s
        The elapsed time at which the latest recording began.
    """

    def __init__(self, feature_config: FeatureConfig) -> None:
        self.feature_config = feature_config
        self.start_s = 0.0
        self._pipeline = WearerPipeline()
        self._pipeline.timeline.origin_s = 0.0
        self._pipeline.set_feature_configs([feature_config])

    def play(self, recording: Recording) -> Iterator[ModelInput]:
        """Yield an input for each hop. The baseline continues from the previous recording."""
        pipeline, hop_s = self._pipeline, self.feature_config.hop_s
        self.start_s = math.ceil(pipeline.end_s / hop_s - 1e-6) * hop_s
        kinds = self.feature_config.input_kinds
        recording = Recording({kind: x for kind, x in recording.signals.items() if kind in kinds})
        events = chain.from_iterable(iter_event_batches(recording, "", self.start_s))
        outputs = chain(chain.from_iterable(map(pipeline.apply, events)), pipeline.finish())
        return (x for x in outputs if isinstance(x, ModelInput) and x.is_scheduled)


def analyze_signals(
    recording: Recording,
    models: Sequence[Model],
    wearer: str,
    *,
    phi: bool = True,
    scr_threshold: float | None = None,
    is_minimal: bool = False,
) -> Iterator[Message]:
    """Yield the messages that the daemon would publish for `recording`, with `t` = `elapsed_s`."""
    session = Session(models, phi=phi, scr_threshold=scr_threshold, is_minimal=is_minimal)
    return _resolve_outputs(_iter_ordered_outputs(session, recording, wearer))


def reproduce_session(
    path: Path,
    models: Sequence[Model] | None = None,
    *,
    phi: bool = True,
    scr_threshold: float | None = None,
) -> Iterator[Message]:
    """Yield a recorded session's messages: as they were, or as `models` would have given them."""
    events = read_session_events(path)
    if not isinstance(started := next(events, None), SessionStarted):
        return
    threshold = scr_threshold or started.scr_threshold
    session = Session(models or started.models, phi=phi, scr_threshold=threshold, is_live=True)
    outputs = (
        output
        for event in events
        if not isinstance(event, SessionStarted)
        and not (models and isinstance(event, ModelSwapped))
        for output in session.apply(event)
    )
    yield from _resolve_outputs(chain(outputs, session.finish()))


def _iter_ordered_outputs(
    session: Session, recording: Recording, wearer: str
) -> Iterator[SessionOutput]:
    pending: list[SessionOutput] = []
    latest_s: dict[type, float] = {State: -math.inf}
    get_time = attrgetter("elapsed_s")
    for batch in iter_event_batches(recording, wearer):
        pending += (output for event in batch for output in session.apply(event))
        pending.sort(key=get_time)
        # These kinds wait for other signals, so they show up to when the outputs are complete.
        latest_s |= {type(x): x.elapsed_s for x in pending if isinstance(x, State | Heart)}
        end_s = min(latest_s.values()) - _SETTLING_S
        end_s = max(end_s, session.pipelines[wearer].end_s - _MAX_PENDING_S)
        due = [output for output in pending if output.elapsed_s <= end_s]
        pending = pending[len(due) :]
        yield from due
    pending += session.finish()
    yield from sorted(pending, key=get_time)
    if latest_s[State] < 0 and not any(isinstance(output, State) for output in pending):
        for kind in recording.signals:
            reason = "it ended within a hop"
            yield from session.apply(Stopped(wearer, kind, "warming_up", reason, code="warming_up"))


def _resolve_outputs(outputs: Iterable[SessionOutput]) -> Iterator[Message]:
    """Compute φ on several cores, keep the order, and set `t` to `elapsed_s`."""
    with ThreadPoolExecutor(PHI_THREADS) as threads:
        started = (threads.submit(x.run) if isinstance(x, PhiJob) else x for x in outputs)
        queued = deque(islice(started, _PHI_LOOKAHEAD))
        while queued:
            queued.extend(islice(started, 1))
            oldest = queued.popleft()
            message = oldest.result() if isinstance(oldest, Future) else oldest
            message.t = message.elapsed_s
            yield message
