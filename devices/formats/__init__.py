"""The table of file formats.

Each format is a module with `read_contents(path: Path, options: ReadOptions)`, which returns
`FileContents`, or None if the content is of another format. Modules are imported on first use,
because their libraries are slow to import.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from eccrine.core.errors import InputError
from eccrine.devices.formats.base import FileContents, ReadOptions
from eccrine.devices.formats.simultaneous import merge_contents

FILE_SEPARATOR = "|"  # between simultaneous files; no Windows file name contains it
SESSION_SUFFIX = ".eccrine.avro"
XDF_SUFFIXES = (".xdf", ".xdfz", ".xdf.gz")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers")


class _FileFormat(NamedTuple):
    module_name: str
    accepts_path: Callable[[Path], object]
    has_trials: bool = False


def find_session_files(path: Path) -> list[Path]:
    """Return the recordings of `run --record` that `path` is or contains, oldest first."""
    if path.is_dir():
        # A daemon that is killed as it starts leaves an empty file.
        return sorted(file for file in path.glob(f"[!.]*{SESSION_SUFFIX}") if file.stat().st_size)
    return [path] if path.name.lower().endswith(SESSION_SUFFIX) and path.is_file() else []


def _match_suffixes(*suffixes: str) -> Callable[[Path], bool]:
    return lambda path: path.name.lower().endswith(suffixes) and path.is_file()


# The first format that accepts the path and returns contents is used.
_FORMATS = (
    _FileFormat("session_recording", find_session_files, has_trials=True),
    _FileFormat("amigos", _match_suffixes(".mat"), has_trials=True),
    _FileFormat("xdf", _match_suffixes(*XDF_SUFFIXES), has_trials=True),
    _FileFormat("workbook", _match_suffixes(*WORKBOOK_SUFFIXES), has_trials=True),
    _FileFormat("brainvision", _match_suffixes(".vhdr", ".vmrk", ".eeg", ".dat")),
    _FileFormat("physionet", _match_suffixes(".hea", ".dat")),
    _FileFormat("biopac", _match_suffixes(".acq")),
    _FileFormat("edf", _match_suffixes(".edf", ".bdf")),
    _FileFormat("wesad", _match_suffixes(".pkl")),
    _FileFormat("bids", _match_suffixes("_physio.tsv", "_physio.tsv.gz")),
    _FileFormat("empatica", lambda path: path.is_dir() or path.suffix.lower() == ".zip"),
    _FileFormat("embraceplus", lambda path: path.is_dir() or path.suffix.lower() == ".avro"),
    # Text formats, which are recognized by their first lines.
    _FileFormat("emotibit_parsed", Path.exists),
    _FileFormat("polar_logger", Path.exists),
    _FileFormat("opensignals", Path.is_file),
    _FileFormat("emotibit", Path.is_file),
    _FileFormat("acqknowledge_text", Path.is_file),
    _FileFormat("imotions", Path.is_file),
    _FileFormat("generic_csv", Path.is_file),
    _FileFormat("empatica", Path.is_file),
    _FileFormat("interval_list", Path.is_file),
)


def split_paths(paths: Path | Sequence[Path]) -> list[Path]:
    """Return the simultaneous files of a sequence, or of one path that joins them with `|`."""
    if not isinstance(paths, Path):
        return [*paths]
    return [paths] if paths.exists() else [*map(Path, str(paths).split(FILE_SEPARATOR))]


def read_contents(paths: Path | Sequence[Path], options: ReadOptions) -> FileContents:
    """Read a file or directory, or several that were recorded simultaneously."""
    # `rate_hz` and `trial` describe the first file.
    other_options = options._replace(rate_hz=None, trial=None)
    return merge_contents(
        {
            path: _read_path(path, other_options if k else options)
            for k, path in enumerate(split_paths(paths))
        }
    )


def _read_path(path: Path, options: ReadOptions) -> FileContents:
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    for file_format in _FORMATS:
        if not file_format.accepts_path(path):
            continue
        if options.trial is not None and not file_format.has_trials:
            raise InputError(f"{path} holds one recording, so it has no trial {options.trial!r}")
        module = import_module(f"{__name__}.{file_format.module_name}")
        contents: FileContents | None = module.read_contents(path, options)
        if contents is not None:
            return contents
    if path.is_dir():
        raise InputError(
            f"{path} is a directory with no E4, EmbracePlus, EmotiBit or Polar export; give a file"
        )
    raise InputError(
        f"{path} is not a CSV with a header such as time,eda, nor another supported format"
    )
