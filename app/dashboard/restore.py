"""Rebuild a daemon's history from its recordings.

Decoding hours of records holds the GIL, so it runs in a child process: this module, as a script.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from eccrine.core.errors import InputError
from eccrine.dashboard.history import DaemonHistory
from eccrine.devices.formats import find_session_files
from eccrine.stream.messages import Message, Status, decode_message

MAX_AGE_S = 12 * 3600  # since a recording was last written

_NICENESS = 10


class RestoreJob(msgspec.Struct):
    """The recordings to read, and what identifies the daemon that is running."""

    paths: list[str]
    control: str | None
    run_start_s: float  # Unix time
    max_bytes: int


async def restore_history(status: Status, max_bytes: int) -> DaemonHistory | None:
    """Return the history in the recent recordings of a daemon on this machine, if it has any.

    Raises `InputError` if they cannot be read.
    """
    try:
        paths = await asyncio.to_thread(_find_recent_recordings, status.recording_directory)
    except OSError as error:
        raise InputError(f"cannot read {status.recording_directory}: {error.strerror}") from error
    if not paths:
        return None
    job = RestoreJob(paths, status.control, time.time() - status.elapsed_s, max_bytes)
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            result = await asyncio.to_thread(_run_child_job, process, job)
        finally:
            process.kill()
    if isinstance(result, str):
        raise InputError(result)
    return result


def read_history(job: RestoreJob) -> DaemonHistory:
    """Return the history in `job.paths`, which are in order of time."""
    history = DaemonHistory(job.max_bytes)
    for path in map(Path, job.paths):
        is_concurrent = path.stat().st_mtime > job.run_start_s
        # A file that is not a recording, or is in a newer format, must not hide the others.
        with suppress(InputError):
            for message, unix_s in _iter_messages(path):
                if isinstance(message, Status) and is_concurrent and message.control != job.control:
                    break  # another daemon records in the same directory
                history.add_message(message, unix_s)
    history.enforce_limits()
    return history


def _find_recent_recordings(directory: str | None) -> list[str]:
    paths = find_session_files(Path(directory)) if directory else []
    return [str(path) for path in paths if time.time() - path.stat().st_mtime < MAX_AGE_S]


def _run_child_job(process: "subprocess.Popen[bytes]", job: RestoreJob) -> DaemonHistory | str:
    assert process.stdin and process.stdout
    try:
        with process.stdin:
            process.stdin.write(msgspec.json.encode(job))
        result: DaemonHistory | str = pickle.load(process.stdout)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        return "the process that reads the recordings has ended"
    return result


def _iter_messages(path: Path) -> Iterator[tuple[Message, float]]:
    """Yield each message with the Unix time of its `t`. The first one is a status."""
    from eccrine.devices.formats.session_blocks import Damage, read_container

    offset_s = None
    early_messages: list[Message] | None = []  # a recording can start between two heartbeats
    for record in read_container(path):
        if isinstance(record, Damage):
            continue
        name, fields = record
        if name == "Started":
            offset_s = fields["unix_s"] - fields["lsl_s"]
        elif name == "Published" and offset_s is not None:
            try:
                message = decode_message(fields["json"])
            except msgspec.DecodeError:
                continue
            if early_messages is None:
                yield message, message.t + offset_s
            elif isinstance(message, Status):
                yield from ((item, item.t + offset_s) for item in [message, *early_messages])
                early_messages = None
            else:
                early_messages.append(message)


def _run_job() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)  # the daemon has priority
    result: DaemonHistory | str
    try:
        result = read_history(msgspec.json.decode(sys.stdin.buffer.read(), type=RestoreJob))
    except OSError as error:
        result = f"cannot read {error.filename}: {error.strerror}"
    pickle.dump(result, sys.stdout.buffer)
    sys.stdout.flush()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _run_job()
