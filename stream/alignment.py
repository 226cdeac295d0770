"""Join a wearer's signals hop by hop into the inputs of one feature configuration."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from eccrine.core.arrays import IntArray
from eccrine.core.rejection import Rejection
from eccrine.models.base import ModelInput, Waveform
from eccrine.models.baseline import BASELINE_TIMEOUT_S, Baseline, BaselineEstimator, BaselineState
from eccrine.models.feature_config import (
    HEART,
    VETOES,
    FeatureConfig,
    get_feature_signal,
    list_descriptors,
)
from eccrine.stream.fusion.joiner import MAX_PENDING_ITEMS
from eccrine.stream.preprocessing.faults import FAULT_REJECTIONS, Fault
from eccrine.stream.processors.base import (
    FeatureFunction,
    SignalProcessor,
    WindowResult,
    create_feature_selector,
)

# The weight of an optional signal moves between 0 and 1 in this time, so estimates do not jump.
PRESENCE_RAMP_S = 20.0

# Derived signals have a result each second. They are read this late, so that no state waits.
_DERIVED_DELAY_S = 2.0
_EPSILON_S = 1e-6
_SEVERITY_ORDER = ("warming_up", "bad_signal", "stale")
_LAGGING = Rejection("bad_signal", "clock", "it lags behind the other signals; check its clock")
_CALIBRATING = Rejection("calibrating", "calibrating", "learning the baseline")
_NO_WAVEFORM = Waveform()


class _FeatureSource:
    """One signal's pending results, and its columns of the model input."""

    def __init__(self, feature_config: FeatureConfig, name: str) -> None:
        features = feature_config.features
        self.indices = [k for k, x in enumerate(features) if get_feature_signal(x.name) == name]
        self.columns = _create_column_index(self.indices)
        self.features = [features[index] for index in self.indices]
        self.results: deque[WindowResult] = deque()
        self.processor: SignalProcessor | None = None
        self.compute_features: FeatureFunction


class _OptionalSource(_FeatureSource):
    """A signal that may be absent. It has its own baseline, and its last features fade out."""

    def __init__(self, feature_config: FeatureConfig, name: str) -> None:
        super().__init__(feature_config, name)
        self._feature_config, self.name = feature_config, name
        self.signal = name  # the kind that its latest features came from
        self._is_derived = name in (HEART, VETOES)
        if name == HEART:
            self.compute_features = create_feature_selector(list_descriptors(name), self.features)
        self.reset_baseline()

    def reset_baseline(self) -> None:
        self.estimator = _create_estimator(self._feature_config, self.columns)
        self.presence, self._skipped_hop_count = 0.0, 0
        self.log_features = np.zeros((1, len(self.indices)))
        self.baseline = np.repeat([[0.0], [1.0], [0.0]], len(self.indices), axis=1)

    def has_reached(self, end_s: float) -> bool:
        """Whether the result for the hop that ends at `end_s` has come, or never will."""
        newest_s = self.results[-1].elapsed_s if self.results else 0.0
        return newest_s >= self._get_result_time(end_s) - _EPSILON_S

    def pop_result(self, end_s: float) -> WindowResult | None:
        """Return the result for the hop that ends at `end_s`, and remove the earlier ones."""
        time_s, results = self._get_result_time(end_s), self.results
        while results and results[0].elapsed_s < time_s - _EPSILON_S:
            results.popleft()
        return results[0] if results and results[0].elapsed_s <= time_s + _EPSILON_S else None

    def _get_result_time(self, end_s: float) -> float:
        return math.floor(end_s + _EPSILON_S - _DERIVED_DELAY_S) if self._is_derived else end_s

    def update_features(self, result: WindowResult | None, update_baseline: bool) -> None:
        is_present = result is not None and result.rejection is None
        skipped_hop_count, self._skipped_hop_count = self._skipped_hop_count, 0
        if not (is_present or self.presence):
            return
        if result and is_present:
            self.log_features = self.compute_features(result.window)
            self.signal = result.signal or self.signal
        if self.estimator is None:
            self.presence = float(is_present)
            return
        if is_present:
            baseline = self.estimator.get_baseline()
            # Before the first window a mean can be NaN, which a weight of 0 would not remove.
            if self.presence or not np.isnan(baseline.mean).any():
                self.baseline = np.array(baseline)
            # The ramp ends together with the calibration.
            is_present = self.estimator.missing_s < PRESENCE_RAMP_S
            if update_baseline:
                self.estimator.add(self.log_features[0])
        # No estimate can jump across skipped hops, so they count towards the rise.
        self._ramp_presence(is_present, 1 + skipped_hop_count * is_present)

    def skip_hop(self, result: WindowResult | None) -> None:
        """Let old features fade out during a hop that has no estimate."""
        self._skipped_hop_count += 1
        if result is None or result.rejection:
            self._ramp_presence(is_present=False)

    def _ramp_presence(self, is_present: bool, hop_count: int = 1) -> None:
        step = hop_count * self._feature_config.hop_s / PRESENCE_RAMP_S
        self.presence = round(min(max(self.presence + (step if is_present else -step), 0), 1), 9)


