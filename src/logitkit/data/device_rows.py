"""Rows whose X lies on a device. The arrays with a value per row lie on both sides."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logitkit.data.rows import COPY_CELLS, Batch, Rows, part_of
from logitkit.devices import to_host
from logitkit.matrix import Block, Matrix
from logitkit.matrix.device import DeviceMatrix
from logitkit.matrix.device_tile import Tile
from logitkit.typedefs import Array

_MOST_PAIRED = 32


def rows_for(X: Matrix) -> type[Rows]:
    return DeviceRows if isinstance(X, DeviceMatrix) else Rows


class DeviceRows(Rows):
    """Tiles are float64 whatever the `precision`, and are made anew in each pass.

    They are worked on by the calling thread alone, since a GPU's current stream is the thread's.
    """

    on_device = True
    X: DeviceMatrix

    def _lay_out(self) -> None:
        self._source = self.X if self._picks is None else self.X[self._picks]
        self.cells = self.n_rows * self.n_columns
        self.in_place = self.compiled = False
        # A Hessian needs a weight for each pair of classes.
        spans = self._source.spans(self.n_scores * (4 + min(self.n_scores, _MOST_PAIRED)))
        self._only, self._tasks = None, [spans]
        self._keeps_tiles = self._picks is not None or len(spans) == 1
        self._tiles: dict[int, Tile] = {}

    @property
    def has_dear_passes(self) -> bool:
        return self._picks is None and self.cells * self.n_scores > COPY_CELLS

    def near(self, values: Any) -> Any:
        return None if values is None else self.X.xp.floats(values)

    def reduce_near[Result](
        self,
        function: Callable[[Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        y, weights, offset = self._near_per_row

        def of_tile(rows: slice) -> Result:
            per_row = y[rows], part_of(weights, rows), part_of(offset, rows)
            return function(Batch(self._tile(rows), *per_row, rows))

        sums = self._over_batches(of_tile, combine)
        fetched: Any = tuple(map(to_host, sums)) if isinstance(sums, tuple) else to_host(sums)
        return fetched  # type: ignore[no-any-return]

    def batch(self, rows: slice) -> Batch:
        return Batch(self._tile(rows).fetching(), *self._per_row(rows), rows)

    def intercept_alone(self) -> Rows:
        nothing = self._source.columns(np.empty(0, np.intp))
        return DeviceRows(nothing, self.y, self.weights, self.offset, np.empty(0), True)

    def reduce_columns(
        self, chosen: Array, precision: Any, function: Callable[[Block, slice], Array]
    ) -> Array:
        has_ones = bool(self.intercept and chosen[0] == 0)
        raw = chosen[int(has_ones) :] - self.intercept
        X = self._source if len(raw) == self.X.shape[1] else self._source.columns(raw)
        centre = self.near(self.centre[raw])

        def each() -> Iterator[Array]:
            for rows in X.spans(len(chosen) * (self.n_scores - 1)):
                yield function(X[rows].centred(centre, has_ones).fetching(), rows)

        return functools.reduce(operator.add, each())

    @functools.cached_property
    def _near_per_row(self) -> tuple[Array, Array | None, Array | None]:
        return self.near(self.y), self.near(self.weights), self.near(self.offset)

    @functools.cached_property
    def _near_centre(self) -> Any:
        return self.near(self.centre)

    def _tile(self, rows: slice) -> Tile:
        if (tile := self._tiles.get(rows.start)) is None:
            tile = self._source[rows].centred(self._near_centre, self.intercept)
            if self._keeps_tiles:
                self._tiles[rows.start] = tile
        return tile

    def _over_batches[Result](
        self, function: Callable[[slice], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return functools.reduce(combine, map(function, self._tasks[0]))
