"""Replace a file atomically."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block ends without an error."""
    # On Windows, a directory from `tempfile` has an owner-only access list, which a file keeps
    # when it is moved out. This one inherits the permissions of the output's directory.
    temporary_directory = path.parent / f".draft-{os.urandom(8).hex()}"
    temporary_directory.mkdir()
    try:
        temporary_path = temporary_directory / path.name
        yield temporary_path
        temporary_path.replace(path)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
