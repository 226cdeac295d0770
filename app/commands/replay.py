"""`eccrine replay`"""

import logging
from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from eccrine import interrupts
from eccrine.core.errors import InputError
from eccrine.core.signals import Recording
from eccrine.devices.formats import find_session_files
from eccrine.devices.formats.loader import infer_wearer_name, read_recording
from eccrine.devices.formats.segments import list_segments, select_segments
from eccrine.devices.lsl.replay import replay_recording
from eccrine.output.text import escape_unprintable
from eccrine.paths import get_reader_options

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    recordings = _read_recordings(args)
    if args.wearer:
        if len(recordings) > 1:
            raise InputError(f"{args.file} holds several wearers; for --wearer, choose a --trial")
        recordings = {args.wearer: recordings.popitem()[1]}
    for wearer in recordings:
        log.info("%r starts when a consumer, such as eccrine run, connects", wearer)
    with ThreadPoolExecutor(len(recordings)) as threads:
        list(
            threads.map(
                lambda wearer: _replay_recordings(wearer, recordings[wearer], args.speed),
                recordings,
            )
        )


def _read_recordings(args: Namespace) -> dict[str, list[Recording]]:
    recordings = defaultdict(list)
    segments = list_segments(args.file) if find_session_files(args.file) else []
    for path, trial, wearer in select_segments(segments, args.trial):
        recordings[wearer].append(read_recording(path, **get_reader_options(args, trial)))
    return recordings or {
        infer_wearer_name(args.file): [read_recording(args.file, **get_reader_options(args))]
    }


def _replay_recordings(wearer: str, recordings: list[Recording], speed: float) -> None:
    for recording in recordings:
        with tqdm(
            None, escape_unprintable(wearer), int(recording.duration_s), unit="s", disable=None
        ) as bar:
            replay_recording(
                recording,
                wearer,
                speed=speed,
                stop=interrupts.stop,
                progress=lambda played_s: bar.update(int(played_s) - bar.n),
            )