class FeatureAligner:
    """Waits until each signal has reached a hop, and sets its features against the baseline.

    Attributes
    ----------
    missing_input
        Why the wearer's signals do not suit `feature_config`, or None if they do.
    end_s
        The end of the latest window.
    """

    def __init__(self, feature_config: FeatureConfig) -> None:
        self.feature_config = feature_config
        self.missing_input: Rejection | None = None
        self.end_s = 0.0
        self._last_good_s = 0.0
        self._required: dict[str, _FeatureSource] = {
            x: _FeatureSource(feature_config, x) for x in feature_config.signals
        }
        self._optional = {
            name: _OptionalSource(feature_config, name) for name in feature_config.optional_signals
        }
        self._vetoes = _OptionalSource(feature_config, VETOES) if feature_config.vetoes else None
        self._awaited = self._optional | ({VETOES: self._vetoes} if self._vetoes else {})
        self._sources: dict[str, _FeatureSource] = {**self._required, **self._awaited}
        indices = sorted(k for source in self._required.values() for k in source.indices)
        self._columns = _create_column_index(indices)
        self._baseline_key = feature_config.compute_baseline_key()
        self.reset_baseline()

    def bind_processor(self, name: str, processor: SignalProcessor) -> None:
        """Take the features of signal `name` from the results of `processor`."""
        source = self._sources[name]
        if source.processor is not processor:
            source.processor = processor
            source.compute_features = processor.create_feature_function(source.features)

    def reset_baseline(self) -> None:
        """Reset the baseline, and discard the pending results."""
        self._expire_baseline()
        for source in self._sources.values():
            source.results.clear()

    def export_baselines(self) -> dict[str, BaselineState]:
        """Return what has been learnt of the wearer, by the keys that it is stored under."""
        states = {key: x.export_state() for key, x in self._get_estimators().items()}
        return {key: state for key, state in states.items() if state}

    def restore_baselines(self, states: Mapping[str, BaselineState]) -> None:
        """Restore those of `states` that `export_baselines` gave for an equal configuration."""
        for key, estimator in self._get_estimators().items():
            if key in states:
                estimator.restore_state(states[key])

    def rewind(self, time_s: float) -> None:
        """Discard what lies after `time_s`, to which a signal's clock has returned."""
        self.end_s, self._last_good_s = min(self.end_s, time_s), min(self._last_good_s, time_s)
        for source in self._sources.values():
            while source.results and source.results[-1].elapsed_s > time_s:
                source.results.pop()

    def add_result(self, name: str, result: WindowResult) -> None:
        """Queue a result of signal `name`, if `feature_config` reads that signal."""
        if name in self._awaited or (name in self._required and result.elapsed_s > self.end_s):
            results = self._sources[name].results
            results.append(result)
            if len(results) > MAX_PENDING_ITEMS:
                results.popleft()

    def iter_model_inputs(
        self, stopped: Mapping[str, Rejection], is_awaited: Callable[[str], bool]
    ) -> Iterator[ModelInput]:
        """Yield each hop that all signals have reached.

        A required signal is awaited unless it is in `stopped`, and any other if `is_awaited`.
        """
        while pending := [source.results for source in self._required.values() if source.results]:
            end_s = min(results[0].elapsed_s for results in pending)
            if (
                self._is_waiting(end_s, stopped, is_awaited)
                and max(map(len, pending)) < MAX_PENDING_ITEMS
            ):
                return
            self.end_s = end_s
            if end_s - self._last_good_s > BASELINE_TIMEOUT_S:
                self._expire_baseline()
            results: dict[str, WindowResult] = {}
            rejections: dict[str, Rejection] = {}
            for name, source in self._required.items():
                if not source.results:
                    rejections[name] = stopped.get(name, _LAGGING)
                elif source.results[0].elapsed_s > end_s:
                    rejections[name] = source.results[0].rejection or FAULT_REJECTIONS[Fault.GAP]
                else:
                    results[name] = result = source.results.popleft()
                    if result.rejection:
                        rejections[name] = result.rejection
            t = max(result.t for result in results.values())
            optional = {name: source.pop_result(end_s) for name, source in self._optional.items()}
            rejection = self.merge_rejections(rejections) if rejections else None
            # A veto is the likelier cause of motion, and of a window that looks good.
            if (veto := self._find_veto(end_s)) and (not rejection or rejection.code == "motion"):
                rejection = veto
                self._last_good_s = end_s if veto.code == "exercise" else self._last_good_s
            if rejection:
                for optional_source in self._optional.values():
                    optional_source.skip_hop(optional[optional_source.name])
                yield self.create_rejected_input(t, end_s, rejection)
            else:
                yield self._build_model_input(t, results, optional)

    def merge_rejections(self, rejections: Mapping[str, Rejection]) -> Rejection:
        """Combine the most severe of the signals' rejections, and name their signals."""
        has_one_sensor = len(self._required) == 1 and self._optional.keys() <= {HEART}
        if has_one_sensor and self._required.keys() == rejections.keys():
            return next(iter(rejections.values()))
        status = max((x.status for x in rejections.values()), key=_SEVERITY_ORDER.index)
        worst = {name: x for name, x in rejections.items() if x.status == status}
        reason = "; ".join(f"{name.upper()}: {x.reason}" for name, x in worst.items())
        countdowns_s = [x.missing_s for x in rejections.values() if x.missing_s is not None]
        missing_s = max(countdowns_s) if len(countdowns_s) == len(rejections) else None
        return Rejection(status, next(iter(worst.values())).code, reason, missing_s)

    def create_rejected_input(
        self, t: float, elapsed_s: float, rejection: Rejection, *, is_scheduled: bool = True
    ) -> ModelInput:
        """Create an input without features. Its countdown includes the calibration to come."""
        if rejection.missing_s is not None and self._estimator:
            missing_s = rejection.missing_s + self._estimator.missing_s
            rejection = rejection._replace(missing_s=missing_s)
        return ModelInput(self.feature_config, t, elapsed_s, rejection, is_scheduled=is_scheduled)

    def _is_waiting(
        self, end_s: float, stopped: Mapping[str, Rejection], is_awaited: Callable[[str], bool]
    ) -> bool:
        for name, source in self._required.items():
            if not source.results and name not in stopped:
                return True
        for name, optional in self._awaited.items():
            if not optional.has_reached(end_s) and is_awaited(name):
                return True
        return False

    def _find_veto(self, end_s: float) -> Rejection | None:
        result = self._vetoes.pop_result(end_s) if self._vetoes else None
        if not (result and result.window):
            return None
        return next(filter(None, map(result.window.get, self.feature_config.vetoes)), None)

    def _expire_baseline(self) -> None:
        self._last_good_s = self.end_s
        self._estimator = _create_estimator(self.feature_config, self._columns)
        for source in self._optional.values():
            source.reset_baseline()

    def _get_estimators(self) -> dict[str, BaselineEstimator]:
        key = self._baseline_key
        estimators = {f"{key}.{name}": source.estimator for name, source in self._optional.items()}
        return {key: x for key, x in ({key: self._estimator} | estimators).items() if x}

    def _build_model_input(
        self,
        t: float,
        results: Mapping[str, WindowResult],
        optional_results: Mapping[str, WindowResult | None],
    ) -> ModelInput:
        self._last_good_s = self.end_s
        waveform, update_baseline, parts = _NO_WAVEFORM, True, []
        for name, result in results.items():
            source = self._required[name]
            parts.append((source.columns, source.compute_features(result.window)))
            waveform = result.waveform or waveform
            update_baseline &= result.update_baseline
        for name, optional in self._optional.items():
            optional.update_features(optional_results[name], update_baseline)
            parts.append((optional.columns, optional.log_features))
        log_features = parts[0][1]
        if len(parts) > 1:  # the first part has a row for each draw, and the others have one
            log_features = np.empty((len(log_features), len(self.feature_config.features)))
            for columns, values in parts:
                log_features[:, columns] = values

        baseline = rejection = presence = None
        if estimator := self._estimator:
            baseline = estimator.get_baseline()
            if estimator.missing_s > 0:
                rejection = _CALIBRATING.add_countdown(estimator.missing_s)
            if update_baseline:
                mean = log_features.mean(axis=0) if len(log_features) > 1 else log_features[0]
                estimator.add(mean[self._columns])
        signals = tuple(results)
        if self._optional:
            rows = np.ones((4, log_features.shape[1]))  # the baseline, and the presence
            if baseline:
                rows[:3, self._columns] = baseline
                baseline = Baseline(rows[0], rows[1], rows[2])
            presence = rows[3]
            for optional in self._optional.values():
                rows[:3, optional.columns] = optional.baseline
                presence[optional.columns] = optional.presence
                signals += (optional.signal,) if optional.presence else ()
        return ModelInput(
            self.feature_config,
            t,
            self.end_s,
            rejection,
            log_features,
            baseline,
            waveform,
            presence,
            signals,
        )


def _create_estimator(
    feature_config: FeatureConfig, columns: slice | IntArray
) -> BaselineEstimator | None:
    if feature_config.history is None:
        return None
    resting = np.array(feature_config.log_resting)[columns]
    return BaselineEstimator(feature_config.history, feature_config.hop_s, resting)


def _create_column_index(indices: list[int]) -> slice | IntArray:
    """Return a slice where the columns are adjacent, since it indexes several times faster."""
    if indices and indices[-1] - indices[0] == len(indices) - 1:
        return slice(indices[0], indices[-1] + 1)
    return np.array(indices, np.int64)
