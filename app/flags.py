"""Translate the Python parameters in library messages to command-line flags."""

import re
from argparse import Namespace

from eccrine.core.errors import format_for_manifest, replace_parameter_names

# Parameters whose option is not the same name without its unit suffix.
_OPTION_NAMES = {"manifest_path": "out", "models": "model", "output_path": "out", "tables": "table"}
_UNIT_SUFFIX_PATTERN = re.compile(r"_(s|hz|us)$")


def format_for_command(message: str, args: Namespace) -> str:
    """Replace each `parameter` in `message` with the parsed command's flag, if it has one."""

    def get_flag(parameter: str) -> str | None:
        option = _OPTION_NAMES.get(parameter) or _UNIT_SUFFIX_PATTERN.sub("", parameter)
        return f"--{option.replace('_', '-')}" if option in args else None

    message = replace_parameter_names(message, get_flag)
    return format_for_manifest(message) if "manifest" in args or "manifests" in args else message
