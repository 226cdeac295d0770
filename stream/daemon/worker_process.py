"""The daemon's side of one worker process."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from eccrine.stream.daemon.session_runner import SessionOptions
from eccrine.stream.daemon.worker_main import WorkerCommand, WorkerReply

_SCRIPT = "from eccrine.stream.daemon.worker_main import run_worker; run_worker()"


class WorkerProcess:
    """Never blocks its caller. `on_reply` is called in a thread of this object.

    The constructor raises OSError if the system cannot start a process.
    """

    def __init__(self, options: SessionOptions, on_reply: Callable[[WorkerReply], None]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self.pid = self._process.pid
        self._options, self._on_reply = options, on_reply
        self._commands: queue.SimpleQueue[WorkerCommand | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read_replies, name="worker-in", daemon=True)
        self._writer = threading.Thread(target=self._write_commands, name="worker-out", daemon=True)
        self._reader.start()
        self._writer.start()

    @property
    def has_ended(self) -> bool:
        """Whether every reply has been received, and no more will come."""
        return not self._reader.is_alive()

    def send_command(self, command: WorkerCommand | None) -> None:
        """Queue `command`. None makes the process exit after the earlier ones."""
        self._commands.put(command)

    def close(self, timeout_s: float = 0.0) -> int:
        """Kill the process unless it ends within `timeout_s`, and return its exit status."""
        self._commands.put(None)
        self._reader.join(timeout_s)
        self._process.kill()
        self._reader.join()
        self._writer.join()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass
        return self._process.wait()

    def _write_commands(self) -> None:
        pipe = self._process.stdin
        assert pipe
        batch: list[SessionOptions | WorkerCommand | None] = [self._options]
        with suppress(OSError):
            while True:
                pipe.write(pickle.dumps(batch))
                pipe.flush()
                if batch[-1] is None:
                    return
                batch = [self._commands.get()]
                while batch[-1] is not None and not self._commands.empty():
                    batch.append(self._commands.get())

    def _read_replies(self) -> None:
        assert self._process.stdout
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                for reply in pickle.load(self._process.stdout):
                    self._on_reply(reply)
