"""The live pipeline, the daemon, and its messages."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eccrine.stream.messages import (
    Activity,
    Arousal,
    CalibrationProgress,
    Eda,
    Evoked,
    Heart,
    Latent,
    Marker,
    Message,
    Note,
    Phi,
    Quality,
    Scr,
    State,
    Status,
    json_schema,
)
from eccrine.stream.transport.subscriber import Subscriber

if TYPE_CHECKING:
    from eccrine.stream.array_pipeline import ArrayPipeline
    from eccrine.stream.transport.async_subscriber import AsyncSubscriber

__all__ = [
    "Activity",
    "Arousal",
    "ArrayPipeline",
    "AsyncSubscriber",
    "CalibrationProgress",
    "Eda",
    "Evoked",
    "Heart",
    "Latent",
    "Marker",
    "Message",
    "Note",
    "Phi",
    "Quality",
    "Scr",
    "State",
    "Status",
    "Subscriber",
    "json_schema",
]

# A program that only subscribes should not wait for Numba or asyncio.
_LAZY = {"ArrayPipeline": "array_pipeline", "AsyncSubscriber": "transport.async_subscriber"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
