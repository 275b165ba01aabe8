"""Gaussian elimination in which zeros stay exact, so that no row or column needs a scale."""

from typing import NamedTuple

import numpy as np

from logitkit.typedefs import Array

# What is left of a sum is rounding if it is under this share of the terms' sizes.
ROUNDING = 1e-12
# In long doubles the sums add next to nothing to the rounding of their inputs.
_LONG_ROUNDING = 4e-15


class Span(NamedTuple):
    chosen: Array  # rows that span the others
    inverse: Array  # a column for each, which it takes to 1 and the other chosen rows to 0
    null_space: Array
    spare: Array  # the columns at which the null space is the identity


def clean_product(left: Array, right: Array) -> Array:
    product: Array = left @ right
    product[np.abs(product) <= _rounding(product) * (np.abs(left) @ np.abs(right))] = 0.0
    return product


def clean_difference(left: Array, right: Array) -> Array:
    difference: Array = left - right
    difference[np.abs(difference) <= _rounding(difference) * np.abs(left)] = 0.0
    return difference


def pivot(table: Array, row: int, column: int) -> Array:
    """Combines the columns so that `row` becomes a unit vector."""
    own = table[:, column] / table[row, column]
    table = clean_difference(table, np.outer(own, table[row]))
    table[:, column] = own
    return table


def leading_rows(rows: Array, log_weights: Array | None = None) -> Span:
    """Rows that span the others, the heaviest first.

    Each is the one that adds most, times its weight. So every other row is a combination of
    them in which no part weighs much more than the leading row that it belongs to.
    """
    count, size = rows.shape
    table, chosen, columns = np.vstack([rows, np.eye(size)]), [], []
    waiting = np.arange(size)
    while len(waiting) and (sizes := np.abs(table[:count, waiting])).any():
        sizes = sizes if log_weights is None else np.log(sizes) + log_weights[:, None]
        row, place = divmod(int(sizes.argmax()), len(waiting))
        table = pivot(table, row, waiting[place])
        chosen.append(row)
        columns.append(waiting[place])
        waiting = np.delete(waiting, place)
    return Span(np.array(chosen, np.intp), table[count:, columns], table[count:, waiting], waiting)


def _rounding(values: Array) -> float:
    return _LONG_ROUNDING if np.finfo(values.dtype).eps < 1e-17 else ROUNDING
