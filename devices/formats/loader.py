"""Read a recording's signals from a file of any supported format."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.core.signals import (
    DEFAULT_KIND,
    SIGNAL_SPECS,
    Recording,
    Signal,
    SignalKind,
)
from eccrine.devices import formats
from eccrine.devices.formats.marker_options import Edge, rename_markers
from eccrine.devices.formats.recording_file import RecordingFile
from eccrine.devices.roster import Roster

_VENDOR_NAMES = ("eda", "v6", "raw_data")  # an E4's file, and EmbracePlus's directories
_E4_FILE_NAMES = ("BVP.csv", "ACC.csv", "TEMP.csv", "IBI.csv", "HR.csv")


def read_signals(
    path: Path | Sequence[Path],
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    channel: str | None = None,
    trial: str | None = None,
    config: Roster | Path | None = None,
) -> list[Signal]:
    """Return each channel of a known kind, in the file's order, with values (sample_count,).

    A channel is in its kind's standard unit if its own unit is known and plausible. The parameters
    are those of `read_recording`.
    """
    return RecordingFile(path, rate_hz, unit, channel, trial, config).read_channels()


def read_recording(
    path: Path | Sequence[Path],
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    channel: str | None = None,
    trial: str | None = None,
    config: Roster | Path | None = None,
    kinds: Collection[SignalKind] | None = None,
    event_channel: str | None = None,
    event_threshold: float | None = None,
    event_edge: Edge | None = None,
    marker_names: Sequence[str] | str | None = None,
    include_early_samples: bool = False,
) -> Recording:
    """Return one signal of each kind in the file, in its standard unit, and the markers.

    Parameters
    ----------
    path
        A file or directory, or several that were recorded simultaneously.
    rate_hz
        The first signal's sampling rate, which overrides the file's timestamps.
    unit
        Units such as "kOhm;ecg=uV". Each may have a gain: "5 uS" is 5 µS for a value of 1.
    channel
        Labels or positions from 1, such as "hand GSR;ecg=2". "KIND=none" leaves a kind out.
    trial
        The trial or wearer to read, in a file that holds several.
    config
        A roster, whose rules match the streams of an XDF file, or the name of any other file.
    kinds
        The kinds to load. The default is all of them.
    event_channel, event_threshold, event_edge
        Replace the file's markers with the crossings of a channel, which is a label or a position
        from 1. See `find_threshold_events`.
    marker_names
        A new label for each marker, in order, or one text of labels joined by commas or
        semicolons. The label "-" removes its marker.
    include_early_samples
        Whether to keep a secondary signal's samples from before the first primary sample. They
        have negative times, so they would move the pipeline's time zero.
    """
    file = RecordingFile(path, rate_hz, unit, channel, trial, config)
    file.kinds = [kind for kind in file.kinds if kinds is None or kind in kinds]
    signals = file.read_each_kind(file.read_signal)
    if file.has_primary_kind and not include_early_samples:
        signals = _remove_early_samples(signals)
    if event_channel is not None:
        markers = file.find_channel_events(event_channel, event_threshold, event_edge)
    elif event_threshold is not None or event_edge is not None:
        raise InputError("`event_threshold` and `event_edge` need `event_channel`")
    else:
        markers = file.read_markers()
    if marker_names:
        markers = file.prefix_errors(lambda: rename_markers(markers, marker_names))
    recording = Recording(signals, tuple(markers), file.start_time_s)
    # The daemon records a late joiner's current stage at a negative time.
    if signals and markers and not formats.find_session_files(file.path):
        from eccrine.devices.formats.events import warn_of_markers_outside  # imports pandas

        warn_of_markers_outside(file.path, recording.markers, recording.duration_s)
    return recording


def read_eda(
    path: Path, *, rate_hz: float | None = None, unit: str | None = None, channel: str | None = None
) -> Signal:
    """Return the file's one EDA signal, in µS, without loading its other channels."""
    file = RecordingFile(path, rate_hz, unit, channel, None, None)
    if DEFAULT_KIND not in file.kinds:
        raise InputError(f"{path} has no EDA; if a channel holds it, name that with `channel`")
    file.kinds = [DEFAULT_KIND]
    return file.read_each_kind(file.read_signal)[DEFAULT_KIND]


def infer_wearer_name(path: Path) -> str:
    """Return the name of the file or directory, or its parent's if the vendor fixes that name."""
    path = Path(os.path.normpath(formats.split_paths(path)[0].absolute()))
    path = path.parent if path.name in _E4_FILE_NAMES else path
    names = [path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem]
    names += [parent.name for parent in path.parents]
    return next(name for name in names if name.lower() not in _VENDOR_NAMES) or names[0]


def _remove_early_samples(signals: dict[SignalKind, Signal]) -> dict[SignalKind, Signal]:
    cropped = {}
    for kind, signal in signals.items():
        if SIGNAL_SPECS[kind].is_primary or signal.times_s[0] >= 0:
            cropped[kind] = signal
        elif (mask := signal.times_s >= 0).any():
            cropped[kind] = replace(
                signal, values=signal.values[mask], times_s=signal.times_s[mask]
            )
    return cropped
