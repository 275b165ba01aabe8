"""The labels of a column that lies in parts, and a small column that stands for the whole."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.arrow import from_dictionary
from logitkit.design.columns import Column, Levels, Numbers
from logitkit.design.gaps import Tallies, added_tallies
from logitkit.errors import InputError, numbering, quoted
from logitkit.typedefs import Array, Label

MAX_LEVELS = 1_000_000
_DIGEST_ROWS, _GLANCE = 500_000, 2000


class Census(NamedTuple):
    name: str
    tallies: Tallies  # of the labels that occur, in the order of their first rows
    order: tuple[Label, ...] | None  # all labels, if their order was declared

    @classmethod
    def of(
        cls, name: str, column: Levels, weights: Array | None = None, ordered: bool = False
    ) -> Census:
        """Counts by `weights`. A label that has none does not occur."""
        n_labels, n_rows = len(column.labels), len(column)
        counts = np.bincount(column.codes + 1, weights, n_labels + 1)[1:]
        firsts, used = np.full(n_labels + 1, n_rows), np.flatnonzero(counts)
        for stop in (min(n_rows, _GLANCE), n_rows):
            if (firsts[used] == n_rows).any():
                firsts[column.codes[:stop][::-1]] = np.arange(stop)[::-1]
        used = used[np.argsort(firsts[used])].tolist()
        entries = zip(counts[used].tolist(), firsts[used].tolist(), strict=True)
        tallies = dict(zip((column.labels[i] for i in used), entries, strict=True))
        return cls(name, tallies, column.labels if column.declared or ordered else None)

    def plus(self, later: Census, rows_before: int) -> Census:
        tallies = added_tallies(self.tallies, later.tallies, rows_before)
        if len(tallies) > MAX_LEVELS:
            raise InputError(
                f"{quoted(self.name)} has over {MAX_LEVELS:,} different values, like an "
                "identifier; that is the limit from disk or a cluster. Leave it out."
            )
        return Census(self.name, tallies, _both_orders(self.order, later.order))

    def levels(self) -> Levels:
        """A row for each label that occurs, with the levels in their order."""
        labels: list[Any] = list(self.order or self.tallies)
        if any(isinstance(label, float) for label in labels):  # 1 in one part, 1.5 in another
            labels = [float(label) if type(label) is int else label for label in labels]
        place = {label: i for i, label in enumerate(labels)}
        codes = np.array([place[label] for label in self.tallies], np.int32)
        return from_dictionary(codes, labels, self.order is not None)

    def counts(self) -> Array:
        return np.array([count for count, _ in self.tallies.values()], np.float64)

    def digest(self) -> Digest:
        counts = self.counts()
        repeats = np.ceil(counts * min(1.0, _DIGEST_ROWS / max(counts.sum(), 1))).astype(np.intp)
        firsts = [first for _, first in self.tallies.values()]
        return Digest(np.repeat(np.arange(len(counts)), repeats), firsts)


class Digest(NamedTuple):
    """Rows in which each label has about its true share, for checks that go by shares."""

    labels: Array  # of each row, as a place in the census
    first_rows: Sequence[int]  # of each label, in the data

    def numbering(self) -> AbstractContextManager[None]:
        return numbering(lambda row: self.first_rows[self.labels[row]])

    def one_for_each(self, column: Column) -> Column:
        return column.take(np.searchsorted(self.labels, np.arange(len(self.first_rows))))


@dataclass(frozen=True)
class Lookup:
    """What each label of a part's column is in the whole."""

    places: dict[Label, int]
    meanings: Column  # and last, that of a gap

    @classmethod
    def of(cls, census: Census, meanings: Column) -> Lookup:
        places = {label: i for i, label in enumerate(census.tallies)}
        if isinstance(meanings, Numbers):
            return cls(places, Numbers(np.append(meanings.values, np.nan), meanings.boolean))
        codes = np.append(meanings.codes, -1).astype(np.int32)
        return cls(places, Levels(codes, meanings.labels, meanings.declared))

    def applied(self, column: Levels) -> Column:
        places = np.array([*(self.places.get(label, -1) for label in column.labels), -1])
        return self.meanings.take(places).take(column.codes)


def merged(
    first: dict[str, Census], later: dict[str, Census], rows_before: int = 0
) -> dict[str, Census]:
    return first | {
        name: first.get(name, Census(name, {}, None)).plus(own, rows_before)
        for name, own in later.items()
    }


def _both_orders(
    first: tuple[Label, ...] | None, later: tuple[Label, ...] | None
) -> tuple[Label, ...] | None:
    """Dask gives each partition its own categories, sorted, unless they are known."""
    if not first or not later or first == later:
        return first or later
    labels = tuple(dict.fromkeys((*first, *later)))
    if len(labels) == max(len(first), len(later)):
        return max(first, later, key=len)
    is_sorted = all(_sorted(own) == own for own in (first, later))
    return _sorted(labels) if is_sorted else labels


def _sorted(labels: tuple[Label, ...]) -> tuple[Label, ...]:
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
