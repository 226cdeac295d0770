"""One participant's preprocessed `.mat` file from AMIGOS, which has a trial for each video."""

from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from eccrine.core.arrays import FloatArray
from eccrine.core.errors import InputError
from eccrine.devices.formats.base import ChannelSamples, FileChannel, FileContents, ReadOptions

RATE_HZ = 128.0
_ELECTRODES = "AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4"
# The files state no units. The loader checks these against the values.
_COLUMNS = {
    **dict.fromkeys(_ELECTRODES.split(), "uV"),
    "ECG right": "mV",
    "ECG left": "mV",
    "GSR": "Ohm",
}
_VARIABLES = ("VideoIDs", "joined_data", "labels_ext_annotation")


class Trial(NamedTuple):
    """One video's samples and external annotations. Either array may have no rows."""

    samples: FloatArray  # shape (sample_count, 17), at `RATE_HZ`
    annotations: FloatArray  # shape (segment_count, 3): number, valence and arousal


def read_contents(path: Path, options: ReadOptions) -> FileContents:
    """Read the trial whose video ID is `options.trial`."""
    trial = options.trial
    trials = read_trials(path)
    video = (trial or "").upper()
    if video not in trials:
        error_message = "holds several trials" if trial is None else f"has no trial {trial!r}"
        raise InputError(f"{path} {error_message}; give one of {', '.join(trials)} as `trial`")
    columns = trials[video].samples.T
    return FileContents(
        [
            FileChannel(label, unit, partial(ChannelSamples, values, RATE_HZ))
            for (label, unit), values in zip(_COLUMNS.items(), columns, strict=True)
        ]
    )


def read_trials(path: Path) -> dict[str, Trial]:
    """Return the trials by video ID."""
    status = path.stat()
    return _load_trials(path.resolve(), (status.st_mtime_ns, status.st_size))


# A file cannot be read in part, and its 20 trials are requested in sequence.
@lru_cache(maxsize=1)
def _load_trials(path: Path, version: tuple[int, int]) -> dict[str, Trial]:
    try:
        # Published loaders turn this check off, as some of the corpus's files fail it.
        content = loadmat(path, variable_names=_VARIABLES, verify_compressed_data_integrity=False)
        if missing := [name for name in _VARIABLES if name not in content]:
            raise ValueError(f"it has no {missing[0]}")
        return {
            str(video.item()).upper(): Trial(
                _to_matrix(samples, len(_COLUMNS)), _to_matrix(annotations, 3)
            )
            for video, samples, annotations in zip(
                *(content[name].ravel() for name in _VARIABLES), strict=True
            )
            if video.size
        }
    except Exception as error:  # SciPy raises many exception types for a damaged file
        raise InputError(f"{path} is not one of AMIGOS's preprocessed files: {error}") from error


def _to_matrix(cell: FloatArray, column_count: int) -> FloatArray:
    if cell.size and cell.shape[1:] != (column_count,):
        raise ValueError(f"a cell has the shape {cell.shape}, not {column_count} columns")
    return np.asarray(cell, np.float64).reshape(-1, column_count)
