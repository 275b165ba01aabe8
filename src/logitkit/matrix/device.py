"""A dense design that lies on a device, and is read there a tile at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.devices import Device, is_in_host_memory, to_host
from logitkit.matrix.device_tile import Tile
from logitkit.typedefs import Array

# A GPU needs tiles that take longer to compute than to launch, and a CPU ones that stay in cache.
TILE_CELLS = 1 << 25
_CACHED_CELLS, _LEAST_CACHED_ROWS = 1 << 19, 2048
_TEMPORARIES = 8  # vectors with a value per row


class DeviceMatrix:
    """The user's array, or some of its rows and columns. Choosing those copies none of it."""

    def __init__(self, values: Any, rows: Any = None, columns: Any = None) -> None:
        """`rows` and `columns` are positions, on the device."""
        self._values, self._rows, self._columns = values, rows, columns
        self.xp = Device(values)
        self.shape: tuple[int, int] = (
            (values if rows is None else rows).shape[0],
            values.shape[1] if columns is None else columns.shape[0],
        )
        self.size = self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Array) -> DeviceMatrix:
        if not isinstance(rows, slice):
            return DeviceMatrix(self._values, self._among(self._rows, rows), self._columns)
        rows = slice(*rows.indices(len(self)))  # the array API has no slices past the end
        if self._rows is None:
            return DeviceMatrix(self._values[rows, :], None, self._columns)
        return DeviceMatrix(self._values, self._rows[rows], self._columns)

    def columns(self, chosen: Array) -> DeviceMatrix:
        return DeviceMatrix(self._values, self._rows, self._among(self._columns, chosen))

    @property
    def itemsize(self) -> int:
        xp, kind = self.xp, self._values.dtype
        if kind == xp.bool:
            return 1
        return int((xp.iinfo if xp.isdtype(kind, "integral") else xp.finfo)(kind).bits) // 8

    def tile_height(self, per_row: int) -> int:
        """The rows in a tile, if each needs so many numbers beside its own."""
        width = self.shape[1] + per_row + _TEMPORARIES
        most = TILE_CELLS // width + 1
        if is_in_host_memory(self._values):
            return min(max(_CACHED_CELLS // width, _LEAST_CACHED_ROWS), most)
        return most

    def spans(self, per_row: int = 0) -> list[slice]:
        """The rows of each tile. There is at least one."""
        height, n = self.tile_height(per_row), len(self)
        return [slice(first, min(first + height, n)) for first in range(0, n or 1, height)]

    def centred(self, centre: Any, intercept: bool) -> Tile:
        """A float64 copy of `self - centre`, after a column of ones if there is an intercept."""
        xp, raw = self.xp, self._gathered()
        # The subtraction converts float32 itself, which saves a trip through memory.
        raw = raw if raw.dtype == xp.float32 else xp.floats(raw)
        return Tile(xp, raw - xp.floats(centre), intercept)

    def as_tile(self, intercept: bool) -> Tile:
        return Tile(self.xp, self.xp.floats(self._gathered()), intercept)

    def product(self, coef: Array) -> Array:
        """X θ, or a row of scores for each row of `coef`. The result stays on the device."""
        coef = self.xp.floats(coef)
        tiles = self._tiles(coef.shape[0] if coef.ndim == 2 else 1)
        scores: Array = self.xp.concat([tile.product(coef) for tile in tiles], axis=-1)
        return scores

    def median_row(self) -> Array:
        """Of a few rows."""
        ordered = self.xp.sort(self.as_tile(False).slopes, axis=0)
        return np.asarray(to_host(ordered[len(self) // 2, :]))

    def faults(self, axis: int) -> Array:
        """Along an axis: NaN if any value is, else infinite if any is, else 0."""
        xp = self.xp
        sums = (
            xp.sum(xp.where(xp.isfinite(tile.slopes), 0.0, xp.abs(tile.slopes)), axis=axis)
            for tile in self._tiles(self.shape[1])
        )
        return np.asarray(to_host(xp.concat(list(sums)) if axis else sum(sums, 0.0)))

    def _tiles(self, per_row: int) -> Iterator[Tile]:
        return (self[rows].as_tile(False) for rows in self.spans(per_row))

    def _among(self, known: Any, chosen: Array) -> Any:
        places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        return self.xp.asarray(places) if known is None else self.xp.take(known, places)

    def _gathered(self) -> Any:
        values, rows, columns = self._values, self._rows, self._columns
        if columns is None:
            return values if rows is None else self.xp.take(values, rows)
        if rows is None:
            rows = self.xp.arange(len(self))
        return values[rows[:, None], columns[None, :]]
