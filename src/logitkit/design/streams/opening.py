"""Decides whether data is read whole or in pieces."""

import os
from typing import Any

from logitkit.design.files.options import FileOptions
from logitkit.design.streams.budget import Budget, fits_in_memory
from logitkit.design.streams.stream import STREAMED_FORMATS, Stream, is_dask, is_streamed
from logitkit.errors import InputError


def as_stream(data: Any, memory: Any = None, strict: bool = True) -> Stream | None:
    """None for data that is in memory, or is a file that fits there and has no budget."""
    if isinstance(data, str | os.PathLike):
        return file_stream(data, FileOptions(strict=strict), memory)
    if memory is not None:
        raise InputError(
            "memory is the budget for reading files, so it goes with a path: give it beside "
            "one, or to lk.read."
        )
    if is_dask(data):
        from logitkit.design.streams.dask_stream import DaskStream

        return DaskStream(data)
    return data if isinstance(data, Stream) else None


def may_be_streamed(data: Any) -> bool:
    """Without a look at any file."""
    return isinstance(data, (str, os.PathLike)) or is_streamed(data)


def can_be_streamed(data: Any) -> bool:
    if not isinstance(data, str | os.PathLike):
        return False
    from logitkit.design.files.reading import find_files

    return find_files(data, FileOptions())[1] in STREAMED_FORMATS


def file_stream(
    source: str | os.PathLike[str], options: FileOptions, memory: Any, scheduler: str | None = None
) -> Stream | None:
    from logitkit.design.files.reading import find_files

    if memory is None and scheduler is None:
        paths, kind = find_files(source, options)
        if kind not in STREAMED_FORMATS or fits_in_memory(paths, kind == "Parquet"):
            return None
    from logitkit.data.cluster import Cluster
    from logitkit.design.streams.file_stream import FileStream

    budget = Budget.available() if memory is None else Budget.of(memory)
    if scheduler is None:
        return FileStream(source, options, budget)
    cluster = Cluster.connect(scheduler)
    try:
        return FileStream(source, options, budget, cluster)
    except BaseException:
        cluster.client.close()
        raise
