"""`read`: opens a file that needs an option."""

import os
from typing import Literal

from logitkit.arguments import checked_call, is_strict
from logitkit.design.files.options import FileOptions
from logitkit.design.streams.opening import file_stream
from logitkit.design.streams.stream import Stream
from logitkit.design.tables import Table, open_file


@checked_call
def read(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | int | None = None,
    header_row: int | None = None,
    units_row: bool = False,
    footer_rows: int | None = None,
    invalid: Literal["error", "nan"] = "error",
    memory: str | int | None = None,
    scheduler: str | None = None,
) -> Table | Stream:
    """Read a file, for use wherever data is taken. A path alone is read with these defaults.

    Rows that are skipped without being asked for are reported in a `LogitkitWarning`.

    Parameters
    ----------
    path : path or pattern
        CSV, TSV, xlsx, Parquet or svmlight.
    encoding : str
        Of a text file, such as ``"cp1252"`` or ``"utf-16"``.
    delimiter : str, optional
        One character. By default comma, tab, semicolon or ``|``, whichever fits the file.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then stand between thousands.
    sheet : str or int, optional
        The name of a workbook's sheet, or its number, counting from 1.
    header_row : int, optional
        The line or row that holds the names, counting from 1.
    units_row : bool
        Whether to skip the row under the header.
    footer_rows : int, optional
        How many rows at the end are not data. By default, totals and footnotes.
    invalid : {"error", "nan"}
        Whether a malformed line is an error, or a row in which every value is missing.
    memory : str or int, optional
        A budget such as ``"1GB"``. CSV and Parquet files then stay on disk, and are read in
        pieces when they are used; so they are, unasked, if they would not fit in memory.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then read the files.

    Examples
    --------
    >>> import logitkit as lk
    >>> flights = lk.read("examples/flights.csv", delimiter=",", header_row=1)
    >>> lk.fit("late ~ dep_delay", flights).n_used
    5000
    """
    options = FileOptions(
        encoding, delimiter, decimal, sheet, header_row, bool(units_row), footer_rows,
        strict=is_strict(invalid),
    )  # fmt: skip
    return file_stream(path, options, memory, scheduler) or open_file(path, options)
