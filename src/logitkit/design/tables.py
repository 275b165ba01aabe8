"""Named columns from any table or file, converted only when they are asked for."""

from __future__ import annotations

import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arguments import as_path
from logitkit.design.columns import Column, Levels, Numbers, tidy
from logitkit.design.files.options import FileOptions, reading_with
from logitkit.design.streams.stream import Stream, is_streamed
from logitkit.devices import to_host
from logitkit.errors import (
    IN_PARTS,
    InputError,
    LogitkitWarning,
    counted,
    listed,
    quoted,
    suggestion,
)
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.design.files.cells import TextCells
    from logitkit.design.files.grid import Grid

_MOST_SUGGESTED = 20_000


class Table:
    """`fetch(i)` gives the values of column i. `text` reads them if they are a file's text cells.

    A table that came from a file has its `grid`, and its names need not be spelled exactly.
    """

    def __init__(
        self,
        names: Sequence[Any],
        n_rows: int,
        fetch: Callable[[int], Any],
        text: TextCells | None = None,
        index: Collection[str] = (),
        row_labels: Any = None,
        grid: Grid | None = None,
    ) -> None:
        self.row_labels = row_labels  # a pandas index
        self._headers = [str(name) for name in names]
        self.names = [
            (tidy(name) or f"Unnamed: {j}") if text else name
            for j, name in enumerate(self._headers)
        ]
        self.n_rows, self._fetch, self.text, self.grid = n_rows, fetch, text, grid
        self.notes = [str(note) for note in grid.notes] if grid else []
        # pandas stores its index as columns, which a data frame would not count among its own.
        self.features = [name for name in self.names if name not in index]
        self._positions = _positions(self.names)

    def __repr__(self) -> str:
        return f"<Table of {counted(self.n_rows, 'row')}: {listed(self.names, 12)}>"

    def has(self, name: str) -> bool:
        return bool(self._find(name))

    def require(self, names: Sequence[str]) -> None:
        absent = [name for name in names if not self.has(name)]
        if absent:
            hint = suggestion(absent[0], self.names[:_MOST_SUGGESTED])
            if not hint:
                hint = f" It has {listed(self.names, 12)}."
                if self.text and len(absent) == len(names):
                    hint += f" If those are not the names, use {reading_with('header_row', 2)}."
            raise InputError(f"The data has no column {listed(absent)}.{hint}")
        meant: dict[int, str] = {}
        for name in names if self.grid else ():
            position = self._find(name)[0]
            if (other := meant.setdefault(position, name)) != name:
                raise InputError(
                    f"The data has one column, {quoted(self.names[position])}, for both "
                    f"{quoted(other)} and {quoted(name)}."
                )

    def features_as(self, spellings: Iterable[str]) -> list[str]:
        """The features, under the given spelling for those that have one."""
        found = ((self._find(name), name) for name in spellings)
        respelled = {self.names[at[0]]: name for at, name in found if len(at) == 1}
        return [respelled.get(name, name) for name in self.features]

    def column(self, name: str, as_levels: bool = False) -> Column:
        """The column as whatever its values make it, unless `as_levels`."""
        if self.text:
            return self.text.column(self._values(name), name, self.header(name), as_levels)
        return as_column(self._values(name), name, as_levels)

    def classes(self, name: str, as_levels: bool = False) -> Column:
        """The column as an outcome, whose labels must come back as they were spelled."""
        if self.text:
            return self.text.classes(self._values(name), name, self.header(name), as_levels)
        return self.column(name, as_levels)

    def levels(self, name: str) -> Levels:
        """The column as labels; a text file's are as spelled."""
        if self.text:
            return self.text.levels(self._values(name), name)
        return self.column(name, as_levels=True).as_levels()

    def numbers(self, name: str, strict: bool = True) -> Numbers:
        """The column as numbers. A cell that is not one is an error if `strict`, else NaN."""
        if self.text:
            return self.text.numbers(self._values(name), name, self.header(name), strict)
        return as_numbers(self.column(name), name, strict)

    def detached(self, names: Sequence[str]) -> Table:
        """Only those columns, in a form that can be pickled."""
        return Table(names, self.n_rows, [*map(self._values, names)].__getitem__, self.text)

    @cached_property
    def _folded_positions(self) -> dict[str, list[int]]:
        return _positions(map(_folded, self.names))

    def _find(self, name: str) -> list[int]:
        exact = self._positions.get(tidy(name) if self.text else name, [])
        return exact if exact or not self.grid else self._folded_positions.get(_folded(name), [])

    def header(self, name: str) -> str:
        """The column's name as the data spells it."""
        return self._headers[self._position(name)]

    def _values(self, name: str) -> Any:
        return self._fetch(self._position(name))

    def _position(self, name: str) -> int:
        if not (found := self._find(name)):
            self.require([name])
        if len(found) > 1:
            spellings = dict.fromkeys(self.names[position] for position in found)
            which = f": {listed(spellings)}" if len(spellings) > 1 else ""
            raise InputError(f"The data has more than one column named {quoted(name)}{which}.")
        return found[0]


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions


