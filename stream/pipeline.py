"""One wearer's events in; model inputs, and the messages that need no model, out.

The daemon, `analyze` and training all get their windows from here.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from eccrine.core.rejection import Rejection
from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.models.base import ModelInput
from eccrine.models.baseline import BASELINE_TIMEOUT_S, BaselineState
from eccrine.models.feature_config import HEART, HEART_SOURCES, FeatureConfig
from eccrine.stream.alignment import FeatureAligner
from eccrine.stream.events import (
    BaselineReset,
    BaselineRestored,
    Chunk,
    Connected,
    MarkerReceived,
    Stopped,
    WearerEvent,
)
from eccrine.stream.fusion.fusion import FusionOutput, SignalFusion
from eccrine.stream.messages import Marker, SignalMessage
from eccrine.stream.preprocessing.clock import TimedSamples, Timeline
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.preprocessing.windows import iter_hop_ends
from eccrine.stream.processors import PROCESSORS
from eccrine.stream.processors.base import ReportOptions, SignalProcessor, WindowResult

MAX_LAG_S = 5.0

PipelineOutput = ModelInput | SignalMessage


def _is_fused(kind: SignalKind, feature_config: FeatureConfig) -> bool:
    """Whether `feature_config` reads a signal that is derived from `kind`."""
    is_heart_source = kind in HEART_SOURCES and HEART in feature_config.optional_signals
    return is_heart_source or (
        kind in feature_config.input_kinds and kind not in feature_config.all_signals
    )


class WearerPipeline:
    """Routes each signal through its processors to the aligner of each feature configuration.

    Without `report_options` it yields model inputs only.

    Attributes
    ----------
    person
        How often the device may have passed to another person.
    stopped
        The signals that are not awaited, and why.
    """

    def __init__(self, report_options: ReportOptions | None = None) -> None:
        self.timeline = Timeline()
        self.person = 0
        self.inputs: dict[SignalKind, SignalInput] = {}
        self.stopped: dict[str, Rejection] = {}
        self._report_options = report_options
        self._last_good_s = math.inf  # when the current person's last good window ended
        self._channel_names: dict[SignalKind, tuple[str, ...] | None] = {}  # None if unknown
        self._lagging: set[SignalKind] = set()
        self._pending_markers: list[MarkerReceived] = []
        self._aligners: list[FeatureAligner] = []
        self._routes: dict[SignalKind, dict[SignalProcessor, list[FeatureAligner]]] = {}
        self._reporters: dict[SignalKind, SignalProcessor] = {}
        self._fusion = SignalFusion(report_options)

    @property
    def end_s(self) -> float:
        """When the newest sample ends. Events, whose times are unrepaired, count only alone."""
        sampled = [x for x in self.inputs.values() if not SIGNAL_SPECS[x.kind].is_event_series]
        return max([0.0, *(signal_input.end_s for signal_input in sampled or self.inputs.values())])

    def set_feature_configs(self, feature_configs: Sequence[FeatureConfig]) -> list[FeatureConfig]:
        """Build inputs for exactly `feature_configs`, keeping the state of those already in use.

        Returns, for each, the equal object that its inputs carry as `feature_config`. Earlier
        configurations take precedence in choosing the windows of the messages.
        """
        previous = {aligner.feature_config: aligner for aligner in self._aligners}
        aligners = {x: previous.get(x) or FeatureAligner(x) for x in feature_configs}
        self._aligners = list(aligners.values())
        self._update_routes()
        return [aligners[feature_config].feature_config for feature_config in feature_configs]

    def apply(self, event: WearerEvent) -> Iterable[PipelineOutput]:
        """Process `event`. In each hop the model inputs come first."""
        match event:
            case Chunk():
                samples = self.inputs[event.kind].push(event.timestamps_s, event.values)
                return self._process_samples(event.kind, samples, skip_features=event.shed)
            case Connected():
                return self._connect_signal(event)
            case Stopped():
                return self._stop_signal(event)
            case MarkerReceived():
                self._pending_markers.append(event)
                return self._flush_markers()
            case BaselineReset():
                return self._flush_and_reset_person()
            case BaselineRestored():
                for aligner in self._aligners:
                    aligner.restore_baselines(event.baselines)
                return ()

    def finish(self) -> Iterator[PipelineOutput]:
        """Yield what is still pending, since no more events will come."""
        for kind, signal_input in self.inputs.items():
            yield from self._process_samples(kind, signal_input.flush())
        for kind in self.inputs:
            yield from self._release_signal(kind)
        yield from self._dispatch_fused(self._fusion.flush_outputs(self.inputs))
        for aligner in self._aligners:
            yield from aligner.iter_model_inputs(self.stopped, lambda _: False)
        for processor in self._reporters.values():
            yield from processor.flush_messages(is_final=True)

    def discard_windows(self, kind: SignalKind) -> None:
        """Empty the windows of one signal, without reporting what they hold."""
        for processor in self._routes.get(kind, ()):
            processor.discard_window()

    def export_baselines(self) -> dict[str, BaselineState]:
        """Return what `BaselineRestored` takes."""
        return {k: x for aligner in self._aligners for k, x in aligner.export_baselines().items()}

    def get_lag_s(self, kind: SignalKind) -> float:
        """Return how far one signal is behind the wearer's newest sample."""
        return self.end_s - self.inputs[kind].end_s

    def _update_routes(self) -> None:
        """Give each connected signal the processors that the aligners and messages require."""
        for aligner in self._aligners:
            reason = aligner.feature_config.find_missing_inputs(self._channel_names)
            aligner.missing_input = (
                Rejection("bad_signal", "missing_signal", reason) if reason else None
            )
        for kind in self.inputs:
            self._route_signal(kind)

    def _route_signal(self, kind: SignalKind) -> None:
        processor_class = PROCESSORS[kind]
        processors = {x.feature_config: x for x in self._routes.get(kind, ())}
        routes: dict[SignalProcessor, list[FeatureAligner]] = {}

        def get_processor(feature_config: FeatureConfig) -> SignalProcessor:
            key = processor_class.extract_config(feature_config)
            if key not in processors:
                processors[key] = processor_class(key, self._report_options or ReportOptions())
            routes.setdefault(processors[key], [])
            return processors[key]

        aligners = [x for x in self._aligners if kind in x.feature_config.all_signals]
        for aligner in aligners:
            if not aligner.missing_input:
                aligner.bind_processor(kind, processor := get_processor(aligner.feature_config))
                routes[processor].append(aligner)
        if self._report_options or any(_is_fused(kind, x.feature_config) for x in self._aligners):
            report_config = processor_class.select_report_config(
                [aligner.feature_config for aligner in aligners], self.inputs[kind].channel_names
            )
            previous, reporter = self._reporters.get(kind), get_processor(report_config)
            if previous and previous is not reporter:
                reporter.inherit_messages(previous)
            self._reporters[kind] = reporter
            self._fusion.register_signal(reporter)
        self._routes[kind] = routes

    def _connect_signal(self, event: Connected) -> Iterator[PipelineOutput]:
        """Begin a stream or file. Its windows refill; elapsed time and the baseline continue."""
        kind = event.kind
        if reporter := self._reporters.get(kind):
            yield from reporter.flush_messages(is_final=False)
        self.inputs[kind] = SignalInput(
            kind,
            event.rate_hz,
            event.channel_names,
            self.timeline,
            PROCESSORS[kind].create_validators,
            self.inputs.get(kind),
        )
        self.stopped.pop(kind, None)
        self._lagging.discard(kind)
        self._channel_names[kind] = event.channel_names
        self._update_routes()
        for name, signal_input in self.inputs.items():
            if name not in self.stopped:
                yield from self._forward_auxiliary(name, None, signal_input.end_s)

    def _stop_signal(self, event: Stopped) -> Iterator[PipelineOutput]:
        """Do not wait for a signal until its samples return or, if it is lagging, catch up."""
        kind, signal_input = event.kind, self.inputs.get(event.kind)
        if event.lagging:
            self._lagging.add(kind)
        elif signal_input:
            yield from self._process_samples(kind, signal_input.flush())
        if signal_input:
            yield from self._release_signal(kind)
        self.stopped[kind] = rejection = Rejection(event.status, event.code, event.reason)
        if kind not in self._channel_names:
            self._channel_names[kind] = None
            self._update_routes()
        yield from self._dispatch_fused(self._fusion.flush_outputs(self.stopped))
        for aligner in self._aligners:
            yield from aligner.iter_model_inputs(self.stopped, self._is_awaited)

        t = signal_input.timestamp_s if signal_input else 0.0
        end_s = (max(signal_input.end_s, 0.0) if signal_input else 0.0) + event.silent_s
        for aligner in self._aligners:
            # While another of its signals continues, its next hop reports the same.
            signals = (
                self._channel_names if aligner.missing_input else aligner.feature_config.signals
            )
            if kind in signals and all(name in self.stopped for name in signals):
                rejections: dict[str, Rejection] = {name: self.stopped[name] for name in signals}
                merged = aligner.merge_rejections(
                    {kind: rejection} if aligner.missing_input else rejections
                )
                elapsed_s = max(end_s, aligner.end_s)
                yield aligner.create_rejected_input(t, elapsed_s, merged, is_scheduled=False)
        if event.is_final and (reporter := self._reporters.get(kind)):
            yield from reporter.flush_messages(is_final=True)

    def _flush_and_reset_person(self) -> Iterator[PipelineOutput]:
        for processor in self._reporters.values():
            yield from processor.flush_messages(is_final=False)
        self._change_person()
        # The windows still hold the previous person's samples.
        for kind in self._routes:
            self.discard_windows(kind)

    def _change_person(self) -> None:
        self.person, self._last_good_s = self.person + 1, math.inf
        self._fusion.reset_state()
        for aligner in self._aligners:
            aligner.reset_baseline()
        for processor in self._reporters.values():
            processor.reset_person()

    def _flush_markers(self) -> Iterator[PipelineOutput]:
        """Markers that precede the first sample wait until elapsed time has begun."""
        if (origin_s := self.timeline.origin_s) is None:
            return
        events, self._pending_markers = self._pending_markers, []
        for event in events if self._report_options else ():
            t = event.timestamp_s
            marker = Marker(t=t, elapsed_s=t - origin_s, wearer=event.wearer, label=event.label)
            yield marker
            for processor in self._reporters.values():
                yield from processor.add_marker(marker)

    def _process_samples(
        self, kind: SignalKind, samples: TimedSamples | None, *, skip_features: bool = False
    ) -> Iterator[PipelineOutput]:
        if samples is None:
            return
        signal_input = self.inputs[kind]
        if signal_input.has_rewound:
            self._rewind(kind, samples.times_s.item(0))
        if kind in self.stopped and (
            kind not in self._lagging or self.get_lag_s(kind) <= MAX_LAG_S
        ):
            self._lagging.discard(kind)
            del self.stopped[kind]
        if self._pending_markers:
            yield from self._flush_markers()
        if reporter := self._reporters.get(kind):
            self._fusion.add_samples(reporter, samples)
        for processor in self._routes[kind]:
            results = processor.process_samples(signal_input, samples, skip_features=skip_features)
            yield from self._dispatch_results(processor, results)
        if reporter and self._report_options:
            yield from reporter.build_interim_messages(None)
        end_s = math.inf if kind in self.stopped else signal_input.end_s
        yield from self._forward_auxiliary(kind, samples, end_s)
        for aligner in self._aligners:
            if aligner.missing_input:
                yield from self._report_missing_input(
                    aligner, samples, signal_input.rate_hz or math.inf
                )

    def _release_signal(self, kind: SignalKind) -> Iterator[PipelineOutput]:
        """Yield the results that were waiting for more samples of `kind`."""
        for processor in self._routes[kind]:
            yield from self._dispatch_results(processor, processor.flush_results())
        yield from self._forward_auxiliary(kind, None, math.inf)

    def _forward_auxiliary(
        self, kind: SignalKind, samples: TimedSamples | None, end_s: float
    ) -> Iterator[PipelineOutput]:
        for processor in self._reporters.values():
            if processor.auxiliary_kind == kind:
                results = processor.process_auxiliary(samples, end_s)
                yield from self._dispatch_results(processor, results)

    def _dispatch_results(
        self, processor: SignalProcessor, results: Iterable[WindowResult]
    ) -> Iterator[PipelineOutput]:
        kind = processor.kind
        for result in results:
            if self._report_options and processor is self._reporters.get(kind):
                yield from processor.build_interim_messages(result)
            if result.elapsed_s - self._last_good_s > BASELINE_TIMEOUT_S:
                self._change_person()
            if processor.shows_presence and not result.rejection:
                is_first = self._last_good_s == math.inf
                self._last_good_s = max(result.elapsed_s, 0.0 if is_first else self._last_good_s)
            for aligner in self._routes[kind].get(processor, ()):
                aligner.add_result(kind, result)
                yield from aligner.iter_model_inputs(self.stopped, self._is_awaited)
            if processor is self._reporters.get(kind):
                outputs = self._fusion.add_result(processor, result, self.stopped)
                yield from self._dispatch_fused(outputs)

    def _dispatch_fused(self, outputs: Iterable[FusionOutput]) -> Iterator[PipelineOutput]:
        for output in outputs:
            if not isinstance(output, tuple):
                yield output
                continue
            for aligner in self._aligners:
                aligner.add_result(*output)
                yield from aligner.iter_model_inputs(self.stopped, self._is_awaited)

    def _is_awaited(self, name: str) -> bool:
        """Whether more results of an optional or derived signal are to come."""
        if name in self.inputs:
            return name not in self.stopped
        return self._fusion.is_awaited(name, self.stopped)

    def _report_missing_input(
        self, aligner: FeatureAligner, samples: TimedSamples, rate_hz: float
    ) -> Iterator[ModelInput]:
        """No processor feeds `aligner`, so any signal's samples drive its hops."""
        assert aligner.missing_input and self.timeline.origin_s is not None
        for _, end_s in iter_hop_ends(samples, rate_hz, aligner.feature_config, aligner.end_s):
            aligner.end_s, t = end_s, self.timeline.origin_s + end_s
            yield aligner.create_rejected_input(t, end_s, aligner.missing_input)

    def _rewind(self, kind: SignalKind, time_s: float) -> None:
        self._last_good_s = min(self._last_good_s, time_s)
        for aligner in self._aligners:
            aligner.rewind(time_s)
        self._fusion.rewind(time_s)
        self.discard_windows(kind)
