"""CSV and Parquet files as pieces, each of which becomes a table on its own."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from logitkit.design.files.cells import TextCells
from logitkit.design.files.delimited import Head, Stretch, read_delimited, read_head
from logitkit.design.files.grid import Grid
from logitkit.design.files.options import FileOptions
from logitkit.design.files.reading import check_alike, file_format, find_files, naming_failures
from logitkit.design.streams.batches import batches
from logitkit.design.streams.budget import is_compressed
from logitkit.design.streams.stream import STREAMED_FORMATS
from logitkit.design.streams.stretches import is_utf8, stretches
from logitkit.design.tables import Table, arrow_table
from logitkit.errors import FileError

_HEAD_BYTES = 1 << 18  # enough to show the decimal mark
_PARQUET_BUFFER_BYTES = 1 << 16


class Cut(NamedTuple):
    """How large pieces are to be, and which of a Parquet file's columns they need."""

    characters: int
    rows: int
    reader_bytes: int  # for the pages of a Parquet file
    columns: list[str] | None


class FilePiece(NamedTuple):
    path: str
    load: Callable[[], Grid]
    share: float = 0.0  # of its file that lies before its end, as far as that is known


class Files:
    """Holds only what their top shows, so that it can be sent to workers."""

    def __init__(self, source: str | os.PathLike[str], options: FileOptions) -> None:
        self.paths, self.kind = find_files(source, options)
        self.options = options
        if self.kind not in STREAMED_FORMATS or not all(map(os.path.isfile, self.paths)):
            raise FileError(
                f"{os.fspath(source)} cannot be read in pieces: only CSV, TSV and Parquet files "
                "can, and no pipe. Save it as one of those, or let it be read whole."
            )
        # An empty file shows neither the decimal mark nor which columns are in use.
        tops = map(self._top, self.paths)
        first = next(tops)
        found = (top for top in chain([first], tops) if len(top.cells) or not top.is_text)
        self._whole_top = next(found, first)._replace(notes=())
        self._used = self._whole_top.used_columns()

    def head(self) -> Table:
        return self._table(self._whole_top.select(self._used), None)

    def pieces(self, path: str, cut: Cut) -> Iterator[FilePiece]:
        """Each holds its own cells, since the file is read as they are asked for."""
        with naming_failures(path, self.options):
            if self._is_parquet(path):
                with self._parquet(path) as file:
                    done, total, schema = 0, file.metadata.num_rows, file.schema_arrow
                    sizes = cut.rows, cut.characters, cut.reader_bytes
                    for cells, n_rows in batches(file, cut.columns, *sizes):
                        done += n_rows
                        yield FilePiece(path, partial(_typed, cells, schema), done / total)
                return
            head = read_head(path, self.options)
            for stretch, share in stretches(path, head, self.options.encoding, cut.characters):
                load = partial(read_delimited, path, head, self.options, stretch)
                yield FilePiece(path, load, share)

    def places(self, path: str, cut: Cut) -> list[FilePiece]:
        """Pieces that hold only where their cells are, for other processes to read."""
        options = self.options
        with naming_failures(path, options):
            if self._is_parquet(path):
                with self._parquet(path) as file:
                    groups = _row_groups(file.metadata, cut.rows)
                return [
                    FilePiece(path, partial(_read_groups, path, g, cut.columns)) for g in groups
                ]
            head = read_head(path, options)
            if is_compressed(path) or not is_utf8(options.encoding):  # it has no way in but its top
                return [FilePiece(path, partial(read_delimited, path, head, options))]
            found, start = [], 0
            for stretch, _ in stretches(path, head, options.encoding, cut.characters):
                span = range(start, start := start + len(stretch.data))
                load = partial(_read_span, path, head, options, span, stretch._replace(data=b""))
                found.append(FilePiece(path, load))
            return found

    def table(self, piece: FilePiece, text: TextCells | None) -> Table:
        """`text` is the head's, so that every piece has the same decimal mark."""
        with naming_failures(piece.path, self.options):
            grid = piece.load()
        if grid.is_text:
            check_alike(grid, piece.path, self._whole_top, self.paths[0])
            if late := set(grid.used_columns()) - set(self._used):
                raise FileError(
                    f"Column {min(late) + 1} of {piece.path} has no name and is empty at the top, "
                    "but has values further down. Give it a name."
                )
            grid = grid.select(self._used)
        return self._table(grid, text)

    def _table(self, grid: Grid, text: TextCells | None) -> Table:
        if grid.is_text:
            text = text or TextCells(grid, self.options.decimal)
        return arrow_table(grid.usable_cells(), text, grid)

    def _top(self, path: str) -> Grid:
        with naming_failures(path, self.options):
            if file_format(path) == "Parquet":
                from pyarrow import parquet

                return Grid(parquet.ParquetFile(path).schema_arrow.empty_table(), is_text=False)
            head = read_head(path, self.options)
            top, _ = next(stretches(path, head, self.options.encoding, _HEAD_BYTES))
            return read_delimited(path, head, self.options, top)

    def _is_parquet(self, path: str) -> bool:
        if (file_format(path) == "Parquet") or self.kind == "Parquet":
            check_alike(self._top(path), path, self._whole_top, self.paths[0])
        return self.kind == "Parquet"

    def _parquet(self, path: str) -> Any:
        from pyarrow import parquet

        # By default, Arrow would keep all that it has read of the file.
        return parquet.ParquetFile(path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES)


def _typed(cells: Callable[[], Any], schema: Any) -> Grid:
    return Grid(cells().replace_schema_metadata(schema.metadata), is_text=False)


def _row_groups(about: Any, least_rows: int) -> list[list[int]]:
    groups: list[list[int]] = []
    n_rows = least_rows
    for i in range(about.num_row_groups):
        if n_rows >= least_rows:
            groups, n_rows = [*groups, []], 0
        groups[-1].append(i)
        n_rows += about.row_group(i).num_rows
    return groups


def _read_groups(path: str, groups: Sequence[int], columns: list[str] | None) -> Grid:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        cells = partial(file.read_row_groups, groups, columns, use_threads=False)
        return _typed(cells, file.schema_arrow)


def _read_span(path: str, head: Head, options: FileOptions, span: range, stretch: Stretch) -> Grid:
    with open(path, "rb") as file:
        file.seek(span.start)
        return read_delimited(path, head, options, stretch._replace(data=file.read(len(span))))
