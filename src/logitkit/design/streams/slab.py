"""A piece's columns as they are kept between passes, with its numbers side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logitkit.design.columns import Column, Numbers
from logitkit.design.from_arrays import side_by_side
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

_GLANCE = 16


@dataclass(frozen=True)
class Slab:
    """Where every term is a number as it stands, `block` is the design, and is never copied."""

    block: Matrix
    places: dict[str, int] | None  # in the block, unless that is the user's own array
    booleans: frozenset[str]
    others: dict[str, Column]
    by_role: dict[str, Array] = field(default_factory=dict)  # as in `RowInputs`

    @classmethod
    def of(cls, columns: dict[str, Column], predictors: Sequence[str], n_rows: int) -> Slab:
        numeric = {n: c for n in predictors if isinstance(c := columns[n], Numbers)}
        is_narrow = all(
            _fits_float32(column.values[:stop])
            for stop in (_GLANCE, n_rows)
            for column in numeric.values()
        )
        block = side_by_side(
            list(numeric.values()), n_rows, np.float32 if is_narrow else np.float64
        )
        return cls(
            block, {name: j for j, name in enumerate(numeric)},
            frozenset(name for name, column in numeric.items() if column.boolean),
            {name: column for name, column in columns.items() if name not in numeric},
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.block)

    @property
    def columns(self) -> Mapping[str, Column]:
        return _Columns(self)

    def stored(self, name: str) -> Column:
        """Perhaps in float32."""
        if name in self.others:
            return self.others[name]
        assert self.places is not None
        assert isinstance(self.block, np.ndarray)
        return Numbers(self.block[:, self.places[name]], name in self.booleans)

    def with_others(self, columns: dict[str, Column]) -> Slab:
        slab = replace(self, others=self.others | columns)
        if not (self.places and self.places.keys() & columns.keys()):
            return slab
        assert isinstance(self.block, np.ndarray)
        left = {name: j for name, j in self.places.items() if name not in columns}
        block = np.asfortranarray(self.block[:, list(left.values())])
        return replace(slab, block=block, places={name: j for j, name in enumerate(left)})

    def take(self, rows: Array | slice) -> Slab:
        block = self.block
        if self.places and isinstance(block, np.ndarray) and not isinstance(rows, slice):
            block = np.compress(rows, block.T, axis=1).T  # still column by column
        else:
            block = block[rows]
        others = {name: column.take(rows) for name, column in self.others.items()}
        by_role = {role: values[rows] for role, values in self.by_role.items()}
        return replace(self, block=block, others=others, by_role=by_role)


class _Columns(Mapping[str, Column]):
    """Converts a column only when it is asked for."""

    def __init__(self, slab: Slab) -> None:
        self._slab = slab

    def __getitem__(self, name: str) -> Column:
        column = self._slab.stored(name)
        if name in self._slab.others or not isinstance(column, Numbers):
            return column
        return replace(column, values=column.values.astype(np.float64, copy=False))

    def __iter__(self) -> Iterator[str]:
        return iter([*self._slab.others, *(self._slab.places or ())])

    def __len__(self) -> int:
        return len(list(iter(self)))


def _fits_float32(values: Array) -> bool:
    return bool(((values.astype(np.float32) == values) | (values != values)).all())
