"""`eccrine dashboard`"""

import logging
from argparse import Namespace

from eccrine import interrupts
from eccrine.dashboard.server import Dashboard
from eccrine.stream.messages import DEFAULT_ENDPOINT

log = logging.getLogger(__name__)


def run_command(args: Namespace) -> None:
    dashboard = Dashboard(args.connect or [DEFAULT_ENDPOINT], args.port, args.key, args.server_key)
    log.info("the dashboard is at %s", dashboard.url)
    dashboard.run(interrupts.stop)
