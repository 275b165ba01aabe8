"""`fit`: checks its arguments and hands over."""

from __future__ import annotations

from numbers import Real
from typing import Any, Literal

import numpy as np

from logitkit.arguments import checked_alpha, checked_call
from logitkit.design.design import Design, Reading
from logitkit.design.from_arrays import design_from_arrays
from logitkit.design.gaps import complete_rows, faulty_columns
from logitkit.design.response import Weighting
from logitkit.errors import InputError, NonFiniteError, quoted
from logitkit.fitting.estimate import estimate
from logitkit.fitting.options import Options
from logitkit.inference.covariance import Covariance
from logitkit.model import Model
from logitkit.solvers.gradient_descent import GradientDescent


@checked_call
def fit(
    formula_or_X: Any = None,
    data_or_y: Any = None,
    /,
    *,
    formula: str | None = None,
    data: Any = None,
    X: Any = None,
    y: Any = None,
    positive: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    missing: Literal["error", "drop"] = "error",
    intercept: bool = True,
    alpha: float = 0.0,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    solver: GradientDescent | Literal["auto", "gd"] | None = None,
) -> Model:
    """Fit a binary logistic regression: `fit(formula, data)` or `fit(X, y)`.

    Parameters
    ----------
    formula : str
        Such as ``"late ~ dep_delay + np.log(distance) + carrier"``.
    data : table or path
        A pandas, Polars or Arrow table, a dict of columns, or a CSV, TSV or Parquet file.
    X : array or table
        A row per observation, without a column of ones. It is never modified.
    y : array
        The outcome: two labels, or with `trials` a count of successes.
    positive : label, optional
        The outcome value that is the event. By default the later of the two.
    weights : str or array, optional
        How often each row occurred, in whole numbers.
    sampling_weights : str or array, optional
        Survey or inverse-probability weights. Standard errors are then sandwich errors.
    trials : str or array, optional
        The outcome counts successes out of this many.
    offset : str or array, optional
        Added to each row's log odds. Predicting needs it too.
    missing : {"error", "drop"}
        Whether a missing value is an error, or its row is left out.
    intercept : bool
        For `X, y`. In a formula, write ``- 1``.
    alpha, l1_ratio : float
        With ``l1_ratio=0``, minimise the mean loss + alpha · ‖θ‖² / 2.
    standardize : bool
        Whether the penalty acts on columns scaled by their standard deviation.
    solver : GradientDescent, optional
        By default a second-order method is chosen from the size of the problem.

    Examples
    --------
    >>> import logitkit as lk
    >>> doses = {"dose": [1, 2, 3, 4], "died": [1, 4, 9, 13], "tested": [20, 20, 20, 20]}
    >>> model = lk.fit("died ~ dose", doses, trials="tested")
    >>> model.predict({"dose": [1, 4]}).tolist()
    [0, 1]
    """
    first, second = _only(formula_or_X, formula, X), _only(data_or_y, data, y)
    if missing not in ("error", "drop"):
        raise InputError(f"missing must be 'error' or 'drop', not {quoted(missing)}.")
    weighting: Weighting = "none" if weights is None else "frequency"
    if sampling_weights is not None:
        if weights is not None:
            raise InputError("Give weights or sampling_weights, not both.")
        weights, weighting = sampling_weights, "sampling"
    reading = Reading(
        positive, weights, trials, offset, weighting, missing, _flag("intercept", intercept)
    )
    options = Options(
        _ridge_alpha(alpha, l1_ratio), _flag("standardize", standardize), _descent(solver)
    )
    if not isinstance(first, str) or X is not None:
        return fit_design(design_from_arrays(first, second, reading), options)
    if not intercept:
        raise InputError("In a formula, leave the intercept out with - 1, as in 'y ~ x - 1'.")
    from logitkit.design.from_formula import design_from_formula

    return fit_design(design_from_formula(first, second, reading), options)


def fit_design(design: Design, options: Options) -> Model:
    """The part that all doors share."""
    try:
        record, optimum = estimate(design, options)
    except NonFiniteError:
        names = design.encoding.terms()[int(design.encoding.intercept) :]
        complete_rows(faulty_columns(design.X, names), drop=False)  # raises, naming them
        raise
    covariance = Covariance.of(record, optimum, design)
    return Model(record, design.encoding, design.outcome, covariance, optimum.solution.history)


def _only(*spellings: Any) -> Any:
    given = [value for value in spellings if value is not None]
    if len(given) != 1:
        raise InputError("Call fit(formula, data) or fit(X, y).")
    return given[0]


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {quoted(value)}.")
    return bool(value)


def _ridge_alpha(alpha: Any, l1_ratio: Any) -> float:
    strength = checked_alpha(alpha)
    if not (isinstance(l1_ratio, float | Real) and 0 <= float(l1_ratio) <= 1):
        raise InputError(f"l1_ratio must lie between 0 and 1, not {quoted(l1_ratio)}.")
    if strength and l1_ratio:
        raise InputError("Lasso and elastic net are not available yet. For ridge, add l1_ratio=0.")
    return strength


def _descent(solver: Any) -> GradientDescent | None:
    if solver is None or isinstance(solver, GradientDescent):
        return solver
    if solver not in ("auto", "gd"):
        raise InputError(
            f"solver must be 'auto', 'gd' or a GradientDescent(...), not {quoted(solver)}."
        )
    return GradientDescent() if solver == "gd" else None
