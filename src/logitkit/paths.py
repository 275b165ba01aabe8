"""`path` and `cv`: the fits along a sequence of penalties, and the choice of one."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from logitkit.api import fit, fit_design
from logitkit.arguments import check_keyword, check_whole, checked_call
from logitkit.design.design import Design
from logitkit.design.encoding import Encoding
from logitkit.design.limits import MAX_ALPHAS, check_memory
from logitkit.errors import InputError, quoted
from logitkit.fitting.cross_validation import held_out_losses
from logitkit.fitting.estimate import computing
from logitkit.fitting.folds import make_folds
from logitkit.fitting.options import Options
from logitkit.fitting.path.tracing import default_alphas, trace
from logitkit.fitting.problem import Problem, pose
from logitkit.inference.results import RowColumns
from logitkit.model import Model
from logitkit.output.progress_line import showing_progress
from logitkit.progress import report
from logitkit.request import read_request
from logitkit.typedefs import Array, Label

_FIT_DEFAULTS = {name: p.default for name, p in inspect.signature(fit).parameters.items()}
_NOT_FOR_PATHS = {"alpha", "firth", "cluster", "keywords", "formula_or_X", "data_or_y"}


@dataclass(frozen=True, eq=False)
class Path:
    """The fits along a sequence of penalties. Made by `path`.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_alphas, n_terms), or (n_alphas, n_classes, n_terms)
        In the data's own units, without the intercept.
    intercepts : ndarray of shape (n_alphas,), or (n_alphas, n_classes)
    classes : list
    """

    alphas: Array
    intercepts: Array
    classes: list[Label]
    _encoding: Encoding
    _slopes: Array  # of the `_columns` alone, if a sparse X had many empty ones
    _columns: Array | None

    @cached_property
    def coefs(self) -> Array:
        if self._columns is None:
            return self._slopes
        shape = (*self._slopes.shape[:-1], self._encoding.n_columns)
        check_memory(math.prod(shape), "The coefficients of this path")
        coefs = np.zeros(shape)
        coefs[..., self._columns] = self._slopes
        return coefs

    @property
    def terms(self) -> list[str]:
        """The names of the columns of `coefs`."""
        return self._encoding.column_names()

    @property
    def n_nonzero(self) -> Array:
        """How many coefficients each alpha leaves."""
        return np.array([np.count_nonzero(coef) for coef in self._slopes])

    def __repr__(self) -> str:
        counts = self.n_nonzero
        return (
            f"Path of {len(self.alphas)} alphas from {self.alphas[0]:.4g} to "
            f"{self.alphas[-1]:.4g}, with {counts[0]:,} to {counts[-1]:,} of "
            f"{self.intercepts[0].size * self._encoding.n_columns:,} coefficients not zero."
        )


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """How well each penalty predicts rows that it was not fitted on. Made by `cv`.

    Attributes
    ----------
    alphas, mean_loss, se_loss : ndarray of shape (n_alphas,)
        The held-out log loss per observation, and its standard error over the folds.
    alpha_min, alpha_1se : float
        The alpha with the least loss, and the largest within one standard error of that.
    n_folds : int
    model : Model
        Fitted on all rows at `alpha_min`.
    """

    alphas: Array
    mean_loss: Array
    se_loss: Array
    alpha_min: float
    alpha_1se: float
    n_folds: int
    model: Model

    def __repr__(self) -> str:
        best = int(np.argmax(self.alphas == self.alpha_min))
        text = (
            f"{self.model}\n\n{self.n_folds}-fold cross-validation chose alpha = "
            f"{self.alpha_min:.4g}: held-out log loss {self.mean_loss[best]:.4g} (se "
            f"{self.se_loss[best]:.2g}).\nThe largest alpha within one se of that is "
            f"{self.alpha_1se:.4g}."
        )
        is_last = 0 < self.alpha_min == self.alphas.min() < self.alphas.max()
        return text + "\nThe best alpha is the smallest that was tried." * bool(is_last)


@checked_call
def path(
    formula_or_X: Any = None,
    data_or_y: Any = None,
    /,
    *,
    alphas: Any = 100,
    progress: bool = True,
    **keywords: Any,
) -> Path:
    """Fit at each of a sequence of penalties: `path(formula, data)` or `path(X, y)`.

    Parameters
    ----------
    alphas : int or sequence
        The penalties, or how many to take, down from the least that zeroes every coefficient.
    progress : bool
        Whether work that lasts over a second says how far it is, on standard error.
    **keywords
        Those of `fit`, except `alpha`, `firth` and `cluster`.

    Examples
    --------
    >>> import logitkit as lk
    >>> path = lk.path([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1], alphas=3)
    >>> path.coefs.round(3).tolist()
    [[0.0], [0.686], [0.693]]
    """
    alphas = _checked_alphas(alphas)
    with _working("path", formula_or_X, data_or_y, keywords, progress) as (design, options):
        problem, skip = pose(design, options, penalised=True), int(design.encoding.intercept)
        grid, order = _grid(problem, options, alphas)
        shape = (len(grid), *problem.null.theta.shape)
        check_memory(math.prod(shape), "The coefficients of this path")
        coefs = np.empty(shape)
        for done, coef in enumerate(trace(problem, options, grid[order])):
            report("Fitting the path", done + 1, len(grid))
            coefs[order[done]] = coef
    intercepts = coefs[..., 0].copy() if skip else np.zeros(shape[:-1])
    columns = None if problem.columns is None else problem.columns[skip:] - skip
    classes = list(design.outcome.classes)
    return Path(grid, intercepts, classes, design.encoding, coefs[..., skip:], columns)


@checked_call
def cv(
    formula_or_X: Any = None,
    data_or_y: Any = None,
    /,
    *,
    alphas: Any = 100,
    folds: Any = 10,
    groups: Any = None,
    seed: int = 0,
    progress: bool = True,
    **keywords: Any,
) -> CrossValidation:
    """Choose the penalty by cross-validated log loss: `cv(formula, data)` or `cv(X, y)`.

    Levels, transforms and the scales of columns are learned inside each fold.

    Parameters
    ----------
    folds : int, splitter or sequence
        The number of stratified folds, a scikit-learn splitter, or pairs of training and
        held-out rows.
    groups : str or array, optional
        Rows of one group stay in one fold.
    seed : int
        Draws the folds, if `folds` is a number.
    alphas, progress, **keywords
        As for `path`.

    Examples
    --------
    >>> import logitkit as lk
    >>> data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [196, 4, 164, 36]}
    >>> round(float(lk.cv("y ~ x", data, weights="n").model.coef[1]))
    2
    """
    alphas = _checked_alphas(alphas)
    check_whole("seed", seed, 0)
    with _working("cv", formula_or_X, data_or_y, keywords, progress, groups) as (design, options):
        parts = make_folds(design, folds, int(seed))
        grid, order = _grid(pose(design, options, penalised=True), options, alphas)
        losses = held_out_losses(design, options, grid[order], parts)[:, np.argsort(order)]
        sizes = np.array([part.held_out.weights.sum() for part in parts])
        losses, sizes = losses[sizes > 0], sizes[sizes > 0]
        if not len(sizes):
            raise InputError("These folds hold no rows out.")
        mean = losses.sum(axis=0) / sizes.sum()
        spread = sizes @ (losses / sizes[:, None] - mean) ** 2 / sizes.sum()
        se = np.sqrt(spread / max(len(sizes) - 1, 1))
        best = order[np.argmin(mean[order])]
        model = fit_design(
            design, options._replace(alpha=float(grid[best])), RowColumns.of(keywords)
        )
    alpha_1se = float(grid[mean <= mean[best] + se[best]].max())
    return CrossValidation(grid, mean, se, float(grid[best]), alpha_1se, len(parts), model)


@contextmanager
def _working(
    name: str, first: Any, second: Any, keywords: dict[str, Any], shown: bool, groups: Any = None
) -> Iterator[tuple[Design, Options]]:
    own = inspect.signature(globals()[name]).parameters
    known = {*own, *_FIT_DEFAULTS} - _NOT_FOR_PATHS
    for keyword in keywords:
        check_keyword(name, keyword, sorted(known))
    given = (
        _FIT_DEFAULTS | keywords | {"formula_or_X": first, "data_or_y": second, "groups": groups}
    )
    with showing_progress() if shown else nullcontext():
        design, options = read_request(given, name)
        if options.descent is not None:
            raise InputError("A path is not fitted by gradient descent. Leave the solver out.")
        with computing(design):
            yield design, options


def _grid(problem: Problem, options: Options, alphas: int | Array) -> tuple[Array, Array]:
    """The alphas, and the order in which they are fitted."""
    grid = default_alphas(problem, options, alphas) if isinstance(alphas, int) else alphas
    if not grid.all():  # an alpha of 0 is fitted last, but must be refused first
        pose(problem.design, options, penalised=False)
    return grid, np.argsort(-grid, kind="stable")


def _checked_alphas(alphas: Any) -> int | Array:
    alphas = 100 if alphas is None else alphas
    if isinstance(alphas, Integral) and 0 < int(alphas) <= MAX_ALPHAS:
        return int(alphas)
    try:
        values = np.array(alphas, np.float64, ndmin=int(isinstance(alphas, float)))
    except TypeError, ValueError:
        values = np.empty(0)
    is_valid = values.ndim == 1 and 0 < len(values) <= MAX_ALPHAS
    if not (is_valid and np.isfinite(values).all() and values.min() >= 0):
        raise InputError(
            f"alphas must be up to {MAX_ALPHAS:,} numbers, each 0 or more, or how many to take; "
            f"not {quoted(alphas)}."
        )
    return values
