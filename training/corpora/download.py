"""Download an open corpus from its publisher, with pooch."""

import io
import logging
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

from eccrine.core.errors import InputError

MAX_FILE_BYTES = 32_000_000  # the largest required file has 4 MB
READ_TIMEOUT_S = 30.0
MAX_FILE_S = 600.0


@dataclass(frozen=True)
class DownloadSource:
    """The files below `url`. Local paths come only from `names`, never from the server."""

    url: str
    names: tuple[str, ...]
    checksums_name: str | None = "SHA256SUMS.txt"


def download_corpus(source: DownloadSource, directory: Path) -> int:
    """Download the files that `directory` lacks, and return their count. Nothing is replaced."""
    import pooch  # slow to import, and needed only here

    pooch.get_logger().setLevel(logging.WARNING)
    checksums = _fetch_checksums(source)
    download_count = 0
    for name in tqdm(source.names, "Downloading", unit="file", disable=None, leave=False):
        path, url, checksum = directory / name, source.url + name, checksums.get(name)
        if path.is_file():
            if checksum in (None, pooch.file_hash(path)):
                continue
            raise InputError(
                f"{path} differs from the publisher's file and is not overwritten; "
                "move or delete it, and run this again"
            )
        try:
            pooch.retrieve(url, checksum, path.name, path.parent, downloader=_download_file)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{url} does not match the publisher's SHA-256 sum") from error
        download_count += 1
    return download_count


def _fetch_checksums(source: DownloadSource) -> dict[str, str]:
    if source.checksums_name is None:
        return {}
    url, content = source.url + source.checksums_name, io.BytesIO()
    _fetch_url(url, content)
    text = content.getvalue().decode("latin-1")
    lines = re.findall(r"(?im)^([0-9a-f]{64}) [ *]?(?:\./)?(.+?)\r?$", text)
    checksums = {name: digest.lower() for digest, name in lines}
    if missing := [name for name in source.names if name not in checksums]:
        raise InputError(f"{url} has no sum for {missing[0]}; download the corpus manually")
    return checksums


def _download_file(url: str, temporary_path: str, _pooch: object) -> None:
    with Path(temporary_path).open("wb") as file:
        _fetch_url(url, file)


def _fetch_url(url: str, file: IO[bytes]) -> None:
    import pooch

    downloader = pooch.HTTPDownloader(timeout=READ_TIMEOUT_S, hooks={"response": _reject_html})
    try:
        downloader(url, _LimitedWriter(file), None)
        if not file.tell():
            raise OSError("the response is empty")
    except OSError as error:  # the base of the exceptions of requests
        raise InputError(f"cannot fetch {url}: {error}; run again to resume") from error


def _reject_html(response: Any, **_: object) -> None:
    """Without a checksum, a login page would be stored as data and never downloaded again."""
    content_type = response.headers.get("Content-Type", "")
    if response.status_code == 200 and content_type.startswith("text/html"):
        response.close()
        raise OSError("the response is a web page")


class _LimitedWriter:
    """Enforces `MAX_FILE_BYTES` and `MAX_FILE_S`. pooch has no such limits."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.flush = file, file.flush
        self._deadline_s = time.monotonic() + MAX_FILE_S

    def write(self, chunk: bytes) -> None:
        if self._file.tell() + len(chunk) > MAX_FILE_BYTES:
            raise OSError(f"it is over {MAX_FILE_BYTES / 1e6:g} MB")
        if time.monotonic() > self._deadline_s:
            raise OSError(f"it takes over {MAX_FILE_S:g} s")
        self._file.write(chunk)
