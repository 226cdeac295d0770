"""Decompress zip and gzip files, with a limit on the decompressed size."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from eccrine.core.errors import InputError

# Samples as text compress by a factor of about 5, and a constant signal by several hundred.
MIN_LIMIT_BYTES = 16_000_000
MAX_RATIO = 50


def decompress_gzip(path: Path) -> bytes:
    """Return the content of a gzip file, or raise InputError if it exceeds the size limit."""
    with _translate_errors(path), gzip.open(path) as file:
        return _read_with_limit(path, file)


def list_members(path: Path) -> list[PurePosixPath]:
    """Return the paths in a zip file."""
    with _translate_errors(path), zipfile.ZipFile(path) as archive:
        return [PurePosixPath(name) for name in archive.namelist()]


def extract_member(path: Path, member: PurePosixPath) -> bytes:
    """Return one member of a zip file, or raise InputError if it exceeds the size limit."""
    with _translate_errors(path), zipfile.ZipFile(path) as archive:
        entry = next(
            candidate
            for candidate in archive.infolist()
            if PurePosixPath(candidate.filename) == member
        )
        # With other methods, zipfile decompresses more bytes than `read` requests.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("its compression method is not deflate")
        with archive.open(entry) as file:
            return _read_with_limit(path, file)


def check_unpacked_size(path: Path) -> None:
    """Raise InputError if the members of a zip file together exceed the size limit."""
    with _translate_errors(path), zipfile.ZipFile(path) as archive:
        _check_size(path, sum(entry.file_size for entry in archive.infolist()))


def _compute_size_limit(path: Path) -> int:
    return max(MIN_LIMIT_BYTES, MAX_RATIO * path.stat().st_size)


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > (limit := _compute_size_limit(path)):
        raise ValueError(f"it holds over {limit / 1e6:.0f} MB, the limit for a file of its size")


def _read_with_limit(path: Path, file: IO[bytes] | gzip.GzipFile) -> bytes:
    content = file.read(_compute_size_limit(path) + 1)
    _check_size(path, len(content))
    return content


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}; unpack it yourself") from error