def _folded(name: str) -> str:
    """A name without its case, accents, or marks between words. x1_1 stays apart from x11."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.strip()).casefold())
    spaced = re.sub(r"(?<=[^\W_])[\s_.-]+(?=[^\W_])", " ", bare)
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


def is_table(data: Any) -> bool:
    """Whether `data` has named columns, or is the path of a file."""
    if isinstance(data, DeviceMatrix):  # its `columns` is a method
        return False
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if hasattr(data, "tocsr"):  # one of SciPy's formats is a dict
        return False
    kinds = (str, os.PathLike, Mapping, Table, Stream)
    return isinstance(data, kinds) or hasattr(type(data), "columns")


def open_file(path: str | os.PathLike[str], options: FileOptions) -> Table:
    from logitkit.design.files.reading import read_table

    table = read_table(path, options)
    for note in table.notes:
        warnings.warn(note, LogitkitWarning, stacklevel=4)
    return table


def open_table(data: Any, strict: bool = True) -> Table:
    """Unless `strict`, a file's malformed line is a row without values."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return open_file(data, FileOptions(strict=strict))
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _mapping_table(data)
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    if library == "polars" and hasattr(data, "to_series"):
        return Table(data.columns, len(data), data.to_series)
    if hasattr(data, "iloc") and hasattr(data, "columns") and not library.startswith("dask"):
        names, is_unique = data.columns, data.columns.is_unique
        return Table(
            names, len(data), lambda i: data[names[i]] if is_unique else data.iloc[:, i],
            row_labels=data.index,
        )  # fmt: skip
    if library == "pyarrow" and hasattr(data, "column_names"):
        return arrow_table(data)
    if is_streamed(data):
        raise InputError(f"This does not work on {IN_PARTS}. Give it a sample that is in memory.")
    raise InputError(
        "The data must be a pandas, Polars or Arrow table, a dict of columns, or the path of a "
        f"file, not {type(data).__name__}."
    )


def lasting_reference(data: Any, table: Table) -> Any:
    """What to open in order to see `data` again. A pipe cannot be read twice."""
    if not isinstance(data, str | os.PathLike):
        return data
    path = as_path(data).absolute()
    return table if path.exists() and not path.is_file() else path


def arrow_table(table: Any, text: TextCells | None = None, grid: Grid | None = None) -> Table:
    from logitkit.design.arrow import with_declared_order

    metadata = table.schema.pandas_metadata or {}
    described = metadata.get("columns", [])
    index = [name for name in metadata.get("index_columns", []) if isinstance(name, str)]
    declared = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
    names = table.column_names

    def fetch(i: int) -> Any:
        return with_declared_order(table.column(i)) if names[i] in declared else table.column(i)

    return Table(names, table.num_rows, fetch, text, index, grid=grid)


def _mapping_table(data: Mapping[Any, Any]) -> Table:
    """A single value counts as a column of one row, so that one record can be scored."""
    columns = [
        values if hasattr(values, "__len__") and not isinstance(values, str) else [values]
        for values in data.values()
    ]
    lengths = sorted({len(values) for values in columns})
    if len(lengths) > 1:
        raise InputError(f"The columns differ in length: {listed(lengths)}.")
    return Table(list(data), lengths[0] if lengths else 0, columns.__getitem__)


def as_column(values: Any, name: str, as_levels: bool = False) -> Column:
    """Any one-dimensional collection. Plain numbers keep their type and do not need Arrow."""
    if hasattr(values, "iloc") and values.shape[1:] == (1,):
        values = values.iloc[:, 0]
    plain = plain_array(values, name)
    if plain is not None and plain.dtype.kind in "biuf" and not as_levels:
        if not plain.dtype.isnative or plain.dtype.kind == "f":
            plain = plain.astype(np.float64, copy=False)
        return Numbers(plain, boolean=plain.dtype.kind == "b")
    from logitkit.design.arrow import to_arrow, to_column

    keep = plain is None or isinstance(values, list | tuple)  # NumPy would make NaN "nan"
    return to_column(to_arrow(values if keep else plain, name), name, as_levels)


def plain_array(values: Any, name: str) -> Array | None:
    """`values` as a NumPy vector, unless it has a type of its own that NumPy would lose."""
    if isinstance(values, np.ma.MaskedArray):
        return None
    if hasattr(values, "iloc") and values.ndim == 1:
        if not isinstance(values.dtype, np.dtype) or values.dtype == object:
            return None
    elif type(values).__module__.startswith(("pandas", "polars", "pyarrow")) and not is_table(
        values
    ):
        return None
    try:
        array = np.asarray(to_host(values))
    except ValueError:
        array = np.empty(())
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{quoted(name)} must hold one value per row, not shape {array.shape}.")
    return array


def as_numbers(column: Column, name: str, strict: bool = True) -> Numbers:
    """The column in float64."""
    if isinstance(column, Numbers):
        return Numbers(column.values.astype(np.float64, copy=False), column.boolean)
    from logitkit.design.files.cells import spelled_numbers

    return spelled_numbers(column, name, strict)


def per_row_numbers(
    source: Any, role: str, table: Table | None, n_rows: int, strict: bool = True
) -> Numbers:
    """Weights, trials or offsets: from a column name, an array, or one number for all rows."""
    if isinstance(source, str):
        if table is None:
            raise InputError(f"{role} names a column, {quoted(source)}, but X has no column names.")
        return table.numbers(source, strict)
    if np.isscalar(source):
        source = np.full(n_rows, source)
    column = as_numbers(as_column(source, role), role, strict)
    if len(column) != n_rows:
        raise InputError(f"{role} has {len(column):,} values, but the data has {n_rows:,} rows.")
    return column
