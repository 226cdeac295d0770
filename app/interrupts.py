"""Make Ctrl-C and SIGTERM end the process promptly, in any state."""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHUTDOWN_TIMEOUT_S = 1.6
_SAVE_TIMEOUT_S = 60.0
_POLL_INTERVAL_S = 0.1
EXIT_INTERRUPTED = 130

stop = threading.Event()
# The forced exit waits while any of these returns True, for at most `_SAVE_TIMEOUT_S`.
unsaved_data_checks: list[Callable[[], bool]] = []


def install_handlers(*, watches_stop: bool) -> None:
    """On either signal set `stop`, or raise KeyboardInterrupt if the command does not watch it.

    Call this before any library starts a thread.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform == "win32":
        if watches_stop:
            signal.signal(signal.SIGINT, lambda *_: stop.set())
        return
    # OSQP installs its own SIGINT handler during each solve, and can discard the signal. A
    # blocked signal reaches no handler: it stays pending until `sigwait` accepts it.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)

    def wait_for_signal() -> None:
        signal.sigwait(_SIGNALS)
        stop.set()
        if not watches_stop:
            _thread.interrupt_main()
        # A compilation or a stalled connection cannot be interrupted.
        time.sleep(_SHUTDOWN_TIMEOUT_S)
        deadline_s = time.monotonic() + _SAVE_TIMEOUT_S
        while any(check() for check in unsaved_data_checks) and time.monotonic() < deadline_s:
            time.sleep(_POLL_INTERVAL_S)
        os._exit(0 if watches_stop else EXIT_INTERRUPTED)

    threading.Thread(target=wait_for_signal, name="signals", daemon=True).start()
