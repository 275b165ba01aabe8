"""Cuts a Parquet file into batches of rows, however many columns it has or long its cells are."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import pyarrow as pa

from logitkit.data.spool import SpoolFile, Stored

# Arrow's reader holds a column's dictionary and one of its pages, both packed and unpacked.
_COPIES, _MOST_BYTES_PER_COLUMN = 3, 3 << 20
_GLANCE = 1000


def batches(
    file: Any, columns: Sequence[str] | None, most_rows: int, most_text: int, reader_bytes: int
) -> Iterator[tuple[Callable[[], Any], int]]:
    """For each batch, a function that gives its cells, and its length.

    `most_text` is the bytes that its text and lists may take, and `reader_bytes` the reader's.
    """
    names = file.schema_arrow.names if columns is None else columns
    if not file.metadata.num_rows:
        return
    largest, per_row = _stored_sizes(file.metadata, names)
    types = {field.name: field.type for field in file.schema_arrow}
    text = sum(
        max(per_row[name], _glanced_size(file, name))
        for name in per_row
        if not (pa.types.is_primitive(types[name]) or pa.types.is_dictionary(types[name]))
    )
    height = min(most_rows, int(most_text / (text + 1)) + 1)
    held = sum(min(_COPIES * size, _MOST_BYTES_PER_COLUMN) for size in largest.values())
    if held <= reader_bytes or len(largest) < len(names):  # bands would reorder repeated names
        for batch in file.iter_batches(height, columns=columns):
            yield partial(pa.table, batch), len(batch)
        return
    bands = list(batched(names, max(len(names) * reader_bytes // held, 1), strict=False))
    for group in range(file.num_row_groups):
        yield from _in_bands(file, group, bands, height)


def _in_bands(
    file: Any, group: int, bands: Sequence[Sequence[str]], height: int
) -> Iterator[tuple[Callable[[], Any], int]]:
    """Reads a row group a few columns at a time, into a temporary file."""
    spool = SpoolFile()
    stored = [
        [(spool.store(batch), len(batch)) for batch in file.iter_batches(height, [group], band)]
        for band in bands
    ]
    for own in zip(*stored, strict=True):
        yield partial(_side_by_side, spool, [place for place, _ in own]), own[0][1]


def _side_by_side(spool: SpoolFile, places: list[Stored]) -> Any:
    bands = [spool.load(place)[0] for place in places]
    schema = pa.schema([field for band in bands for field in band.schema])
    return pa.table([column for band in bands for column in band.columns], schema=schema)


def _stored_sizes(about: Any, names: Sequence[str]) -> tuple[dict[str, int], dict[str, float]]:
    """Each column's most bytes in a row group, and its bytes in an average row."""
    largest, per_row = dict.fromkeys(names, 0), dict.fromkeys(names, 0.0)
    paths = (about.schema.column(j).path for j in range(about.num_columns))
    owners = (path if path in largest else path.partition(".")[0] for path in paths)
    leaves = [(j, name) for j, name in enumerate(owners) if name in largest]
    for group in map(about.row_group, range(about.num_row_groups)):
        for j, name in leaves:
            size = group.column(j).total_uncompressed_size
            largest[name] = max(largest[name], size)
            per_row[name] += size / about.num_rows
    return largest, per_row


def _glanced_size(file: Any, name: str) -> float:
    """Of a cell. The file stores text that repeats only once, so its sizes do not tell."""
    batch = next(file.iter_batches(_GLANCE, columns=[name]))
    return float(batch.nbytes / len(batch))
