"""Pass each reporting processor's results to the stages that combine signals."""

from collections.abc import Container, Iterator

from eccrine.core.signals import SIGNAL_SPECS
from eccrine.models.feature_config import HEART, HEART_SOURCES, VETO_SOURCES, VETOES
from eccrine.stream.fusion.heart import HeartSelector
from eccrine.stream.fusion.quality import QualityReporter
from eccrine.stream.fusion.vetoes import VetoDetector
from eccrine.stream.messages import Heart, SignalMessage
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.processors.base import ReportOptions, SignalProcessor, WindowResult

# A message, or the name of a derived signal and its result.
FusionOutput = SignalMessage | tuple[str, WindowResult]


class SignalFusion:
    """Builds one wearer's messages, and derives the signals `HEART` and `VETOES` for the models.

    Without `options` it yields no messages.
    """

    def __init__(self, options: ReportOptions | None) -> None:
        self._heart, self._vetoes = HeartSelector(), VetoDetector()
        self._has_messages = options is not None
        self._quality = (
            QualityReporter(options.wearer) if options and not options.is_minimal else None
        )
        self._sources: dict[str, set[str]] = {HEART: set(), VETOES: set()}

    def register_signal(self, processor: SignalProcessor) -> None:
        """Wait for the results of `processor` from now on."""
        kind = processor.kind
        if kind in HEART_SOURCES:
            self._heart.joiner.register_signal(kind)
            self._sources[HEART].add(kind)
        if kind in VETO_SOURCES:
            self._vetoes.joiner.register_signal(kind)
            self._sources[VETOES].add(kind)
        if self._quality and not SIGNAL_SPECS[kind].is_event_series:
            self._quality.register_signal(kind)

    def is_awaited(self, name: str, stopped: Container[str]) -> bool:
        """Whether more results of the derived signal `name` are to come."""
        return any(kind not in stopped for kind in self._sources.get(name, ()))

    def add_samples(self, processor: SignalProcessor, samples: TimedSamples) -> None:
        """Buffer samples for the traces, before `processor` yields their results."""
        if self._quality and processor.kind in self._quality.joiner.signals:
            self._quality.add_samples(processor, samples)

    def add_result(
        self, processor: SignalProcessor, result: WindowResult, stopped: Container[str]
    ) -> Iterator[FusionOutput]:
        """Yield what `result` completes. Signals in `stopped` are not awaited."""
        kind, end_s = processor.kind, result.elapsed_s
        for message in processor.build_messages(result):
            if isinstance(message, Heart):
                if self._heart.joiner.add_item(kind, end_s, 1.0, message):
                    yield from self._iter_heart_outputs(stopped)
            elif self._has_messages:
                yield message
        if kind in VETO_SOURCES and self._vetoes.joiner.add_item(kind, end_s, 1.0, result):
            yield from ((VETOES, x) for x in self._vetoes.iter_results(stopped))
        if self._quality and kind in self._quality.joiner.signals:
            self._quality.add_result(processor, result)
            yield from self._quality.iter_messages(stopped)

    def flush_outputs(self, stopped: Container[str]) -> Iterator[FusionOutput]:
        """Yield what was waiting for a signal that is now in `stopped`."""
        yield from self._iter_heart_outputs(stopped)
        yield from ((VETOES, result) for result in self._vetoes.iter_results(stopped))
        if self._quality:
            yield from self._quality.iter_messages(stopped)

    def reset_state(self) -> None:
        """Forget the previous person."""
        self._heart.reset_state()
        self._vetoes.reset_state()

    def rewind(self, time_s: float) -> None:
        """Discard what lies after `time_s`, to which a signal's clock has returned."""
        self.reset_state()
        self._heart.joiner.rewind(time_s)
        self._vetoes.joiner.rewind(time_s)
        if self._quality:
            self._quality.joiner.rewind(time_s)

    def _iter_heart_outputs(self, stopped: Container[str]) -> Iterator[FusionOutput]:
        for message, result in self._heart.iter_results(stopped):
            yield HEART, result
            if self._has_messages:
                yield message
