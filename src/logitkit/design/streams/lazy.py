"""A function of rows in memory, as a Dask collection that is computed only when asked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from logitkit.design.streams.dask_stream import DaskStream
from logitkit.design.streams.mapping import counts_of_a_piece
from logitkit.design.streams.stream import Stream, is_dask
from logitkit.errors import InputError, numbered, numbering
from logitkit.typedefs import Array


def lazily(
    function: Callable[[Any, Any], Array], stream: Stream, example: Array, labels: Any,
    offset: Any = None, names: Sequence[str] | None = None,
) -> Any:  # fmt: skip
    """`function` takes a partition and its offset; `example` is its result for no rows.

    An array gives an array. A frame gives a Series named `labels`, or a frame with those
    columns, and only the columns in `names` are read.
    """
    assert isinstance(stream, DaskStream)
    task, data = _Task(function, example, labels), stream.given
    if not (offset is None or np.isscalar(offset)):
        offset = stream.aligned(_as_dask(offset, stream.data), "offset")
    if hasattr(data, "chunks"):
        return _array(task, stream.data, offset)
    if names is not None and len(names) < len(data.columns):
        wanted = set(names)
        data = data[[name for name in dict.fromkeys(data.columns) if str(name) in wanted]]
    if hasattr(offset, "chunks"):
        offset = offset.to_dask_dataframe(index=data.index)
    meta = task.framed(example, data._meta.index)
    return data.map_partitions(task.of_frame, offset, meta=meta, enforce_metadata=False)


@dataclass(frozen=True, eq=False)
class _Task:
    function: Callable[[Any, Any], Array]
    example: Array
    labels: Any

    def of_rows(self, rows: Any, offset: Any, number: int, start: float = math.nan) -> Array:
        """`start` is the position of the partition's first row, if Dask knows it."""
        if not rows.shape[0]:
            return self.example
        try:
            with numbering(None), counts_of_a_piece():
                return self.function(rows, offset).astype(self.example.dtype, copy=False)
        except InputError as error:
            pending = str(error)
            if str(numbered(error, 0 if math.isnan(start) else int(start))) != pending:
                place = f" The row is counted within partition {number}." * math.isnan(start)
                error.args = (f"{error}{place}",)
            raise

    def of_frame(self, rows: Any, offset: Any, partition_info: Any = None) -> Any:
        number = partition_info["number"] if partition_info else 0
        return self.framed(self.of_rows(rows, offset, number), rows.index)

    def framed(self, values: Array, index: Any) -> Any:
        import pandas as pd

        if values.ndim > 1:
            return pd.DataFrame(values.reshape(len(values), len(self.labels)), index, self.labels)
        # Left to itself, pandas would choose a type for each partition's objects.
        return pd.Series(values, index, object if values.dtype == object else None, self.labels)


def _array(task: _Task, data: Any, offset: Any) -> Any:
    import dask
    import dask.array as da

    heights, example = data.chunks[0], task.example
    offsets = np.ravel(offset.to_delayed()) if is_dask(offset) else [offset] * len(heights)
    shared = dask.delayed(task, traverse=False)  # so that the graph holds the model once
    places = zip(np.ravel(data.to_delayed()), offsets, accumulate(heights, initial=0), strict=False)
    blocks = [
        da.from_delayed(
            shared.of_rows(rows, own, i, start), (heights[i], *example.shape[1:]), example.dtype
        )
        for i, (rows, own, start) in enumerate(places)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _as_dask(offset: Any, data: Any) -> Any:
    import dask.array as da

    if is_dask(offset):
        return offset
    if np.isnan(getattr(data, "chunks", [np.nan])[0]).any():
        raise InputError(
            "An offset in memory cannot be matched to Dask partitions of unknown length. Give "
            "the name of a column, or a Dask collection with the same partitions."
        )
    return da.from_array(np.asarray(offset))
