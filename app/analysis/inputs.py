"""Convert the arguments of the Python functions to recordings and models."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from eccrine.core.errors import InputError
from eccrine.core.signals import Recording, SignalKind
from eccrine.devices.formats import FILE_SEPARATOR, loader

if TYPE_CHECKING:
    import pandas as pd

    from eccrine.devices.formats.marker_options import Edge
    from eccrine.models.artifact import AnyModel

PathLike: TypeAlias = str | os.PathLike[str]
TableLike: TypeAlias = "PathLike | pd.DataFrame"
ModelLike: TypeAlias = "PathLike | AnyModel"

DEFAULT_MODEL = "stress"


@dataclass(frozen=True)
class RecordingData(Recording):
    """One wearer's signals and markers, on one clock and in physical units.

    Attributes
    ----------
    signals : dict
        For each kind, such as ``"eda"``, a signal with `values` of shape (sample_count,) or
        (sample_count, channel_count), `times_s`, `rate_hz` and `unit`.
    markers : tuple
        (time_s, label) pairs in time order.
    """

    def to_frame(self, kind: SignalKind | None = None) -> "pd.DataFrame":
        """Return one signal, with the column `time_s` and a column for each channel.

        `kind` may be omitted if the recording has only one signal.
        """
        import pandas as pd

        if kind is None and len(self.signals) == 1:
            (kind,) = self.signals
        if kind is None or kind not in self.signals:
            raise InputError(f"`kind` must be one of {', '.join(self.signals)}, not {kind!r}")
        signal = self.signals[kind]
        prefix = "" if kind == "eeg" else f"{kind}_"
        names = [prefix + name for name in signal.channel_names] or [kind]
        frame = pd.DataFrame(signal.values.reshape(len(signal.times_s), -1), columns=names)
        frame.insert(0, "time_s", signal.times_s)
        return frame

    def to_frames(self) -> dict[str, "pd.DataFrame"]:
        """Return `to_frame` of each kind, and "markers" with the columns `time_s` and `label`."""
        import pandas as pd

        markers = pd.DataFrame(list(self.markers), columns=["time_s", "label"])
        return {**{kind: self.to_frame(kind) for kind in self.signals}, "markers": markers}


def read_recording(
    source: "TableLike | Sequence[PathLike]",
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    channel: str | None = None,
    trial: str | None = None,
    config: "PathLike | None" = None,
    events: "TableLike | None" = None,
    event_channel: str | None = None,
    event_threshold: float | None = None,
    event_edge: "Edge | None" = None,
    marker_names: Sequence[str] | str | None = None,
    kinds: Sequence[SignalKind] | None = None,
) -> RecordingData:
    """Read a recording in any supported format.

    Parameters
    ----------
    source : path, list of paths or DataFrame
        A file or directory. A DataFrame is read by the rules for a CSV, with columns such as
        ``time`` and ``eda``. Its index may hold the times. A list of paths is read as
        simultaneous files, on the timeline of the first.
    rate_hz : float, optional
        The first signal's sampling rate. It overrides the source's times.
    unit : str, optional
        The source's unit, such as ``"kOhm"`` or ``"kOhm;ecg=uV"``. It may have a gain:
        ``"5 uS"`` is 5 µS for a value of 1.
    channel : str, optional
        Labels or positions from 1, such as ``"hand GSR"`` or ``"ecg=2;eeg=none"``.
    trial : str, optional
        The trial, person or part, in a file that contains several.
    config : path, optional
        A roster, whose rules match the streams of an XDF file, or the name of any other file.
    events : path or DataFrame, optional
        Markers that replace the source's own, with the columns ``time`` (s) and ``label``.
    event_channel : str, optional
        A channel, such as a photosensor, whose threshold crossings replace the source's markers.
    event_threshold : float, optional
        In that channel's unit. The default is midway between its two levels.
    event_edge : {"rising", "falling"}, optional
        The default is the edge that leaves the channel's idle level.
    marker_names : list of str, optional
        A new label for each marker, in order, such as an E4's tags. ``"-"`` removes a marker.
    kinds : list of str, optional
        The signal kinds to load. The default is all of them.

    Returns
    -------
    RecordingData
        `to_frame` and `to_frames` convert it to DataFrames.

    Raises
    ------
    InputError
        If the source cannot be read, or its values are implausible in their unit.
    """
    if events is not None and (event_channel or marker_names):
        raise InputError("`events` replaces the markers; omit `event_channel` and `marker_names`")
    if isinstance(source, list | tuple):
        source = FILE_SEPARATOR.join(map(os.fspath, source))
    with open_table(source) as path:
        recording = loader.read_recording(
            path,
            rate_hz=rate_hz,
            unit=unit,
            channel=channel,
            trial=trial,
            config=Path(config) if config else None,
            kinds=kinds,
            event_channel=event_channel,
            event_threshold=event_threshold,
            event_edge=event_edge,
            marker_names=marker_names,
        )
    return RecordingData(**vars(replace_markers(recording, events)))


def replace_markers(recording: Recording, events: "TableLike | None") -> Recording:
    """Return `recording` with the markers of the table `events`, unless that is None."""
    if events is None:
        return recording
    from eccrine.devices.formats.events import read_recording_events

    with open_table(events) as path:
        return replace(recording, markers=read_recording_events(path, recording))


def load_models(models: "ModelLike | Sequence[ModelLike] | None") -> list["AnyModel"]:
    """Load each path or shipped name, and keep each loaded model. The default is `stress`."""
    from eccrine.models.artifact import load_model

    entries: Any = models if isinstance(models, list | tuple) or not models else [models]
    loaded = [
        load_model(entry) if isinstance(entry, str | os.PathLike) else entry
        for entry in entries or [DEFAULT_MODEL]
    ]
    name, count = Counter(model.header.name for model in loaded).most_common(1)[0]
    if count > 1:
        raise InputError(f"two models are named {name!r}; train one with another name")
    return loaded


@contextmanager
def open_table(table: TableLike) -> Iterator[Path]:
    """Yield the path of `table`. A DataFrame becomes a temporary CSV, so one parser reads both."""
    if isinstance(table, str | os.PathLike):
        yield Path(table)
        return
    import pandas as pd

    if not isinstance(table, pd.DataFrame):
        raise InputError(f"expected a path or a DataFrame, not {type(table).__name__}")
    # An unnamed index of floats, dates or durations holds times, and one of integers row numbers.
    if table.index.name is None and table.index.dtype.kind in "fmM" and "time" not in table:
        table = table.rename_axis("time")
    if table.index.name is not None and table.index.name not in table:
        table = table.reset_index()
    table = table.apply(lambda x: x.dt.total_seconds() if x.dtype.kind == "m" else x)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "DataFrame")
        table.to_csv(path, index=False)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the DataFrame")) from None
