"""The daemon's pipeline inside a Python program, on arrays."""

import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from eccrine.core.signals import SIGNAL_SPECS, SignalKind
from eccrine.models.artifact import load_model
from eccrine.stream.events import Chunk, Connected, Event, MarkerReceived
from eccrine.stream.messages import Message
from eccrine.stream.session import PhiJob, Session, SessionOutput


class ArrayPipeline:
    """One wearer. It gives the messages that the daemon would, however the samples are chunked.

    Parameters
    ----------
    rates_hz
        The rate of each signal kind that will be pushed, or 0 for a series of events.
        docs/signals.md lists the kinds and their units.
    models
        Artifacts' files, or shipped models' names.
    electrodes
        The names of the EEG's columns.
    wearer
        The name in the messages.
    phi
        Whether to compute `phi` messages.
    scr_threshold
        The smallest response to report, in µS.
    """

    def __init__(
        self,
        rates_hz: Mapping[SignalKind, float],
        models: Iterable[str | os.PathLike[str]] = ("stress",),
        *,
        electrodes: Sequence[str] = (),
        wearer: str = "wearer",
        phi: bool = True,
        scr_threshold: float | None = None,
    ) -> None:
        loaded = [load_model(x) for x in ([models] if isinstance(models, str) else models)]
        self._wearer, self._session = wearer, Session(loaded, phi=phi, scr_threshold=scr_threshold)
        self._rates_hz, self._sample_counts = dict(rates_hz), dict.fromkeys(rates_hz, 0)
        self._sample_shapes: dict[SignalKind, tuple[int, ...]] = {}
        for kind, rate_hz in rates_hz.items():
            if (spec := SIGNAL_SPECS.get(kind)) is None:
                raise ValueError(f"{kind!r} is not one of {', '.join(SIGNAL_SPECS)}")
            if error_message := spec.find_rate_error(rate_hz):
                raise ValueError(error_message)
            channel_names = spec.channel_names
            if spec.parse_channel_name and not channel_names:
                channel_names = tuple(spec.parse_channel_name(name) or name for name in electrodes)
                if not channel_names:
                    raise ValueError(f"{kind} needs `electrodes`, the names of its columns")
            self._sample_shapes[kind] = (len(channel_names),) if channel_names else ()
            self._apply(Connected(wearer, kind, rate_hz, channel_names))

    def push(
        self, kind: SignalKind, values: ArrayLike, times_s: ArrayLike | None = None
    ) -> list[Message]:
        """Take a signal's next samples, and return the messages that they complete.

        `values` has shape (sample_count,), or (sample_count, channel_count) for a multichannel
        kind. Without `times_s`, of shape (sample_count,), the samples are regular from time zero.
        """
        if kind not in self._rates_hz:
            raise ValueError(f"rates_hz gave no rate for {kind!r}")
        values = np.array(values, np.float64, ndmin=1)
        if values.shape[1:] != (shape := self._sample_shapes[kind]):
            expected = f"a column for each of its {shape[0]} channels" if shape else "one dimension"
            raise ValueError(f"{kind} must have {expected}, not the shape {values.shape}")
        if times_s is None:
            if not self._rates_hz[kind]:
                raise ValueError(f"{kind} has no rate, so it needs `times_s`")
            times_s = (self._sample_counts[kind] + np.arange(len(values))) / self._rates_hz[kind]
        timestamps_s = np.array(times_s, np.float64, ndmin=1)
        if timestamps_s.shape != (len(values),):
            raise ValueError(
                f"there are {len(values)} samples, and times of shape {timestamps_s.shape}"
            )
        self._sample_counts[kind] += len(values)
        return self._apply(Chunk(self._wearer, kind, timestamps_s, values))

    def mark(self, label: str, time_s: float) -> list[Message]:
        """Add a marker at `time_s`, on the clock of the samples' times."""
        return self._apply(MarkerReceived(self._wearer, float(time_s), label))

    def finish(self) -> list[Message]:
        """Call after the last samples. Returns the messages that were still pending."""
        return _resolve_outputs(self._session.finish())

    def _apply(self, event: Event) -> list[Message]:
        return _resolve_outputs(self._session.apply(event))


def _resolve_outputs(outputs: Iterable[SessionOutput]) -> list[Message]:
    return [output.run() if isinstance(output, PhiJob) else output for output in outputs]
