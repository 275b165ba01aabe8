"""Tables of marginal effects and of effect curves, over the training rows or over others."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.parts import Parts, each
from logitkit.data.rows import add_each
from logitkit.design.columns import Numbers, positions
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.formulas.varying import Change
from logitkit.design.gaps import complete_rows
from logitkit.design.pieces import Lot
from logitkit.design.response import all_zero, check_counts
from logitkit.design.scoring import new_rows, new_variables
from logitkit.design.streams.mapping import mapped, needed_columns
from logitkit.design.streams.opening import as_stream
from logitkit.design.streams.stream import Stream
from logitkit.design.tables import Table, as_column, as_numbers, per_row_numbers
from logitkit.devices import to_host
from logitkit.errors import InferenceError, InputError, listed, quoted, suggestion
from logitkit.family.binomial import sigmoid
from logitkit.fitting.record import Fit
from logitkit.inference import wald
from logitkit.inference.lots import designs, training_lots, weights_of
from logitkit.inference.margins import Averages
from logitkit.inference.prevalence import population_weights
from logitkit.inference.results import Results
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

_MAX_POINTS = 10_000
# Takes a function of some rows' averages, and one that combines two of its results.
type _Over = Callable[[Callable[[Averages], Any], Callable[[Any, Any], Any]], Any]


class Population(NamedTuple):
    """The rows to average over, as the user gave them. Without `data`, the training rows."""

    data: Any
    offset: Any
    weights: Any


def margins(
    results: Results, population: Population, level: float
) -> tuple[dict[str, Any], str | None]:
    """The columns of the table, and why it has no errors, if it has none."""
    wald.quantile(level)
    with _averaging(results, population, "Averaging effects") as (over, note):
        names, effects, spreads = over(
            Averages.effects, lambda first, later: (first[0], *add_each(first[1:], later[1:]))
        )
        effect, se = effects.T.ravel(), np.linalg.norm(spreads, axis=-1).T.ravel()
        z = effect / se
    lower, upper = wald.interval(effect, se, level).T
    numbers = {"effect": effect, "se": se, "z": z, "p_value": wald.p_values(z)}
    return _labelled(results, "term", names) | numbers | {"lower": lower, "upper": upper}, note


def curve(
    results: Results, population: Population, variable: str, grid: Any, level: float
) -> tuple[dict[str, Any], str | None]:
    reach, encoding = wald.quantile(level), results.encoding
    is_formula = isinstance(encoding, FormulaEncoding)
    known = list(encoding.variables) if is_formula else encoding.column_names()  # type: ignore[union-attr]
    if not (isinstance(variable, str) and variable in known):
        hint = suggestion(str(variable), known) or f" It has {listed(known)}."
        raise InputError(f"The model has no variable {quoted(variable)}.{hint}")
    with _averaging(results, population, "An effect curve") as (over, note):
        place = known.index(variable)
        seen = over(partial(_seen, variable, place), _both_seen)
        choose = _levels if isinstance(seen, tuple) else _numbers
        values = choose(grid, variable, seen)
        sums = partial(_curve_sums, variable, place + encoding.intercept, values)
        h, rest, spreads = over(sums, add_each)
        h, rest, se = (own.T.ravel() for own in (h, rest, np.linalg.norm(spreads, axis=-1)))
        log_odds, half = np.log(h) - np.log(rest), reach * se / (h * rest)
        # As for a single row, the interval of a probability at its limit is all of 0 to 1.
        is_open = ~np.isfinite(log_odds + half) & (note is None)
        lower = np.where(is_open, 0.0, sigmoid(log_odds - half))
        upper = np.where(is_open, 1.0, sigmoid(log_odds + half))
    numbers = {"probability": h, "se": se, "lower": lower, "upper": upper}
    name = "value" if variable in (*numbers, "class") else variable
    return _labelled(results, name, values) | numbers, note


def _curve_sums(
    variable: str, column: int, values: list[Any], averages: Averages
) -> tuple[Array, ...]:
    found = []
    for done, value in enumerate(values):
        progress.report("Effect curve", done, len(values))
        if averages.varying is None:
            change = Change(np.array([column]), np.full((averages.rows.n_rows, 1), value))
        else:
            change = averages.varying.setting(variable, value)
        average, complement = averages.probability(change)
        found.append((average.values, complement, averages.spreads(average)))
    return tuple(map(np.array, zip(*found, strict=True)))


@contextmanager
def _averaging(
    results: Results, population: Population, purpose: str
) -> Iterator[tuple[_Over, str | None]]:
    fit, encoding = results.fit, results.encoding
    try:
        root, note = results.covariance.spread().root, None
    except InferenceError as refusal:
        root, note = None, str(refusal)

    def whole(X: Matrix, columns: Any, weights: Array | None, offset: Array | None) -> _Over:
        weights = np.ones(len(X)) if weights is None else weights
        shares = weights / _total(len(X), weights.sum())
        averages = Averages(fit, encoding, X, columns, shares, offset, root)
        return lambda function, _: function(averages)

    if population.data is None:
        if population.offset is not None or population.weights is not None:
            raise InputError("offset and weights belong to data, which was not given.")
        with results.training.rows(purpose, ", or pass the rows to average over as data") as fitted:
            design = fitted.design
            if design.pieces is not None:
                lots = training_lots(fit, encoding, design.pieces)
                yield _over_lots(fit, encoding, root, lots), note
            else:
                weights = population_weights(fit, design.response)
                yield whole(design.X, design.columns, weights, design.offset), note
        return
    if population.offset is not None and fit.coef.ndim == 2:
        raise InputError("An offset needs two classes: it would move all scores alike.")
    with np.errstate(all="ignore"):
        if stream := as_stream(population.data):
            yield _over_lots(fit, encoding, root, _given_lots(encoding, stream, population)), note
        else:
            X, columns, offset, table = new_rows(encoding, population.data, population.offset)
            yield whole(X, columns, _weights(population.weights, table, len(X)), offset), note


def _given_lots(encoding: Encoding, stream: Stream, population: Population) -> Parts[Lot]:
    def lot(piece: Any, given: dict[str, Any]) -> Lot:
        data, offset, table, n_rows = new_variables(encoding, piece, given["offset"])
        return Lot(
            data, np.zeros(n_rows, np.int8), _weights(given["weights"], table, n_rows), offset
        )

    by_role = {"offset": population.offset, "weights": population.weights}
    return mapped(stream, lot, needed_columns(encoding, stream.head, *by_role.values()), by_role)


def _over_lots(fit: Fit, encoding: Encoding, root: Array | None, lots: Parts[Lot]) -> _Over:
    sizes = np.array(each(lots, lambda lot: (len(lot.y), weights_of(lot).sum())))
    total = _total(*sizes.sum(axis=0))
    filled = lots.mapped(lambda lot, _: lot, [(int(i), None) for i in np.flatnonzero(sizes[:, 0])])

    def averages(lot: Lot) -> Iterator[Averages]:
        shares = weights_of(lot) / total
        for X, columns, rows in designs(encoding, lot):
            offset = None if lot.offset is None else lot.offset[rows]
            yield Averages(fit, encoding, X, columns, shares[rows], offset, root)

    def over(function: Callable[[Averages], Any], combine: Callable[[Any, Any], Any]) -> Any:
        progress.report("Averaging over the rows")
        return filled.reduce(lambda lot: reduce(combine, map(function, averages(lot))), combine)

    return over


def _weights(source: Any, table: Table | None, n_rows: int) -> Array | None:
    if source is None:
        return None
    given = per_row_numbers(source, "weights", table, n_rows)
    complete_rows([("weights", given)], False, "")
    check_counts("weights", given.values, "sampling")
    return given.values


def _total(n_rows: int, weight: float) -> float:
    if not weight:
        raise all_zero("weights") if n_rows else InputError("The data has no rows.")
    return weight


def _labelled(results: Results, heading: str, labels: list[Any]) -> dict[str, list[Any]]:
    if results.fit.coef.ndim == 1:
        return {heading: labels}
    classes = results.outcome.classes
    return {"class": [own for own in classes for _ in labels], heading: labels * len(classes)}


def _column_of(X: Matrix, place: int) -> Array:
    if isinstance(X, np.ndarray):
        return X[:, place]
    return np.asarray(to_host(X.product(np.eye(1, X.shape[1], place)[0])))


def _seen(variable: str, place: int, averages: Averages) -> Any:
    """The variable's levels, as a tuple; or else its `_extremes`."""
    varying, rows = averages.varying, averages.rows
    if varying is None or averages.columns is None:
        return _extremes(_column_of(rows.X, place)[rows.y > 0])
    if (levels := varying.levels(variable)) is not None:
        return tuple(levels)
    if isinstance(column := averages.columns[variable], Numbers):
        return _extremes(column.values[rows.y > 0])
    return tuple(column.used_labels())


