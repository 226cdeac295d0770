"""`eccrine schema`"""

import json
from argparse import Namespace

from eccrine.stream.messages import json_schema


def run_command(args: Namespace) -> None:
    print(json.dumps(json_schema(), indent=2))
