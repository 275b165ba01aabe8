"""A Dask data frame or array, read where its partitions lie."""

import re
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from logitkit import progress
from logitkit.data.cluster import Cluster, ClusterParts
from logitkit.data.parts import Parts
from logitkit.data.spool import Spool, SpoolFile
from logitkit.data.threads import as_worker, single_threaded_blas
from logitkit.design.from_arrays import as_matrix
from logitkit.design.streams.budget import Budget
from logitkit.design.streams.stream import Reader, Stream, counting_rows, is_dask
from logitkit.design.tables import open_table
from logitkit.errors import InputError, numbering, quoted

_SHUFFLE = re.compile(r"\W*(zpartd|shuffle-barrier)-")


class DaskStream(Stream):
    """With no client, Dask's threads compute the partitions once, into a temporary file."""

    def __init__(self, data: Any) -> None:
        self.given = data
        self.is_frame = hasattr(type(data), "columns") and data.ndim == 2
        if self.is_frame:
            self.data, self.head = data, open_table(data._meta)
            return
        self.data = _in_whole_rows(data if hasattr(data, "chunks") else data.values)
        self.head = as_matrix(np.empty((0, *self.data.shape[1:]), self.data.dtype))

    def opener(self) -> Callable[[], Stream]:
        return partial(DaskStream, self.given)

    def lies_beside(self, values: Any) -> bool:
        return is_dask(values)

    def read[Made: Sized](
        self, reader: Reader[Made], names: Sequence[str], beside: Mapping[str, Any], width: int
    ) -> tuple[Parts[Made], list[int]]:
        import dask
        from dask.callbacks import Callback

        data, is_frame, roles = self.data, self.is_frame, list(beside)
        if is_frame and (wanted := set(names)):  # so that Dask reads no other column
            data = data[[name for name in dict.fromkeys(data.columns) if str(name) in wanted]]
        aligned = [data, *(self.aligned(values, role) for role, values in beside.items())]
        partitions = _partitions(aligned)

        def read(rows: Any, *others: Any) -> Made:
            piece = open_table(rows) if is_frame else as_matrix(rows)
            return reader(piece, dict(zip(roles, others, strict=True)))

        spare_bytes = Budget.available().working
        progress.report("Computing the partitions")
        if (cluster := Cluster.current()) is not None:
            count, flat = len(partitions[0]), [one for own in partitions for one in own]
            futures = cluster.client.compute(flat)
            made = cluster.start(
                read, *(futures[i : i + count] for i in range(0, len(flat), count))
            )
            del futures  # Dask lets a partition go once it has been read
            lengths = counting_rows(cluster.results(cluster.start(len, made)), int)
            return ClusterParts(cluster, made, spare_bytes), list(lengths)
        spool = SpoolFile()

        def stored(*given: Any) -> Any:
            try:
                with numbering(None):
                    part = as_worker(lambda own: read(*own), given)
                return spool.store(part), len(part)
            except InputError as error:
                return error

        tasks = [dask.delayed(stored, pure=False)(*own) for own in zip(*partitions, strict=True)]
        with single_threaded_blas(), Callback(posttask=_report_tasks):
            outcomes = map(_raised, dask.compute(*tasks, scheduler="threads"))
        handles, sizes = zip(*counting_rows(outcomes, lambda own: own[1]), strict=True)
        return Spool(spool, handles, spare_bytes), list(sizes)

    def aligned(self, values: Any, role: str) -> Any:
        """`values` in partitions that match those of the data."""
        if hasattr(values, "chunks"):
            values = _in_whole_rows(values)
            heights = getattr(self.data, "chunks", [[np.nan]])[0]
            if not np.isnan([*heights, *values.chunks[0]]).any():
                if sum(heights) != len(values):
                    raise InputError(
                        f"X has {sum(heights):,} rows, but {role} has {len(values):,} values."
                    )
                return values.rechunk({0: heights})
        if values.npartitions != self.data.npartitions:
            raise InputError(
                f"{quoted(role)} has {values.npartitions:,} partitions, but the data has "
                f"{self.data.npartitions:,}. Take both from one Dask data frame, without "
                "turning them into arrays."
            )
        return values


def _in_whole_rows(array: Any) -> Any:
    if array.ndim not in (1, 2) or np.isnan(array.shape[1:]).any():
        raise InputError(f"A Dask array must have rows and known columns, not {array.shape}.")
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _partitions(collections: Sequence[Any]) -> list[list[Any]]:
    """Optimised apart, each would be shuffled apart, and their rows come in different orders."""
    first, *others = collections
    if others and not any(hasattr(own, "chunks") for own in collections):
        together = first.map_partitions(
            _together, *others, meta=first._meta, enforce_metadata=False, align_dataframes=False
        ).to_delayed()
        return [[one[i] for one in together] for i in range(len(collections))]
    partitions = [
        list(np.ravel(own.to_delayed())) if hasattr(own, "chunks") else own.to_delayed()
        for own in collections
    ]
    shuffles = [_shuffles(own[0]) for own in partitions] if others else []
    if not all(a <= b or b <= a for a, b in combinations(shuffles, 2)):
        raise InputError(
            "Dask would shuffle these collections one by one, so their rows would not match. Give "
            "the data frame and its columns, not arrays of them, or call persist() on it first."
        )
    return partitions


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _shuffles(partition: Any) -> set[str]:
    """Those in its graph that give rows in the order in which they happen to arrive."""
    return {key for key in map(str, partition.__dask_graph__()) if _SHUFFLE.match(key)}


def _report_tasks(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
    n_left = sum(len(state[stage]) for stage in ("waiting", "ready", "running"))
    progress.report_pass(1 - n_left / (n_left + len(state["finished"])))


def _raised(outcome: Any) -> Any:
    if isinstance(outcome, InputError):
        raise outcome
    return outcome
