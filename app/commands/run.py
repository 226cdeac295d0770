"""`eccrine run`"""

import gc
import logging
import sys
from argparse import Namespace

from eccrine import interrupts
from eccrine.core.errors import InputError
from eccrine.options import load_models, load_settings, register_compile_notice
from eccrine.stream.daemon.main import Daemon, DaemonOptions
from eccrine.stream.transport.auth import CurveAuthenticator

_GIL_SWITCH_INTERVAL_S = 0.001  # the longest that a φ thread may hold the GIL while a state waits

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    """Run the daemon until it is interrupted."""
    if args.websocket_origin and args.websocket is None:
        raise InputError("--websocket-origin needs --websocket PORT")
    if args.key and args.websocket is not None:
        log.warning("--key does not protect --websocket, which any local program can read")
    register_compile_notice()
    options = DaemonOptions(
        phi=args.phi,
        record=args.record is not None,
        recording_directory=args.record or args.record_dir,
        state_directory=args.state,
        control=args.control,
        lsl_out=args.lsl_out,
        osc=args.osc,
        websocket_port=args.websocket,
        websocket_origins=args.websocket_origin,
        authenticator=CurveAuthenticator.from_files(args.key, args.allow),
        shard=args.share,
        metrics_port=args.metrics,
        worker_count=args.workers,
    )
    daemon = Daemon(load_models(args.model), args.bind, load_settings(args), options)
    # A full collection of the start-up's objects would pause every thread for tens of ms.
    gc.freeze()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    log.info("publishing on %s; looking for streams on LSL", daemon.endpoint)
    interrupts.unsaved_data_checks.append(daemon.has_unsaved_data)
    daemon.run(interrupts.stop)
