"""Subject attributes from a manifest's columns, each split into two groups."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eccrine.core.arrays import FloatArray, IntArray
from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.training.manifest import Manifest

CORPUS_ATTRIBUTE = "corpus"  # a subject's manifest; a column of this name takes precedence

_MISSING_VALUES = ("", "na", "n a", "nan", "none", "null", "unknown")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attribute:
    """`values` is indexed by `WindowDataset.subject`, and is NaN where the value is unknown."""

    name: str
    values: FloatArray

    def assign_groups(self, subject: IntArray) -> FloatArray:
        """Split at the threshold that balances these subjects best.

        Returns, for each entry of `subject`, 1 above the threshold, −1 below it, or 0 if unknown.
        """
        known_values = self.values[np.unique(subject)]
        known_values = known_values[np.isfinite(known_values)]
        thresholds = np.unique(known_values)[:-1]
        if not len(thresholds):
            return np.zeros(len(subject))
        imbalance = np.abs((known_values <= thresholds[:, None]).mean(axis=1) - 0.5)
        values, threshold = self.values[subject], thresholds[imbalance.argmin()]
        return np.where(np.isfinite(values), np.where(values > threshold, 1.0, -1.0), 0.0)


def read_attributes(
    manifests: Sequence[Manifest], requested: Sequence[str] | None
) -> list[Attribute]:
    """Read the `requested` columns, or else every column that is a valid attribute."""
    subjects = [
        (str(corpus), [row for rows in sources.values() for row in rows])
        for corpus, manifest in enumerate(manifests)
        for sources in manifest.group_by_subject().values()
    ]
    columns = {normalize_label(x): x for manifest in manifests for x in manifest.attributes}
    attributes = []
    for key in dict.fromkeys(columns if requested is None else map(normalize_label, requested)):
        if name := columns.get(key):
            cells = [{row.attributes.get(name, "") for row in rows} for _, rows in subjects]
        elif key == CORPUS_ATTRIBUTE:
            name, cells = key, [{f"manifest {corpus}"} for corpus, _ in subjects]
        else:
            available = ", ".join(columns.values()) or "none"
            raise InputError(f"{key!r} is not among the manifest's attributes ({available})")
        try:
            attributes.append(Attribute(name, _encode_values(cells)))
        except InputError as error:
            if requested is not None:
                raise InputError(f"{name} cannot be an attribute: {error}") from error
            log.warning("the column %s is not used as an attribute: %s", name, error)
    return attributes


def _encode_values(subject_cells: list[set[str]]) -> FloatArray:
    subject_texts = [
        {cell.casefold() for cell in cells if normalize_label(cell) not in _MISSING_VALUES}
        for cells in subject_cells
    ]
    if any(len(texts) > 1 for texts in subject_texts):
        raise InputError("it differs between one subject's rows")
    texts = [next(iter(texts), "nan") for texts in subject_texts]
    try:
        values = np.array([text.replace(",", ".") for text in texts], np.float64)
    except ValueError:
        values = _encode_categories(texts)
    if len(np.unique(values[np.isfinite(values)])) < 2:
        raise InputError("it is the same for every subject")
    return values


def _encode_categories(texts: list[str]) -> FloatArray:
    """Categories have no order, so each in turn, largest first, joins the smaller group."""
    counts = Counter(text for text in texts if text != "nan")
    if len(counts) > (max_count := max(counts.total() // 2, 2)):
        raise InputError(
            f"it has {len(counts)} distinct values for {counts.total()} subjects; "
            f"a categorical attribute may have at most {max_count}"
        )
    group_sizes, groups = [0, 0], {}
    for text, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        groups[text] = group_sizes.index(min(group_sizes))
        group_sizes[groups[text]] += count
    return np.array([groups.get(text, np.nan) for text in texts], np.float64)
