"""Moves a model from a sample that was drawn by outcome to a population of known shares."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np

from logitkit.design.columns import positions
from logitkit.design.response import Outcome, Response
from logitkit.errors import InferenceError, InputError, listed, quoted
from logitkit.fitting.record import Fit
from logitkit.typedefs import Array


def moved(fit: Fit, outcome: Outcome, intercept: bool, prevalence: Any) -> Fit:
    """Drawing by outcome multiplies every row's odds by one factor, so only the intercept moves."""
    if not intercept:
        raise InferenceError("Only a model with an intercept can be moved to another prevalence.")
    target = replace(fit, prevalence=_shares(outcome, prevalence))
    shift = target.intercept_shift() - fit.intercept_shift()

    def shifted(coef: Array) -> Array:
        coef = coef.copy()
        coef[..., 0] += shift
        return coef

    limit = fit.limit and replace(fit.limit, finite=shifted(fit.limit.finite))
    return replace(target, coef=shifted(fit.coef), limit=limit)


def class_totals(y: Array, weights: Array | None, n_classes: int) -> Array:
    """The weight of each class or, of two, that of the others and of the events."""
    weights = np.ones(len(y)) if weights is None else weights
    if n_classes > 2:
        return np.bincount(y.astype(np.intp), weights, n_classes).astype(np.float64)
    return np.array([weights @ (1 - y), weights @ y])


def class_factors(fit: Fit, totals: Array) -> Array | None:
    """How many rows of the population one of each class stands for, if the fit was moved."""
    if not fit.prevalence:
        return None
    return np.asarray(np.array(fit.prevalence) * totals.sum() / np.where(totals > 0, totals, 1.0))


def population_weights(fit: Fit, response: Response) -> Array | None:
    y, weights = response.y, response.weights
    if not fit.prevalence:
        return weights
    return times_factors(
        class_factors(fit, class_totals(y, weights, len(fit.prevalence))), y, weights
    )


def times_factors(factors: Array | None, y: Array, weights: Array | None) -> Array | None:
    if factors is None:
        return weights
    own = factors[y.astype(np.intp)] if len(factors) > 2 else factors[0] * (1 - y) + factors[1] * y
    return np.asarray(own if weights is None else own * weights)


def _shares(outcome: Outcome, given: Any) -> tuple[float, ...]:
    if outcome.event is not None:
        if not (isinstance(given, Real) and 0 < cast(float, given) < 1):
            raise InputError(f"The prevalence must lie between 0 and 1, not {quoted(given)}.")
        return 1 - float(given), float(given)
    try:
        given = dict(given.items()) if hasattr(given, "items") else given  # a pandas Series too
        shares = np.array(list(given.values()) if isinstance(given, Mapping) else given, np.float64)
        if isinstance(given, Mapping):
            places = positions(given, outcome.classes)
            shares = (
                shares[np.argsort(places)]
                if sorted(places) == [*range(len(places))]
                else shares[:0]
            )
    except TypeError, ValueError, OverflowError:
        shares = np.empty(0)
    if shares.shape != (len(outcome.classes),) or not (
        shares.min() > 0 and abs(shares.sum() - 1) < 1e-3
    ):
        raise InputError(
            f"The prevalence must give each of {listed(outcome.classes)} a share above 0, in a "
            "list or a dict, and the shares must sum to 1."
        )
    return tuple((shares / shares.sum()).tolist())
