"""Lays the factors' values out as a design matrix. Many levels stay codes, and get no dummies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.design.columns import Levels, Numbers
from logitkit.design.encoding import Block, Factor, FormulaEncoding, Part, first_fastest
from logitkit.design.formulas.evaluation import Values
from logitkit.design.formulas.expressions import Variable, parse_expression
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

# Codes pay from this many dummies in a large design, and from this many in any.
_SOME_DUMMIES, _LARGE_CELLS, _MANY_DUMMIES = 16, 200_000, 200
_LEAST_CODED_LEVELS = 3


def assemble(
    encoding: FormulaEncoding, values: Sequence[Values], rows: slice, among: int | None = None,
    dense: Array | None = None,
) -> Matrix:  # fmt: skip
    """The design of `rows`, without the intercept. A code of -1 is zero in all its columns.

    It is laid out as that of `among` rows would be, so that the pieces of one design are alike.
    `dense` has the `plain_columns`, if they lie side by side already.
    """
    n_rows, blocks = rows.stop - rows.start, list(encoding.all_blocks())
    is_coded, widths = _coded_blocks(encoding, among or n_rows), list(map(encoding.width, blocks))
    dense_at = np.flatnonzero(~np.repeat(is_coded, widths).astype(bool))
    if dense is None:
        dense = np.empty((n_rows, len(dense_at)), order="F")
        uncoded = [block for block, coded in zip(blocks, is_coded, strict=True) if not coded]
        _fill(dense, encoding, uncoded, values, rows)
    if not any(is_coded):
        return dense

    from scipy.sparse import csr_array

    from logitkit.matrix.sparse import Sparse

    firsts = np.cumsum([0, *widths]).tolist()
    entries = [
        (start + places, factors)
        for block, coded, start in zip(blocks, is_coded, firsts, strict=False)
        if coded
        for places, factors in _entries(encoding, block, values, rows)
    ]
    size, only_ones = n_rows * len(entries), all(data.dtype == bool for _, data in entries)
    index = np.int32 if size < 2**31 else np.int64
    indices = np.empty((n_rows, len(entries)), index)
    data = np.empty(indices.shape, np.float32 if only_ones else np.float64)
    for slot, (places, factors) in enumerate(entries):
        indices[:, slot], data[:, slot] = places, factors
    starts = np.arange(0, size + 1, len(entries), dtype=index)
    csr = csr_array((data.ravel(), indices.ravel(), starts), shape=(n_rows, sum(widths)))
    spans = [range(start, start + width) for start, width in zip(firsts, widths, strict=False)]
    single = (
        s
        for s, b, c in zip(spans, blocks, is_coded, strict=True)
        if c and len(s) == _n_codes(encoding, b)
    )
    return replace(
        Sparse.of(csr, dense, dense_at), exclusive=max(single, key=len, default=range(0))
    )


def plain_columns(encoding: FormulaEncoding, n_rows: int) -> list[str] | None:
    """The names of the design's dense columns, if each is a variable as it stands."""
    names = []
    pairs = zip(encoding.all_blocks(), _coded_blocks(encoding, n_rows), strict=True)
    for part, *others in (block for block, coded in pairs if not coded):
        factor = encoding.factors[part.factor]
        root = parse_expression(factor.expression).root
        if others or factor.levels is not None or not isinstance(root, Variable):
            return None
        names.append(root.name)
    return names


def _fill(
    dense: Array, encoding: FormulaEncoding, blocks: list[Block], values: Sequence[Values],
    rows: slice,
) -> None:  # fmt: skip
    columns = iter(dense.T)
    for block in blocks:
        parts = [_columns(encoding.factors[p.factor], values[p.factor], p, rows) for p in block]
        for first, *others in first_fastest(parts):
            column = next(columns)
            column[:] = first()
            for other in others:
                column *= other()


def stored_per_row(encoding: FormulaEncoding, n_rows: int) -> int:
    """How many values `assemble` keeps for each of this many rows."""
    pairs = zip(encoding.all_blocks(), _coded_blocks(encoding, n_rows), strict=True)
    return sum(encoding.width(b) // (_n_codes(encoding, b) if coded else 1) for b, coded in pairs)


def _coded_blocks(encoding: FormulaEncoding, n_rows: int) -> list[bool]:
    blocks = list(encoding.all_blocks())
    suited = [
        encoding.width(b) > 0 and _n_codes(encoding, b) >= _LEAST_CODED_LEVELS for b in blocks
    ]
    dummies = sum(encoding.width(b) for b, suits in zip(blocks, suited, strict=True) if suits)
    least = _SOME_DUMMIES if n_rows * encoding.n_columns > _LARGE_CELLS else _MANY_DUMMIES
    return suited if dummies >= least else [False] * len(blocks)


def _n_codes(encoding: FormulaEncoding, block: Block) -> int:
    factors = ((encoding.factors[part.factor], part.reduced) for part in block)
    return math.prod(f.width(reduced) for f, reduced in factors if f.has_dummies(reduced))


def _entries(
    encoding: FormulaEncoding, block: Block, values: Sequence[Values], rows: slice
) -> list[tuple[Array, Array]]:
    """For each entry that the block has in a row: its column within the block, and its value."""
    choices, stride = [], 1
    for part in block:
        factor, own = encoding.factors[part.factor], values[part.factor]
        if isinstance(own, Levels) and factor.has_dummies(part.reduced):
            places = own.codes[rows].astype(np.int32, copy=False)
            present = places >= 0
            if part.reduced:
                present &= places != factor.reference
                places = places - (places > factor.reference)
            choices.append([(places * present * stride, present)])
        else:
            columns = _columns(factor, own, part, rows)
            choices.append([(np.array(i * stride), column()) for i, column in enumerate(columns)])
        stride *= factor.width(part.reduced)
    return [
        (sum((p for p, _ in others), first[0]), math.prod((v for _, v in others), start=first[1]))
        for first, *others in first_fastest(choices)
    ]


def _columns(factor: Factor, values: Values, part: Part, rows: slice) -> list[Callable[[], Array]]:
    """A function for each column, so that a factor's dummies never exist all at once."""
    if isinstance(values, Levels):
        codes = values.codes[rows]
        if part.reduced and factor.contrast is not None:
            return [partial(np.append(c, 0.0).take, codes) for c in factor.contrast.matrix.T]
        return [partial(np.equal, codes, level) for level in factor.coded_levels(part.reduced)]
    columns = [values.values] if isinstance(values, Numbers) else values.values()
    return [column[rows].view for column in columns]
