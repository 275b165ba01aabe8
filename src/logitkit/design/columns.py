"""The two kinds of column, whatever held the values."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitkit.typedefs import Array, Label

BOOLEAN_WORDS = {"false": False, "true": True}
MISSING_WORDS = ["na", "n/a", "#n/a", "<na>", "nan", "null", "none"]


@dataclass(frozen=True, slots=True)
class Numbers:
    values: Array  # NaN where missing
    boolean: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def gaps(self) -> Array:
        gaps: Array = np.isnan(self.values)
        return gaps

    def take(self, rows: Array | slice) -> Numbers:
        return replace(self, values=self.values[rows])

    def as_levels(self) -> Levels:
        values = self.values
        is_small = len(values) and 0 <= values.min() <= values.max() < 2**16
        codes: Array
        if is_small and np.count_nonzero(ones := values == 1) == np.count_nonzero(values != 0):
            distinct = np.flatnonzero([not ones.all(), ones.any()])
            codes = ones.view(np.int8) - np.int8(distinct[0])
        elif is_small and ((whole := values.astype(np.intp, copy=False)) == values).all():
            values = whole
            seen = np.bincount(values) > 0  # several times faster than sorting
            distinct, codes = np.flatnonzero(seen), (np.cumsum(seen) - 1).take(values)
        else:
            present = ~self.gaps()
            distinct = np.unique(values[present])
            codes = np.where(present, np.searchsorted(distinct, values), -1)
        labels = distinct.tolist()
        if self.boolean:
            labels = [bool(label) for label in labels]
        return Levels(codes, whole_as_int(labels))


@dataclass(frozen=True, slots=True)
class Levels:
    codes: Array  # positions in `labels`; -1 where missing
    labels: tuple[Label, ...]
    declared: bool = False  # the column has a categorical type, so its levels are meant

    def __len__(self) -> int:
        return len(self.codes)

    def gaps(self) -> Array:
        return self.codes < 0

    def take(self, rows: Array | slice) -> Levels:
        return replace(self, codes=self.codes[rows])

    def as_levels(self) -> Levels:
        return self

    def per_row(self, per_label: Sequence[object] | Array, missing: object) -> Array:
        """Look each row's value up in a list that has one for each label."""
        values: Array = np.array([*per_label, missing]).take(self.codes)
        return values

    def used_labels(self) -> tuple[Label, ...]:
        used = np.zeros(len(self.labels) + 1, bool)
        used[self.codes] = True
        return tuple(label for label, seen in zip(self.labels, used, strict=False) if seen)

    def coded_as(self, labels: Sequence[Label]) -> Levels:
        """The same values under other labels. A value that is not among them becomes missing."""
        if tuple(labels) == self.labels:
            return self
        return Levels(self.per_row(positions(self.labels, labels), -1), tuple(labels))


type Column = Numbers | Levels


def whole_as_int(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Levels 1.0 and 2.0 become 1 and 2, so that a column's storage type names no term."""
    labels = tuple(labels)
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        return tuple(int(label) for label in labels)
    return labels


def tidy(text: str) -> str:
    """A cell without the spaces round it, and with one spelling for a space or an accent."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def in_formula(name: str) -> str:
    """A column's name as a user types it in a formula."""
    return name if name.isidentifier() else f"`{name}`"


def positions(values: Iterable[Label], labels: Sequence[Label]) -> list[int]:
    """Where each value is among the labels, or -1.

    A text cell also finds the number or boolean that it spells, and the other way round,
    because files and command lines have only text.
    """
    index: dict[Label, int] = {tidy(v): i for i, v in enumerate(labels) if isinstance(v, str)}
    index.update({label: position for position, label in enumerate(labels)})
    # Another program may have read the levels 01 and 02 as numbers.
    spelled = [_other_spelling(label) for label in labels if isinstance(label, str)]
    numbers: dict[Label, int] = {v: i for i, v in enumerate(spelled) if not isinstance(v, str)}
    if len(set(spelled)) < len(labels):
        numbers = {}
    return [
        index[v] if v in index else index.get(_other_spelling(v), numbers.get(v, -1))
        for v in values
    ]


def _other_spelling(value: Label) -> Label:
    if not isinstance(value, str):
        return str(value)
    for number in (int, float):
        try:
            return number(value)
        except ValueError:
            continue
    return BOOLEAN_WORDS.get(value.lower(), value)
