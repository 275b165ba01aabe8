"""Finds the files that a path or pattern names, and reads them into one table."""

import csv
import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from logitkit import progress
from logitkit.arguments import as_path
from logitkit.design.files.cells import TextCells
from logitkit.design.files.delimited import read_delimited, read_head
from logitkit.design.files.grid import Grid
from logitkit.design.files.options import FileOptions, reading_with
from logitkit.design.tables import Table, arrow_table
from logitkit.errors import FileError, first_line

_PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SVMLIGHT_SUFFIXES = (".svm", ".svmlight", ".libsvm")
_UNSUPPORTED_SUFFIXES = (".zip", ".xz", ".7z", ".json", ".feather", ".arrow")
# The options that mean something for each format. An encoding is harmless to all.
_TEXT_OPTIONS = ("delimiter", "decimal", "header_row", "units_row", "footer_rows")
_OPTIONS = {"text": _TEXT_OPTIONS, "workbook": ("sheet", *_TEXT_OPTIONS[1:])}


def file_format(path: str | Path) -> str:
    """'Parquet', 'workbook', 'svmlight' or, for a suffix that means nothing else, 'text'."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES or path.suffix in (".GZ", ".BZ2", ".ZST"):
        raise FileError(
            f"{path}: {path.suffix} files are not supported. Use CSV or TSV, plain or as .gz, "
            ".bz2 or .zst, or Parquet."
        )
    inner = Path(path.stem).suffix.lower() if suffix in (".gz", ".bz2") else suffix
    if inner in _SVMLIGHT_SUFFIXES:
        return "svmlight"
    if suffix in _PARQUET_SUFFIXES:
        return "Parquet"
    return "workbook" if suffix in _WORKBOOK_SUFFIXES else "text"


def matching_paths(source: str | os.PathLike[str]) -> list[str]:
    """The file of that name, the Parquet files in that folder, or those that match a pattern."""
    name = str(as_path(source))
    if os.path.isdir(name):
        return sorted(_parquet_parts(name), key=_by_number)
    return [name] if os.path.exists(name) else sorted(glob.glob(name), key=_by_number)


def _parquet_parts(folder: str) -> list[str]:
    """Spark and Dask keep their own records beside the parts, under names with _ or . in front."""
    paths = glob.glob(os.path.join(glob.escape(folder), "[!_.]*"))
    if any(os.path.isdir(path) and "=" in os.path.basename(path) for path in paths):
        raise FileError(
            f"{folder} keeps a column in the names of its folders. Read it with "
            "dask.dataframe.read_parquet or, to do without that column, give a pattern such as "
            f"{os.path.join(folder, '*', '*.parquet')}."
        )
    if not paths or not all(path.lower().endswith(_PARQUET_SUFFIXES) for path in paths):
        raise FileError(
            f"{folder} is a folder, and not one of Parquet files alone. Name a file in it, or give "
            f"a pattern such as {os.path.join(folder, '*.csv')}."
        )
    return paths


def _by_number(path: str) -> tuple[list[str | int], str]:
    """part.2 comes before part.10, so that rows keep the order in which they were written."""
    return [int(own) if i % 2 else own for i, own in enumerate(re.split(r"(\d+)", path))], path


def find_files(source: str | os.PathLike[str], options: FileOptions) -> tuple[list[str], str]:
    """At least one, and their format."""
    paths = matching_paths(source)
    if not paths:
        raise FileError(f"There is no file {os.fspath(source)}.")
    kind = file_format(paths[0])
    for name in ("sheet", *_TEXT_OPTIONS):
        value = getattr(options, name)
        if value is not None and value is not False and name not in _OPTIONS.get(kind, ()):
            raise FileError(f"{reading_with(name, value)} does not apply to {paths[0]}.")
    if kind == "Parquet" and len(paths) > 1:
        # Before pandas 3, the text columns of a frame without rows are saved with no type.
        paths = [path for path in paths if not _is_empty_parquet(path, options)] or paths
    return paths, kind


def _is_empty_parquet(path: str, options: FileOptions) -> bool:
    from pyarrow import parquet

    with naming_failures(path, options):
        return file_format(path) == "Parquet" and not parquet.read_metadata(path).num_rows


def read_table(source: str | os.PathLike[str], options: FileOptions) -> Table:
    """The caller must pass the table's `notes` on to the user."""
    paths, kind = find_files(source, options)
    if kind == "svmlight":
        from logitkit.design.files.svmlight import read_svmlight

        progress.report(f"Reading {os.fspath(source)}")
        return read_svmlight(paths)
    grid = _joined([_read_file(path, options) for path in paths], paths)
    if grid.is_text and not len(grid.cells):
        raise no_rows(paths[0])
    grid = grid.select(grid.used_columns())
    text = TextCells(grid, options.decimal) if grid.is_text else None
    return arrow_table(grid.usable_cells(), text, grid)


def no_rows(path: str) -> FileError:
    return FileError(f"{path} has a header but no rows.")


def _read_file(path: str, options: FileOptions) -> Grid:
    kind = file_format(path)
    progress.report(f"Reading {path}")
    with naming_failures(path, options):
        if kind == "Parquet":
            from pyarrow import parquet

            return Grid(parquet.ParquetFile(path).read(), is_text=False)
        if kind == "workbook":
            from logitkit.design.files.workbook import read_workbook

            return read_workbook(path, options)
        return read_delimited(path, read_head(path, options), options)


@contextmanager
def naming_failures(path: str, options: FileOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise FileError(
            f"{path} is not {options.encoding.upper()} text. Name its encoding, such as "
            f"{reading_with('encoding', 'cp1252')} for Excel's CSV or "
            f"{reading_with('encoding', 'utf-16')} for its Unicode text."
        ) from error
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise FileError(f"{path} cannot be read: {first_line(error)}") from error


def check_alike(grid: Grid, path: str, first: Grid, first_path: str) -> None:
    same_format = (grid.is_text, grid.delimiter) == (first.is_text, first.delimiter)
    if grid.cells.schema != first.cells.schema or not same_format:
        raise FileError(f"{path} does not have the same columns and format as {first_path}.")


def _joined(grids: list[Grid], paths: list[str]) -> Grid:
    first = grids[0]
    if len(grids) == 1:
        return first
    for path, grid in zip(paths, grids, strict=True):
        check_alike(grid, path, first, paths[0])
    flags = [[False] * len(g.cells) if g.malformed is None else g.malformed for g in grids]
    return first._replace(
        cells=pa.concat_tables([grid.cells for grid in grids]),
        notes=tuple(note for grid in grids for note in grid.notes),
        malformed=pa.chunked_array(flags, pa.bool_()).to_numpy()
        if any(grid.malformed is not None for grid in grids)
        else None,
        stored_numbers=frozenset().union(*(grid.stored_numbers for grid in grids)),
    )
