"""Band-passed windows and descriptors of EEG."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.rejection import Rejection
from eccrine.models.descriptors import eeg
from eccrine.models.feature_config import (
    EEG_RATE_HZ,
    MAX_ELECTRODES,
    Feature,
    FeatureConfig,
    list_descriptors,
)
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.preprocessing.filters import design_eeg_filter
from eccrine.stream.preprocessing.signal_input import SignalInput
from eccrine.stream.preprocessing.windows import SignalSegment, Window, Windower
from eccrine.stream.processors.base import Contact, FeatureFunction, SignalProcessor, WindowResult
from eccrine.stream.processors.eeg_quality import (
    ELECTRODE_CAUSES,
    ElectrodeFault,
    MainsHumMeter,
    classify_electrodes,
    create_electrode_rejection,
)

_CONTACT_WINDOW_S = 8.0
_CONTACT_SAMPLE_COUNT, _LEVEL_SAMPLE_COUNT = (
    round(_CONTACT_WINDOW_S * EEG_RATE_HZ),
    round(2 * EEG_RATE_HZ),
)


class _EegWindow(NamedTuple):
    """Arrays have shape (electrode_count, sample_count), in µV."""

    samples: FloatArray | None  # the whole window
    recent: FloatArray | None  # as much of it as has been filled
    hum_power: FloatArray  # (electrode_count,)


def _remove_gaps(span: Window | SignalSegment) -> FloatArray:
    """Join the samples around each gap. No descriptor depends on the window's length."""
    samples = span.samples
    assert not isinstance(samples, Rejection)
    return samples if span.losses is None else samples.compress(~np.isnan(samples).any(axis=0), 1)


class EegProcessor(SignalProcessor):
    """Rejects a window in which any electrode of `feature_config` is bad."""

    kind = "eeg"
    contact_advice = "Part the hair under these electrodes, add gel or saline, and press them down."
    _has_median_features = False

    @classmethod
    def extract_config(cls, feature_config: FeatureConfig) -> FeatureConfig:
        config = super().extract_config(feature_config)
        return msgspec.structs.replace(config, electrodes=feature_config.electrodes)

    @classmethod
    def select_report_config(
        cls, model_configs: Sequence[FeatureConfig], channel_names: tuple[str, ...]
    ) -> FeatureConfig:
        electrodes = tuple(dict.fromkeys(channel_names))[:MAX_ELECTRODES]
        shared = (x for x in model_configs if set(x.electrodes) == set(electrodes) and x.hop_s == 1)
        return next(shared, None) or FeatureConfig(
            window_s=_CONTACT_WINDOW_S, electrodes=electrodes
        )

    def assess_contact(self, result: WindowResult) -> Contact:
        _, recent, hum_power = result.window
        if recent is None:
            return Contact()
        # Levels show a change at once. Noise and bridges are found only in a longer window.
        faults = classify_electrodes(recent[:, -_LEVEL_SAMPLE_COUNT:].copy(), hum_power)
        if recent.shape[1] >= _CONTACT_SAMPLE_COUNT:
            lasting = classify_electrodes(recent[:, -_CONTACT_SAMPLE_COUNT:].copy(), hum_power)
            faults = np.where((faults == 0) & (lasting >= ElectrodeFault.NOISE), lasting, faults)
        electrodes = self.feature_config.electrodes
        codes = (ELECTRODE_CAUSES[fault][0] if fault else None for fault in faults.tolist())
        return Contact(
            create_electrode_rejection(faults, electrodes),
            dict(zip(electrodes, codes, strict=True)),
        )

    def create_feature_function(self, features: Sequence[Feature]) -> FeatureFunction:
        self._has_median_features |= not set(features).isdisjoint(list_descriptors(self.kind))
        return super().create_feature_function(features)

    def _reset_state(self, signal_input: SignalInput, start_s: float) -> None:
        electrodes, rate_hz = self.feature_config.electrodes, signal_input.rate_hz
        self._columns = np.array(
            [signal_input.channel_names.index(name) for name in electrodes], int
        )
        design = design_eeg_filter(rate_hz, EEG_RATE_HZ)
        self._windower = Windower(
            self.feature_config,
            rate_hz,
            EEG_RATE_HZ,
            design,
            start_s,
            len(electrodes),
        )
        self._hum_meter = MainsHumMeter(rate_hz, len(electrodes))

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        values = samples.values.take(self._columns, axis=1)
        hum_powers = self._hum_meter.measure_power(values)
        for window in self._windower.push(samples, values):
            hum_power = hum_powers[window.last_sample_index]
            if isinstance(window.samples, Rejection):
                recent = _remove_gaps(window.partial) if window.partial else None
                yield WindowResult(
                    window.t, window.elapsed_s, window.samples, _EegWindow(None, recent, hum_power)
                )
                continue
            known = _remove_gaps(window)
            faults = classify_electrodes(known, hum_power)
            rejection = create_electrode_rejection(faults, self.feature_config.electrodes)
            eeg_window = _EegWindow(known, known, hum_power)
            yield WindowResult(window.t, window.elapsed_s, rejection, eeg_window)

    def _list_features(self) -> Sequence[Feature]:
        return list_descriptors(self.kind, self.feature_config.electrodes) + list_descriptors(
            self.kind
        )

    def _compute_features(self, eeg_window: _EegWindow) -> FloatArray:
        window = eeg_window.samples
        assert window is not None
        # Devices differ in their reference. With two electrodes, this would leave one signal.
        values = eeg.describe(window - window.mean(0) if len(window) > 2 else window, EEG_RATE_HZ)
        if self._has_median_features:
            return np.concatenate([values, np.median(values, axis=0)], axis=None)
        return values.ravel()
