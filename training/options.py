"""The options that define a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from eccrine.core.errors import InputError
from eccrine.models.feature_config import FEATURE_SUBSETS
from eccrine.models.phgp.gp import Form
from eccrine.models.phgp.priors import PRIORS, PriorName

ModelKind = Literal["phgp", "aivae"]
Names = str | Sequence[str]  # a sequence, or one string with commas

_KIND_SPECIFIC_OPTIONS = {
    "phgp": ("form", "prior", "features", "draws", "per_patch"),
    "aivae": ("attributes", "seed"),
}


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options that define a model. `train_model` documents them."""

    kind: ModelKind = "phgp"
    signals: Names | None = None
    vetoes: Names | None = None
    electrodes: Names | None = None
    target: str | None = None
    labels: Names | None = None
    window_s: float | None = None
    hop_s: float = 1.0
    history: Literal["running", "none"] = "running"
    form: Form | None = None
    prior: PriorName | None = None
    features: str | None = None
    draws: int = 0
    per_patch: bool = False
    attributes: Names | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (
            ("kind", get_args(ModelKind)),
            ("history", ("running", "none")),
            ("form", (None, *get_args(Form))),
            ("prior", (None, *PRIORS)),
            ("features", (None, *FEATURE_SUBSETS)),
        ):
            if (value := getattr(self, name)) not in choices:
                expected = ", ".join(filter(None, choices))
                raise InputError(f"`{name}` must be one of {expected}, got {value!r}")
        for kind, names in _KIND_SPECIFIC_OPTIONS.items():
            for name in names:
                if kind != self.kind and getattr(self, name):
                    raise InputError(f"`{name}` is only for {kind}")


def split_names(names: Names, pattern: str = r"[^,;]+") -> list[str]:
    """Return `names` as a list. A string is split into the matches of `pattern`."""
    parts = re.findall(pattern, names) if isinstance(names, str) else names
    return [name.strip() for name in parts]
