"""A processor for each signal kind."""

from collections.abc import Mapping

from eccrine.core.signals import SignalKind
from eccrine.stream.processors.acc import AccelerationProcessor
from eccrine.stream.processors.base import SignalProcessor
from eccrine.stream.processors.device_heart import BeatIntervalProcessor, HeartRateProcessor
from eccrine.stream.processors.ecg import EcgProcessor
from eccrine.stream.processors.eda import EdaProcessor
from eccrine.stream.processors.eeg import EegProcessor
from eccrine.stream.processors.ppg import PpgProcessor
from eccrine.stream.processors.temp import TemperatureProcessor

PROCESSORS: Mapping[SignalKind, type[SignalProcessor]] = {
    processor.kind: processor
    for processor in (
        EdaProcessor,
        EcgProcessor,
        EegProcessor,
        PpgProcessor,
        AccelerationProcessor,
        BeatIntervalProcessor,
        HeartRateProcessor,
        TemperatureProcessor,
    )
}
