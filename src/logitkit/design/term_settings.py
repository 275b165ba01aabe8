"""`penalty_factor` and `bounds`, from the terms that they name to a value for each column."""

import math
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from logitkit.design.design import Design
from logitkit.design.encoding import FormulaEncoding
from logitkit.errors import InputError, listed, quoted, suggestion
from logitkit.typedefs import Array


def read_penalty_factors(setting: Any, design: Design) -> Array:
    """The intercept's is 0."""
    encoding = design.encoding
    factors = np.ones(encoding.n_columns + encoding.intercept)
    factors[: int(encoding.intercept)] = 0.0
    for name, columns, value in _by_column("penalty_factor", setting, design):
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(
                f"The penalty factor of {quoted(name)} must be a finite number, 0 or more, not "
                f"{quoted(value)}."
            )
        if encoding.intercept and columns == [0] and value:
            raise InputError("The intercept is never penalised. Leave it out of penalty_factor.")
        factors[columns] = value
    return factors


def read_bounds(setting: Any, design: Design) -> Array:
    """A row of lower bounds and a row of upper ones."""
    encoding = design.encoding
    bounds = np.empty((2, encoding.n_columns + encoding.intercept))
    bounds[0], bounds[1] = -math.inf, math.inf
    for name, columns, value in _by_column("bounds", setting, design):
        try:
            low, high = value
            low, high = (-math.inf if low is None else low, math.inf if high is None else high)
            is_valid = low <= high and low < math.inf and high > -math.inf
        except TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(
                f"The bounds of {quoted(name)} must be (low, high), with low no larger than high "
                f"and None for no bound, not {quoted(value)}."
            )
        if encoding.intercept and columns == [0] and (low, high) != (-math.inf, math.inf):
            raise InputError("The intercept cannot be bounded. To fix it, use an offset.")
        bounds[0, columns], bounds[1, columns] = low, high
    return bounds


def _by_column(keyword: str, setting: Any, design: Design) -> Iterator[tuple[Any, list[int], Any]]:
    """Whole factors come first, so that a setting for one of their columns overrides theirs."""
    if setting is None:
        return
    encoding, skip = design.encoding, int(design.encoding.intercept)
    is_formula = isinstance(encoding, FormulaEncoding)
    if hasattr(setting, "to_dict") and setting.ndim == 1:
        setting = setting.to_dict()
    if not isinstance(setting, Mapping):
        is_sequence = isinstance(setting, list | tuple) or getattr(setting, "ndim", 0) > 0
        if is_sequence and keyword == "bounds" and len(setting) == 2 and _is_one_pair(setting):
            yield "every term", list(range(skip, encoding.n_columns + skip)), setting
            return
        if is_formula or not is_sequence or len(setting) != encoding.n_columns:
            or_else = "" if is_formula else f", or {encoding.n_columns:,} values in column order"
            raise InputError(f"{keyword} must be a dict with terms for keys{or_else}.")
        yield from ((j, [j + skip], value) for j, value in enumerate(setting))
        return
    columns: dict[Any, list[int]] = {}
    if is_formula or not all(isinstance(key, Integral) for key in setting):
        columns = {term: [j] for j, term in enumerate(encoding.terms())}
    if isinstance(encoding, FormulaEncoding):
        columns = encoding.columns_by_term() | columns
    elif encoding.names is not None and not columns:
        columns = {name: [j + skip] for j, name in enumerate(encoding.names)}
    if is_formula:  # whose terms are respaced
        columns = {name.replace(" ", ""): own for name, own in columns.items()} | columns
    for key in sorted(setting, key=lambda key: -len(columns.get(key, [0]))):
        if str(key) in columns:
            yield key, columns[str(key)], setting[key]
        elif not is_formula and isinstance(key, Integral) and 0 <= int(key) < encoding.n_columns:
            yield key, [int(key) + skip], setting[key]
        elif not design.is_fold:  # which may lack a level
            names = encoding.column_names()
            hint = suggestion(str(key), names[:10_000]) or f" The terms are {listed(names)}."
            raise InputError(f"{keyword} names {quoted(key)}, which is not a term.{hint}")


def _is_one_pair(setting: Any) -> bool:
    return all(side is None or isinstance(side, Real) for side in setting)
