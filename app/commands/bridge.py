"""`eccrine bridge`"""

import threading
from argparse import Namespace

from eccrine import interrupts
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label


def run_command(args: Namespace) -> None:
    if args.duration:
        timer = threading.Timer(min(args.duration, threading.TIMEOUT_MAX), interrupts.stop.set)
        timer.daemon = True
        timer.start()
    if normalize_label(args.device) in ("polar", "polar h10"):
        if not args.address:
            # The nearest strap could be anyone's.
            raise InputError("polar-h10 needs --address, with the ID that is printed on the strap")
        if args.param or args.electrodes or args.ecg is not None or args.eda_unit:
            raise InputError("--param, --electrodes, --ecg and --eda-unit are for BrainFlow only")
        from eccrine.devices.bridges import polar

        polar.run_bridge(args.address, args.wearer, interrupts.stop)
    else:
        from eccrine.devices.bridges import brainflow_board

        params = dict(args.param) | ({"mac_address": args.address} if args.address else {})
        config = brainflow_board.ChannelConfig(args.electrodes, args.ecg, args.eda_unit)
        brainflow_board.run_bridge(args.device, params, config, args.wearer, interrupts.stop)
