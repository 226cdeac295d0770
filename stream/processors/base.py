"""The interface of the one class that knows how to process a signal kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.rejection import Rejection
from eccrine.core.signals import SignalKind
from eccrine.models.base import Waveform
from eccrine.models.eda.features import apply_log_scale
from eccrine.models.feature_config import Feature, FeatureConfig, list_descriptors
from eccrine.stream.messages import Marker, SignalMessage
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.gap_bridge import GapBridge
from eccrine.stream.preprocessing.signal_input import SampleValidator, SignalInput
from eccrine.stream.preprocessing.windows import iter_hop_ends

OVERLOADED = Rejection("stale", "overloaded", "the daemon is overloaded, and skipped this hop")

# Maps `WindowResult.window` to log features of shape (draw_count or 1, feature_count).
FeatureFunction = Callable[[Any], FloatArray]


class ReportOptions(NamedTuple):
    """Settings of the messages that need no model."""

    wearer: str = ""
    scr_threshold: float | None = None  # µS
    is_minimal: bool = False  # omit `eda`, `scr`, `arousal` and `quality`, which cost the most


class WindowResult(NamedTuple):
    """One signal's window that ends at `elapsed_s`."""

    t: float
    elapsed_s: float
    rejection: Rejection | None
    window: Any = None  # read only by the processor that created it
    waveform: Waveform | None = None
    update_baseline: bool = True
    signal: str | None = None  # for a derived signal, the kind that this result came from


def create_feature_selector(
    available: Sequence[Feature], selected: Sequence[Feature]
) -> FeatureFunction:
    """Create a function from the values of `available` to one row of log features `selected`."""
    positions = {feature.name: index for index, feature in enumerate(available)}
    indices = np.array([positions[feature.name] for feature in selected], np.int64)
    resolutions = np.array([feature.resolution for feature in selected])
    return lambda values: apply_log_scale(values[None], indices, resolutions)


def mask_faults(samples: TimedSamples) -> FloatArray:
    """Return the samples' values, with NaN for those that have a fault."""
    if not np.count_nonzero(samples.faults):
        return samples.values
    return np.where(samples.faults, np.nan, samples.values.T).T


class Contact(NamedTuple):
    """A sensor's present fault, if any, and the reason code of each of its electrodes."""

    rejection: Rejection | None = None
    electrodes: dict[str, str | None] = {}  # noqa: RUF012


