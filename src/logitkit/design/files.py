"""Finds the files that a path or pattern names, and reads them into one Arrow table."""

from __future__ import annotations

import csv
import glob
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from logitkit import progress
from logitkit.arguments import as_path
from logitkit.design.cells import TextCells
from logitkit.design.delimited import read_delimited
from logitkit.errors import FileError, first_line

_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNSUPPORTED_SUFFIXES = (
    ".xlsx", ".xlsm", ".xls", ".ods", ".zip", ".xz", ".7z", ".json", ".feather", ".arrow",
)  # fmt: skip


def is_parquet(path: str | Path) -> bool:
    return Path(path).suffix.lower() in _PARQUET_SUFFIXES


def check_format(path: str | Path) -> None:
    """Any suffix that is not known to mean something else is taken for text."""
    suffix = Path(path).suffix
    if suffix.lower() in _UNSUPPORTED_SUFFIXES or suffix in (".GZ", ".BZ2", ".ZST"):
        raise FileError(
            f"{path}: {suffix} files are not supported. Use CSV or TSV, plain or as .gz, .bz2 "
            "or .zst, or Parquet."
        )


def matching_paths(source: str | os.PathLike[str]) -> list[str]:
    """The file of that name, or else the files that match it as a pattern."""
    name = str(as_path(source))
    return [name] if os.path.exists(name) else sorted(glob.glob(name))


def read_files(source: str | os.PathLike[str]) -> tuple[Any, TextCells | None]:
    """An Arrow table of the file or files, and how to read its cells if they are untyped text."""
    paths = matching_paths(source)
    if not paths:
        raise FileError(f"There is no file {os.fspath(source)}.")
    tables, delimiters = zip(*map(_read_file, paths), strict=True)
    for path, table, delimiter in zip(paths, tables, delimiters, strict=True):
        if table.schema != tables[0].schema or delimiter != delimiters[0]:
            raise FileError(f"{path} does not have the same columns and format as {paths[0]}.")
    table = pa.concat_tables(tables)
    return table, TextCells(table, delimiters[0]) if delimiters[0] else None


def _read_file(path: str) -> tuple[Any, str | None]:
    """The table and, for a text file, its delimiter."""
    check_format(path)
    progress.report(f"Reading {path}")
    try:
        if is_parquet(path):
            from pyarrow import parquet

            return parquet.ParquetFile(path).read(), None
        return read_delimited(path)
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, pa.ArrowException, csv.Error, UnicodeError) as error:
        raise FileError(f"{path} cannot be read: {first_line(error)}") from error
