"""Live, explained estimates of a person's state from wearable signals.

docs/python.md describes these functions. Each is imported on first use, so that importing
`eccrine` loads neither NumPy nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eccrine.analysis.inputs import read_recording as read_recording
    from eccrine.analysis.recording import analyze_recording as analyze_recording
    from eccrine.analysis.study import analyze_study as analyze_study
    from eccrine.analysis.study import summarize_study as summarize_study
    from eccrine.core.errors import InputError as InputError
    from eccrine.models.artifact import load_model as load_model
    from eccrine.models.artifact import save_model as save_model
    from eccrine.training.calibration import calibrate_model as calibrate_model
    from eccrine.training.experiment import evaluate_model as evaluate_model
    from eccrine.training.experiment import train_model as train_model

_EXPORTS = {
    "InputError": "core.errors",
    "analyze_recording": "analysis.recording",
    "analyze_study": "analysis.study",
    "calibrate_model": "training.calibration",
    "evaluate_model": "training.experiment",
    "load_model": "models.artifact",
    "read_recording": "analysis.inputs",
    "save_model": "models.artifact",
    "summarize_study": "analysis.study",
    "train_model": "training.experiment",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