class SignalProcessor(ABC):
    """Turns one wearer's signal of one kind into a `WindowResult` every hop.

    Models for which `extract_config` is equal share a processor.
    """

    kind: ClassVar[SignalKind]
    auxiliary_kind: ClassVar[SignalKind | None] = None  # its samples go to `process_auxiliary`
    shows_presence: ClassVar[bool] = True  # whether a good result shows that a person is there
    contact_advice: ClassVar[str] = "Check that the sensor touches the skin."
    max_bridged_gap_s: ClassVar[float] = 0.01  # see `GapBridge`
    max_hop_gap_s: ClassVar[float] = 0.0  # see `iter_hop_ends`

    def __init__(self, feature_config: FeatureConfig, options: ReportOptions) -> None:
        self.feature_config, self._options = feature_config, options
        self._signal_input: SignalInput | None = None
        self._skip_features, self._end_s = False, 0.0

    @classmethod
    def extract_config(cls, feature_config: FeatureConfig) -> FeatureConfig:
        """Return the part of `feature_config` that this kind's results depend on."""
        return FeatureConfig(
            rate_hz=feature_config.rate_hz,
            window_s=feature_config.window_s,
            hop_s=feature_config.hop_s,
        )

    @classmethod
    def select_report_config(
        cls, model_configs: Sequence[FeatureConfig], channel_names: tuple[str, ...]
    ) -> FeatureConfig:
        """Return the configuration of the processor that builds this kind's messages."""
        return FeatureConfig()

    @classmethod
    def create_validators(cls, rate_hz: float) -> Sequence[SampleValidator]:
        """Create the checks of raw samples, which run once for all processors of this kind."""
        return ()

    def process_samples(
        self, signal_input: SignalInput, samples: TimedSamples, *, skip_features: bool = False
    ) -> Iterator[WindowResult]:
        """Yield a result for each hop that `samples` complete.

        With `skip_features`, the samples are buffered, and the results are `OVERLOADED`.
        """
        self._skip_features = skip_features
        if signal_input is not self._signal_input:
            self._signal_input, self._end_s = signal_input, max(samples.times_s.item(0), 0.0)
            self._bridge = GapBridge(signal_input.rate_hz, self.max_bridged_gap_s)
            self._reset_state(signal_input, samples.times_s.item(0))
        bridged = self._bridge.push(samples)
        results = self._process_chunk(bridged) if bridged else iter(())
        if skip_features:
            return (result._replace(rejection=OVERLOADED) for result in results)
        return results

    def process_auxiliary(
        self, samples: TimedSamples | None, end_s: float
    ) -> Iterator[WindowResult]:
        """Take samples of `auxiliary_kind`, which is complete up to `end_s`, and yield results."""
        return iter(())

    def flush_results(self) -> Iterator[WindowResult]:
        """Yield the results that were waiting for a later sample, since the signal has stopped."""
        return iter(())

    def discard_window(self) -> None:
        """Start from an empty window at the next samples."""
        self._signal_input = None

    def create_feature_function(self, features: Sequence[Feature]) -> FeatureFunction:
        """Create the function that computes `features`, in that order, from a good window."""
        select_features = create_feature_selector(self._list_features(), features)
        return lambda window: select_features(self._compute_features(window))

    def build_messages(self, result: WindowResult) -> Iterable[SignalMessage]:
        """Build the messages of one hop. Only the reporting processor's is called."""
        return ()

    def build_interim_messages(self, before: WindowResult | None) -> Iterable[SignalMessage]:
        """Build the messages between hops: those that precede `before`, or else all that remain."""
        return ()

    def reset_person(self) -> None:  # noqa: B027
        """Discard what the messages have learnt of the wearer."""

    def assess_contact(self, result: WindowResult) -> Contact:
        """Judge the newest samples of `result`, beyond what the validators have marked."""
        return Contact()

    def select_trace(self, values: FloatArray) -> FloatArray:
        """Reduce samples to the one channel, of shape (sample_count,), that `quality` shows."""
        return values if values.ndim == 1 else np.ascontiguousarray(values[:, 0])

    def add_marker(self, marker: Marker) -> Iterable[SignalMessage]:
        """Register a marker, and return any message that it causes at once."""
        return ()

    def flush_messages(self, *, is_final: bool) -> Iterable[SignalMessage]:
        """Report the samples after the last hop, before a restart or, if `is_final`, at the end."""
        return ()

    def inherit_messages(self, previous: Self) -> None:  # noqa: B027
        """Continue the messages of `previous`, which a model swap has replaced."""

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:  # noqa: B027
        """Prepare for a new connection or person, whose first sample is at `start_s`."""

    def _iter_hop_ends(self, samples: TimedSamples) -> Iterator[tuple[int, float]]:
        """Yield the index of each sample that completes a hop, and the end of that hop."""
        assert self._signal_input
        rate_hz = self._signal_input.rate_hz
        for index, end_s in iter_hop_ends(
            samples, rate_hz, self.feature_config, self._end_s, self.max_hop_gap_s
        ):
            self._end_s = end_s
            yield index, end_s

    def _push_by_hop(
        self, samples: TimedSamples, push: Callable[[FloatArray, FloatArray], None]
    ) -> Iterator[tuple[int, float]]:
        """As `_iter_hop_ends`, but first call `push(times_s, values)` with that hop's samples."""
        times_s, values, start = samples.times_s, mask_faults(samples), 0
        for index, end_s in self._iter_hop_ends(samples):
            push(times_s[start : index + 1], values[start : index + 1])
            start = index + 1
            yield index, end_s
        if start < len(values):
            push(times_s[start:], values[start:])

    @abstractmethod
    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]: ...

    def _list_features(self) -> Sequence[Feature]:
        return list_descriptors(self.kind)

    def _compute_features(self, window: Any) -> FloatArray:
        """Return the value of each of `_list_features`, in its own unit."""
        return np.empty(0)