def _both_seen(first: Any, later: Any) -> Any:
    if not isinstance(first, tuple):
        return _extremes(np.append(first, later))
    return first if first == later else tuple(sorted({*first, *later}))


def _extremes(values: Array) -> Array:
    """The least and the greatest, and between them one more if there is any."""
    if not len(values):
        return values.astype(np.float64)
    low, high = float(values.min()), float(values.max())
    return np.array([low, *values[(values > low) & (values < high)][:1], high])


def _numbers(grid: Any, variable: str, extremes: Any) -> list[Any]:
    """By default, evenly spaced over the range of the rows."""
    if isinstance(grid, Integral) and not isinstance(grid, bool):
        if not 2 <= int(grid) <= _MAX_POINTS:
            raise InputError(f"A grid has from 2 to {_MAX_POINTS:,} points, not {grid}.")
        count = 2 if len(extremes) == 2 else int(grid)
        return np.unique(np.linspace(extremes[0], extremes[-1], count)).tolist()  # type: ignore[no-any-return]
    grid = [grid] if np.isscalar(grid) else grid
    values: list[float] = as_numbers(as_column(grid, "grid"), "grid").values.tolist()
    if not (0 < len(values) <= _MAX_POINTS and all(map(math.isfinite, values))):
        raise InputError(f"The grid must hold from 1 to {_MAX_POINTS:,} finite numbers.")
    return values


def _levels(grid: Any, variable: str, levels: tuple[Any, ...]) -> list[Any]:
    if isinstance(grid, Integral):
        return list(levels)
    given = as_column([grid] if np.isscalar(grid) else grid, "grid", as_levels=True).as_levels()
    places = given.per_row(positions(given.labels, levels), -1)
    if not len(places) or (places < 0).any():
        raise InputError(f"The grid must hold levels of {quoted(variable)}: {listed(levels)}.")
    return [levels[place] for place in places]
