"""Merge files that were recorded simultaneously into one recording."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.core.signals import EventMarker, infer_kind
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents

_MIN_UNIX_TIME_S = 1e8
_MAX_OFFSET_S = 1500.0  # of absolute times; a larger one may be a difference of time zones


def merge_contents(contents_by_path: Mapping[Path, FileContents]) -> FileContents:
    """Put every file's channels and markers on the timeline of the first file.

    Files are aligned by their own clocks. If only one of two has absolute times, they are taken to
    start together.
    """
    (first_path, first), *others = contents_by_path.items()
    if not others:
        return first
    first_channels = [channel._replace(load=cache(channel.load)) for channel in first.channels]

    def compute_offset_s(contents: FileContents) -> float:
        origin_s, first_origin_s = contents.get_origin_s(), first.get_origin_s()
        is_same_clock = (origin_s > _MIN_UNIX_TIME_S) == (first_origin_s > _MIN_UNIX_TIME_S)
        return origin_s - first_origin_s if is_same_clock else 0.0

    def load_shifted(path: Path, channel: FileChannel) -> ChannelSamples:
        samples, offset_s = channel.load(), compute_offset_s(contents_by_path[path])
        if not offset_s or not len(samples.values):
            return samples
        times_s = samples.get_times_s() + offset_s
        reference = next((c for c in first_channels if c.kind or infer_kind(c.label)), None)
        end_s = reference.load().get_times_s().max(initial=0) if reference else times_s[0]
        is_other_zone = abs(offset_s) > _MAX_OFFSET_S and first.get_origin_s() > _MIN_UNIX_TIME_S
        if is_other_zone or times_s[-1] < 0 or times_s[0] > end_s:
            raise InputError(
                f"{path} starts {offset_s:+.0f} s from {first_path}; "
                "check that they are from one session and that their clocks have one time zone"
            )
        return samples._replace(times_s=times_s)

    def load_markers() -> list[EventMarker]:
        # Files of one export repeat its markers.
        markers = {(round(marker.time_s, 6), marker.label) for marker in first.load_markers()}
        for _, contents in others:
            markers.update(
                (round(marker.time_s + compute_offset_s(contents), 6), marker.label)
                for marker in contents.load_markers()
            )
        return [EventMarker(*marker) for marker in sorted(markers)]

    shifted_channels = [
        channel._replace(load=partial(load_shifted, path, channel))
        for path, contents in others
        for channel in contents.channels
    ]
    return first._replace(channels=first_channels + shifted_channels, load_markers=load_markers)
