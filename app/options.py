"""Options that several commands share."""

import logging
from argparse import Namespace
from typing import Any

import msgspec
from numba.core import event

from eccrine.analysis.inputs import load_models as load_models
from eccrine.devices.roster import Roster, load_roster

log = logging.getLogger(__name__)


def load_settings(args: Namespace) -> Roster:
    """Load the roster of `--config`, with `--scr-threshold` applied."""
    config = load_roster(args.config)
    threshold = args.scr_threshold or config.scr_threshold_us
    return msgspec.structs.replace(config, scr_threshold_us=threshold)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    has_logged = False

    def on_start(self, _: Any) -> None:
        if not self.has_logged:
            log.info("compiling, which can take a minute on the first run only")
        self.has_logged = True

    def on_end(self, _: Any) -> None:
        pass


def register_compile_notice() -> None:
    """Log one line if Numba starts to compile."""
    event.register("numba:compile", _CompileNotice())
