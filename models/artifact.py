"""A trained model as one self-describing file: a NumPy archive of arrays and a JSON header."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from eccrine.core.errors import InputError
from eccrine.core.files import write_atomically
from eccrine.models.aivae import VaeHeader, VaeModel
from eccrine.models.artifact_arrays import ArtifactArrays, as_array
from eccrine.models.base import Model
from eccrine.models.calibration.classifiers import validate_calibration
from eccrine.models.phgp.model import GpHeader, GpModel

FORMAT_VERSION = 3
MAX_BYTES = 256 * 2**20  # unpacked
SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"

AnyModel = GpModel | VaeModel


class ArtifactError(InputError):
    """A model that cannot be loaded. The message names the cause."""


def export_header(model: Model) -> dict[str, Any]:
    """Return the JSON header as it is stored."""
    summary = {"format_version": FORMAT_VERSION, "signals": model.header.feature_config.signals}
    return summary | dict(msgspec.to_builtins(model.header))


def serialize_model(model: Model) -> bytes:
    """Return the content of the model's artifact file."""
    file = io.BytesIO()
    np.savez(
        file, header=as_array(msgspec.json.encode(export_header(model))), **model.export_arrays()
    )
    return file.getvalue()


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to an artifact file, atomically.

    Parameters
    ----------
    model : GpModel or VaeModel
        The result of `train_model` or `load_model`.
    path : path
        The file to create or replace, by convention with the suffix ``.npz``.
    """
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(serialize_model(model))


def locate_model(model: str | os.PathLike[str]) -> Path | None:
    """Return the file that a path, or else the name of a shipped model, refers to."""
    shipped = {path.stem: path for path in SHIPPED_DIRECTORY.glob("*.npz")}
    return Path(model) if Path(model).is_file() else shipped.get(os.fspath(model))


def load_model(model: str | os.PathLike[str]) -> AnyModel:
    """Load a model artifact. No code in the file is ever run.

    Parameters
    ----------
    model : path or str
        An artifact file, or the name of a shipped model: "stress" or "workload".

    Returns
    -------
    GpModel or VaeModel
        The model. Its ``header`` has the name, the feature configuration and the model card.

    Raises
    ------
    ArtifactError
        If the file is absent, damaged, too large or of a newer format.
    """
    path = locate_model(model)
    if path is None:
        shipped = ", ".join(sorted(path.stem for path in SHIPPED_DIRECTORY.glob("*.npz")))
        raise ArtifactError(f"{model} is neither a file nor a shipped model ({shipped})")
    with path.open("rb") as file:
        return _read_or_raise(file, str(path))


def deserialize_model(content: bytes, source: str) -> AnyModel:
    """Load a model from the content of its file. `source` names it in errors."""
    return _read_or_raise(io.BytesIO(content), source)


def _read_or_raise(file: BinaryIO, source: str) -> AnyModel:
    try:
        return _read_archive(file, source)
    except ArtifactError:
        raise
    except Exception as error:
        # A corrupt file can raise almost any error of zipfile, NumPy or msgspec.
        raise ArtifactError(f"{source} is damaged or not an eccrine model ({error})") from error


def _read_archive(file: BinaryIO, source: str) -> AnyModel:
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ArtifactError(f"{source} unpacks to more than {MAX_BYTES // 2**20} MiB")
    file.seek(0)
    with np.load(file, allow_pickle=False) as archive:
        stored = ArtifactArrays(archive)
        fields = msgspec.json.decode(stored.read_bytes("header"))
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ArtifactError(f"{source} has the newer format {version}; upgrade eccrine")
        if version == 1:
            fields["recipe"]["motion"] = False  # trained without motion artifact correction
        header = msgspec.convert(fields, GpHeader | VaeHeader)
        model = (
            GpModel.from_arrays(header, stored)
            if isinstance(header, GpHeader)
            else VaeModel.from_arrays(header, stored)
        )
    validate_calibration(model)
    return model
