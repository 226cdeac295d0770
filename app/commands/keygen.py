"""`eccrine keygen`"""

import sys
from argparse import Namespace

from eccrine.stream.transport.auth import generate_key_files


def run_command(args: Namespace) -> None:
    """Write a CURVE key pair."""
    public_path, secret_path = generate_key_files(args.name)
    print(f"Wrote the public key {public_path} and the secret key {secret_path}.")
    if sys.platform == "win32":
        print(f"{secret_path} inherits its directory's permissions; keep it in your user profile.")
