"""The convention by which a marker's label starts or ends a stage."""

import re

_END_PATTERN = re.compile(r"(.*[\W_])?(end|stop|offset)|(end|stop)[\W_].*", re.IGNORECASE)
_START_PATTERN = re.compile(r"[\W_]+(start|begin|onset)$|^(start|begin)[\W_]+", re.IGNORECASE)


def parse_stage_label(label: str) -> str:
    """Return the stage that `label` names (`task_start` is `task`), or "" if it ends a stage."""
    label = label.strip()
    # `stop signal_start` starts a stage.
    if label.casefold().endswith("_start") and len(label) > len("_start"):
        return label[: -len("_start")].rstrip("_ ")
    return "" if _END_PATTERN.fullmatch(label) else _START_PATTERN.sub("", label)
