"""From Arrow arrays to columns. Every table library's values pass through here."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.design.columns import Column, Levels, Numbers, whole_as_int
from logitkit.errors import InputError, first_line, quoted
from logitkit.typedefs import Label


def to_arrow(values: Any, name: str) -> Any:
    """A pandas or Polars series, an Arrow array, a NumPy array or a list."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    library = type(values).__module__.partition(".")[0]
    if library == "pandas" and hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    try:
        array = values.to_arrow() if library == "polars" else pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{quoted(name)} must hold only numbers or only text: {first_line(error)}."
        ) from error
    # A pandas Categorical declares an order of levels even when it is not `ordered`.
    is_categorical = library == "pandas" and pa.types.is_dictionary(array.type)
    return with_declared_order(array) if is_categorical else array


def with_declared_order(array: Any) -> Any:
    """For a column that pandas called categorical. Parquet keeps the order of text only."""
    if not pa.types.is_dictionary(array.type):
        return _encoded(array)
    array = _in_one_piece(array)
    return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True)


def to_column(array: Any, name: str, as_levels: bool = False) -> Column:
    kind = array.type
    if as_levels or pa.types.is_dictionary(kind) or _is_text(kind):
        return to_levels(array, name)
    if _is_number(kind):
        values = pc.cast(array, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return Numbers(values, boolean=pa.types.is_boolean(kind))
    raise InputError(
        f"{quoted(name)} holds {kind} values. Turn it into numbers or text first"
        + (
            f", or, in a formula, write C({name}) to give each value a level."
            if pa.types.is_temporal(kind)
            else "."
        )
    )


def to_levels(array: Any, name: str) -> Levels:
    """Levels in their declared order if there is one, else sorted."""
    if not pa.types.is_dictionary(array.type):
        if _is_number(array.type) and not pa.types.is_integer(array.type):
            return to_column(array, name).as_levels()
        if pa.types.is_nested(array.type):
            raise InputError(f"{quoted(name)} holds {array.type} values, not numbers or text.")
        array = _encoded(array)
    array = _in_one_piece(array)
    indices = array.indices.cast(pa.int32())
    codes = (pc.fill_null(indices, -1) if indices.null_count else indices).to_numpy()
    return from_dictionary(codes, _labels(array.dictionary), array.type.ordered)


def from_dictionary(codes: Any, dictionary: list[Label | None], ordered: bool) -> Levels:
    """The dictionary may hold repeats, and None for missing."""
    distinct: list[Any] = [label for label in dict.fromkeys(dictionary) if label is not None]
    labels = distinct if ordered else sorted(distinct, key=lambda v: (isinstance(v, str), v))
    index = {label: position for position, label in enumerate(labels)}
    recode = np.array([index.get(label, -1) for label in dictionary] + [-1], np.int32)
    return Levels(recode.take(codes), whole_as_int(labels), ordered)


def _labels(dictionary: Any) -> list[Label | None]:
    # Dates, and the intervals of pandas.cut, are named as they print.
    plain = _is_text(dictionary.type) or _is_number(dictionary.type)
    is_extension = isinstance(dictionary.type, pa.BaseExtensionType)
    values = dictionary.to_pandas().tolist() if is_extension else dictionary.to_pylist()
    return [
        None if value is None or value != value
        else value if plain and isinstance(value, Label) and value not in (np.inf, -np.inf)
        else str(value)
        for value in values
    ]  # fmt: skip


def _encoded(array: Any) -> Any:
    kind = array.type
    if not isinstance(kind, pa.BaseExtensionType):
        return pc.dictionary_encode(array)
    import pandas as pd  # whose periods and intervals these are, and which knows their order

    return with_declared_order(pa.array(pd.Categorical(array.to_pandas())))


def _in_one_piece(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_number(kind: Any) -> bool:
    types = pa.types
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(kind) for test in tests)
