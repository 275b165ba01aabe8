"""Tables of marginal effects and of effect curves, over the training rows or over others."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.design.columns import Column, Numbers, positions
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.gaps import complete_rows
from logitkit.design.response import check_weights
from logitkit.design.scoring import new_rows
from logitkit.design.tables import as_column, as_numbers, per_row_numbers
from logitkit.design.varying import Change
from logitkit.devices import to_host
from logitkit.errors import InferenceError, InputError, listed, quoted, suggestion
from logitkit.family.binomial import sigmoid
from logitkit.inference import wald
from logitkit.inference.margins import Averages
from logitkit.inference.prevalence import population_weights
from logitkit.inference.results import Results
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

_MAX_POINTS = 10_000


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
    with _averages(results, population, "Averaging effects") as (averages, _, note):
        names, effects, errors = averages.effects()
        effect, se = effects.T.ravel(), errors.T.ravel()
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
    with _averages(results, population, "An effect curve") as (averages, columns, note):
        varying, rows, place = averages.varying, averages.rows, known.index(variable)
        if varying is None or columns is None:
            values = _numbers(grid, variable, Numbers(_column_of(rows.X, place)), rows.y)
        elif (levels := varying.levels(variable)) is not None:
            values = _levels(grid, variable, levels)
        else:
            values = _numbers(grid, variable, columns[variable], rows.y)
        found = np.empty((3, rows.n_scores, len(values)))
        for done, value in enumerate(values):
            progress.report("Effect curve", done, len(values))
            if varying is None:
                at = np.array([place + encoding.intercept])
                change = Change(at, np.full((rows.n_rows, 1), value))
            else:
                change = varying.setting(variable, value)
            average, complement = averages.probability(change)
            found[..., done] = average.values, complement, averages.errors(average)
        h, rest, se = found.reshape(3, -1)
        log_odds, half = np.log(h) - np.log(rest), reach * se / (h * rest)
        # As for a single row, the interval of a probability at its limit is all of 0 to 1.
        is_open = ~np.isfinite(log_odds + half) & (note is None)
        lower = np.where(is_open, 0.0, sigmoid(log_odds - half))
        upper = np.where(is_open, 1.0, sigmoid(log_odds + half))
    numbers = {"probability": h, "se": se, "lower": lower, "upper": upper}
    name = "value" if variable in (*numbers, "class") else variable
    return _labelled(results, name, values) | numbers, note


@contextmanager
def _averages(
    results: Results, population: Population, purpose: str
) -> Iterator[tuple[Averages, dict[str, Column] | None, str | None]]:
    fit, encoding = results.fit, results.encoding
    try:
        root, note = results.covariance.spread().root, None
    except InferenceError as refusal:
        root, note = None, str(refusal)
    if population.data is None:
        if population.offset is not None or population.weights is not None:
            raise InputError("offset and weights belong to data, which was not given.")
        with results.training.whole_rows(
            purpose, ", or pass the rows to average over as data"
        ) as fitted:
            X, columns, design = fitted.design.X, fitted.design.columns, fitted.design
            weights, offset = population_weights(fit, design.response), design.offset
            yield Averages(fit, encoding, X, columns, weights, offset, root), columns, note
        return
    with np.errstate(all="ignore"):
        X, columns, offset, table = new_rows(encoding, population.data, population.offset)
        if not len(X):
            raise InputError("The data has no rows.")
        if offset is not None and fit.coef.ndim == 2:
            raise InputError("An offset needs two classes: it would move all scores alike.")
        weights = None
        if population.weights is not None:
            given = per_row_numbers(population.weights, "weights", table, len(X))
            complete_rows([("weights", given)], False, "")
            check_weights(weights := given.values, None, "sampling")
        yield Averages(fit, encoding, X, columns, weights, offset, root), columns, note


def _labelled(results: Results, heading: str, labels: list[Any]) -> dict[str, list[Any]]:
    if results.fit.coef.ndim == 1:
        return {heading: labels}
    classes = results.outcome.classes
    return {"class": [own for own in classes for _ in labels], heading: labels * len(classes)}


def _column_of(X: Matrix, place: int) -> Array:
    if isinstance(X, np.ndarray):
        return X[:, place]
    return np.asarray(to_host(X.product(np.eye(1, X.shape[1], place)[0])))


def _numbers(grid: Any, variable: str, column: Column, weights: Array) -> list[Any]:
    """By default, evenly spaced over the range of the rows."""
    if not isinstance(column, Numbers):
        return _levels(grid, variable, column.used_labels())
    if isinstance(grid, Integral) and not isinstance(grid, bool):
        if not 2 <= int(grid) <= _MAX_POINTS:
            raise InputError(f"A grid has from 2 to {_MAX_POINTS:,} points, not {grid}.")
        seen = column.values[weights > 0]
        low, high = float(seen.min()), float(seen.max())
        is_pair = ((seen == low) | (seen == high)).all()
        return np.unique(np.linspace(low, high, 2 if is_pair else int(grid))).tolist()  # type: ignore[no-any-return]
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
