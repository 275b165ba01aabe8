"""Looks for identifiers among the columns of rows that lie in parts."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from logitkit.data.parts import Parts
from logitkit.data.sketch import count_distinct, hashed, least_keys
from logitkit.design.columns import Column, Levels, Numbers
from logitkit.design.formulas.sample import least
from logitkit.design.slips import Variety, are_whole, refuse_identifier, whole_span
from logitkit.design.streams.slab import Slab
from logitkit.typedefs import Array


def refuse_identifiers(
    parts: Parts[Slab], example: Mapping[str, Column], names: list[str], n_rows: int, total: float
) -> None:
    numeric = [name for name in names if isinstance(example[name], Numbers)]

    def ends(slab: Slab) -> Array:
        spans = [whole_span(_values(slab.stored(name))) for name in numeric]
        return np.array([(low, -high) for low, high in spans])

    found = parts.reduce(ends, least) if numeric else ()
    spans = {name: (low, -high) for name, (low, high) in zip(numeric, found, strict=True)}
    for name in names:
        count = partial(_count_distinct, parts, name, n_rows)
        refuse_identifier(Variety(n_rows, spans.get(name), count), name, total)


def _count_distinct(parts: Parts[Slab], name: str, n_rows: int) -> int:
    def sketch(slab: Slab) -> tuple[Array, bool]:
        values = _values(slab.columns[name])
        return least_keys(hashed(values)), are_whole(values)

    keys, is_whole = parts.reduce(sketch, lambda a, b: (least_keys(a[0], b[0]), a[1] and b[1]))
    return min(count_distinct(keys), n_rows) * is_whole


def _values(column: Column) -> Array:
    return column.codes if isinstance(column, Levels) else column.values
