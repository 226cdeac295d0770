"""Skin temperature."""

from collections.abc import Iterator

from eccrine.core.rejection import Rejection
from eccrine.stream.preprocessing.clock import TimedSamples
from eccrine.stream.processors.base import Contact, SignalProcessor, WindowResult

_SKIN_RANGE_C = (15.0, 42.0)
_OUT_OF_RANGE = Rejection(
    "bad_signal",
    "out_of_range",
    "the temperature is not from {:g} to {:g} °C".format(*_SKIN_RANGE_C),
)


class TemperatureProcessor(SignalProcessor):
    """A result's `window` is the newest temperature in °C."""

    kind = "temp"
    shows_presence = False

    def assess_contact(self, result: WindowResult) -> Contact:
        return Contact(_check_range(result.window))

    def _process_chunk(self, samples: TimedSamples) -> Iterator[WindowResult]:
        for index, end_s in self._iter_hop_ends(samples):
            celsius = samples.values.item(index)
            t = samples.timestamps_s.item(index)
            yield WindowResult(t, end_s, _check_range(celsius), celsius)


def _check_range(celsius: float) -> Rejection | None:
    return None if _SKIN_RANGE_C[0] <= celsius <= _SKIN_RANGE_C[1] else _OUT_OF_RANGE
