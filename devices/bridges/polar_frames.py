"""Decode a Polar H10's notifications: Polar Measurement Data (PMD) frames, and heart rate."""

import struct
from typing import NamedTuple

import numpy as np

from eccrine.core.arrays import FloatArray
from eccrine.core.signals import SignalKind
from eccrine.devices.bridges.timestamps import TimestampSmoother

_HEADER = struct.Struct("<BQB")  # measurement type, nanoseconds at the last sample, frame type
_RATE_TOLERANCE = 0.03  # Polar quotes 128 to 131 Hz for ECG
# The flags of Bluetooth's Heart Rate Measurement.
_IS_16_BIT, _HAS_CONTACT, _REPORTS_CONTACT, _HAS_ENERGY, _HAS_INTERVALS = 1, 2, 4, 8, 16
_INTERVAL_STEP_S = 1 / 1024
_MAX_BEAT_DELAY_S = 2.0  # the strap notifies once a second


class Measurement(NamedTuple):
    """A PMD measurement, whose values are signed thousandths of the kind's standard unit."""

    kind: SignalKind
    type_code: int
    frame_type: int
    rate_hz: float
    value_bytes: int
    channel_count: int
    settings: bytes  # of its start command: for each, a type, a count of 1 and a 16-bit value


# The settings are the rate, the resolution in bits and, for acceleration, the range in g.
ECG = Measurement("ecg", 0, 0, 130.0, 3, 1, bytes.fromhex("00 01 8200  01 01 0e00"))
ACCELERATION = Measurement(
    "acc", 2, 1, 50.0, 2, 3, bytes.fromhex("00 01 3200  01 01 1000  02 01 0800")
)


class FrameError(ValueError):
    """A notification is truncated or of an unsupported type."""


class FrameDecoder:
    """Decodes the frames of one measurement during one connection."""

    def __init__(self, measurement: Measurement = ECG) -> None:
        self._measurement = measurement
        self._smoother = TimestampSmoother(memory_s=10.0, max_drift=0.002, step_s=5.0)
        self._period_s = 1 / measurement.rate_hz
        self._first_ns: int | None = None
        self._last_s = -np.inf

    def decode(self, frame: bytes, arrived_s: float) -> tuple[FloatArray, FloatArray]:
        """Return LSL timestamps, and mV of shape (sample_count,) or g of shape (sample_count, 3).

        The strap's own clock spaces the timestamps, so a lost frame stays a gap.
        """
        measurement, width = self._measurement, self._measurement.value_bytes
        count, remainder = divmod(len(frame) - _HEADER.size, width * measurement.channel_count)
        if count < 1 or remainder:
            raise FrameError(f"a frame of {len(frame)} bytes holds no whole number of samples")
        type_code, last_ns, frame_type = _HEADER.unpack_from(frame)
        if (type_code, frame_type) != (measurement.type_code, measurement.frame_type):
            raise FrameError(f"a frame has measurement {type_code} and type {frame_type}")
        starts = range(_HEADER.size, len(frame), width)
        values = np.array(
            [int.from_bytes(frame[k : k + width], "little", signed=True) for k in starts]
        )

        if self._first_ns is None:
            self._first_ns = last_ns
        last_s = (last_ns - self._first_ns) / 1e9
        period_s = (last_s - self._last_s) / count
        if abs(period_s * measurement.rate_hz - 1) < _RATE_TOLERANCE:
            self._period_s = period_s
        elif period_s < 0:  # the strap's clock was set back
            self._smoother.reset()
        self._last_s = last_s
        device_s = last_s - self._period_s * np.arange(count - 1, -1, -1, dtype=np.float64)
        timestamps_s = self._smoother.compute_timestamps(device_s, self._period_s, arrived_s)
        return timestamps_s, (values if len(values) == count else values.reshape(count, -1)) / 1000


class HeartRateDecoder:
    """Decodes the Heart Rate Measurement notifications of one connection."""

    def __init__(self) -> None:
        self._last_beat_s = -np.inf

    def decode(
        self, packet: bytes, arrived_s: float
    ) -> dict[SignalKind, tuple[FloatArray, FloatArray]]:
        """Return LSL timestamps and values of `hr` in bpm and of `ibi` in s, where it has them."""
        flags = packet[0] if packet else 0
        rate_end = 3 if flags & _IS_16_BIT else 2
        payload = packet[rate_end + 2 * bool(flags & _HAS_ENERGY) :]
        if len(packet) < rate_end or len(payload) % 2:
            raise FrameError(f"a heart rate notification of {len(packet)} bytes is truncated")
        bpm = int.from_bytes(packet[1:rate_end], "little")
        if not bpm or (flags & _REPORTS_CONTACT and not flags & _HAS_CONTACT):
            return {}
        events: dict[SignalKind, tuple[FloatArray, FloatArray]] = {
            "hr": (np.array([arrived_s]), np.array([bpm], float))
        }
        if flags & _HAS_INTERVALS and payload:
            intervals_s = np.frombuffer(payload, "<u2") * _INTERVAL_STEP_S
            # Beats have no timestamps. They follow one another, unless the arrival contradicts it.
            end_s = self._last_beat_s + intervals_s.sum()
            self._last_beat_s = end_s if 0 <= arrived_s - end_s < _MAX_BEAT_DELAY_S else arrived_s
            beats_s = self._last_beat_s - intervals_s.sum() + intervals_s.cumsum()
            events["ibi"] = beats_s, intervals_s
        return events
