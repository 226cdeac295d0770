"""Logging for the commands. No log line contains signal values."""

import json
import logging
import traceback
from collections.abc import Callable
from typing import Any


class _TextFormatter(logging.Formatter):
    def __init__(self, format_message: Callable[[str], str]) -> None:
        super().__init__()
        self._format_message = format_message

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"eccrine: {self._format_message(record.message)}"

    def formatException(self, ei: Any) -> str:
        """Omit the exception's message, which may quote samples."""
        return "".join(traceback.format_tb(ei[2])) + str(ei[0].__name__)


class _JsonFormatter(_TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "unix_s": round(record.created, 3),
            "level": record.levelname.lower(),
            "logger": record.name,
            "wearer": getattr(record, "wearer", None),
            "message": self._format_message(record.getMessage()),
            "traceback": self.formatException(record.exc_info)
            if record.exc_info
            else record.exc_text,
        }
        return json.dumps({name: value for name, value in entry.items() if value is not None})


def configure_logging(*, as_json: bool, format_message: Callable[[str], str] = str) -> None:
    """Log to standard error, passing each message through `format_message`."""
    handler = logging.StreamHandler()
    handler.setFormatter((_JsonFormatter if as_json else _TextFormatter)(format_message))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("eccrine").setLevel(logging.INFO)
