"""The error for invalid input, and the parameter names in its messages.

Errors and warnings name a Python parameter in backticks: "pass the sampling rate as `rate_hz`".
Each front end replaces those names with its own: a command-line flag, or a manifest column.
"""

import re
from collections.abc import Callable

_PARAMETER_PATTERN = re.compile(r"`([a-z][a-z0-9_]*)`")
_MANIFEST_COLUMNS = ("channel", "rate_hz", "trial", "unit")


class InputError(ValueError):
    """A file, stream or argument that cannot be used. The message names the cause and the fix."""


def replace_parameter_names(message: str, get_name: Callable[[str], str | None]) -> str:
    """Replace each `parameter` in `message` with `get_name(parameter)`, unless that is None."""
    return _PARAMETER_PATTERN.sub(lambda match: get_name(match[1]) or match[0], message)


def format_for_manifest(message: str) -> str:
    """Replace the readers' parameters in `message` with the manifest columns that set them."""
    return replace_parameter_names(
        message, lambda name: f"the column {name}" if name in _MANIFEST_COLUMNS else None
    )
