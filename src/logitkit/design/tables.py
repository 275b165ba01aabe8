"""Named columns from any table or file, converted only when they are asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arguments import as_path
from logitkit.design.columns import Column, Levels, Numbers, tidy
from logitkit.errors import InputError, listed, quoted, suggestion
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.design.cells import TextCells


class Table:
    """`fetch(i)` gives the values of column i. `text` reads them if they are a text file's."""

    def __init__(
        self,
        names: Sequence[Any],
        n_rows: int,
        fetch: Callable[[int], Any],
        text: TextCells | None = None,
        index: Collection[str] = (),
        row_labels: Any = None,
    ) -> None:
        self.row_labels = row_labels  # a pandas index
        self.names = [tidy(str(name)) if text else str(name) for name in names]
        self.n_rows, self._fetch, self._text = n_rows, fetch, text
        # pandas stores its index as columns, which a data frame would not count among its own.
        self.features = [name for name in self.names if name not in index]
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._positions.setdefault(name, []).append(position)

    def require(self, names: Sequence[str]) -> None:
        absent = [name for name in names if self._key(name) not in self._positions]
        if absent:
            hint = suggestion(absent[0], self.names) or f" It has {listed(self.names, 12)}."
            raise InputError(f"The data has no column {listed(absent)}.{hint}")

    def column(self, name: str, as_levels: bool = False) -> Column:
        """The column as whatever its values make it, unless `as_levels`."""
        if self._text:
            return self._text.column(self._values(name), name, as_levels)
        return as_column(self._values(name), name, as_levels)

    def levels(self, name: str) -> Levels:
        """The column as labels; a text file's are as spelled."""
        if self._text:
            return self._text.levels(self._values(name), name)
        return self.column(name, as_levels=True).as_levels()

    def numbers(self, name: str, strict: bool = True) -> Numbers:
        """The column as numbers. A cell that is not one is an error if `strict`, else NaN."""
        if self._text:
            return as_numbers(self._text.numbers(self._values(name), name), name, strict)
        return as_numbers(self.column(name), name, strict)

    def _key(self, name: str) -> str:
        return tidy(name) if self._text else name

    def _values(self, name: str) -> Any:
        self.require([name])
        if len(self._positions[self._key(name)]) > 1:
            raise InputError(f"The data has more than one column named {quoted(name)}.")
        return self._fetch(self._positions[self._key(name)][0])


def is_table(data: Any) -> bool:
    """Whether `data` has named columns, or is the path of a file."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if hasattr(data, "tocsr"):  # one of SciPy's formats is a dict
        return False
    return isinstance(data, str | os.PathLike | Mapping | Table) or hasattr(type(data), "columns")


def open_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from logitkit.design.files import read_files

        return arrow_table(*read_files(data))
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
        return arrow_table(data, None)
    raise InputError(
        "The data must be a pandas, Polars or Arrow table, a dict of columns, or the path of a "
        f"CSV or Parquet file, not {type(data).__name__}."
    )


def lasting_reference(data: Any, table: Table) -> Any:
    """What to open in order to see `data` again. A pipe cannot be read twice."""
    if not isinstance(data, str | os.PathLike):
        return data
    path = as_path(data).absolute()
    return table if path.exists() and not path.is_file() else path


def arrow_table(table: Any, text: TextCells | None) -> Table:
    from logitkit.design.arrow import with_declared_order

    metadata = table.schema.pandas_metadata or {}
    described = metadata.get("columns", [])
    index = [name for name in metadata.get("index_columns", []) if isinstance(name, str)]
    declared = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
    names = table.column_names

    def fetch(i: int) -> Any:
        return with_declared_order(table.column(i)) if names[i] in declared else table.column(i)

    return Table(names, table.num_rows, fetch, text, index)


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
        array = np.asarray(values)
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
    from logitkit.design.cells import spelled_numbers

    values, stray = spelled_numbers(column)
    if strict and stray.any():
        row = int(np.argmax(stray))
        raise InputError(
            f"{quoted(name)} must hold numbers, but data row {row + 1:,} holds "
            f"{quoted(column.labels[column.codes[row]])}."
        )
    return Numbers(values)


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
