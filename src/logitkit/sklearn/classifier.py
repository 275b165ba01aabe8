"""`LogisticRegression`."""

from numbers import Real
from typing import Any, Self

import numpy as np

from logitkit.arguments import checked_alpha
from logitkit.errors import InputError, quoted
from logitkit.sklearn.base import Classifier, in_this_door, l1_ratio_of


class LogisticRegression(Classifier):
    """scikit-learn's `LogisticRegression`, solved exactly.

    It minimises ``C · Σ loss + l1_ratio · ‖coef‖₁ + (1 - l1_ratio) · ‖coef‖² / 2``.
    ``C=numpy.inf`` means no penalty, and `alpha` is another way to give 1 / C. The parameters
    are scikit-learn's. Those that only steer its solvers (`solver`, `tol`, `max_iter`, `dual`,
    `warm_start`, `intercept_scaling`, `random_state`, `n_jobs`, `verbose`) are accepted and
    change nothing. In a data frame, a categorical column gets a coefficient for each category.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    model_ : Model
        The fitted logitkit model, with its summary and, without a penalty, its errors.

    Examples
    --------
    >>> import logitkit as lk
    >>> classifier = lk.LogisticRegression().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> classifier.predict([[0.5], [2.5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X, y`, and return the classifier."""
        l1_ratio, strength = l1_ratio_of(self.penalty, self.l1_ratio), self._strength()
        with in_this_door():
            self._fit(self._read(X, y, sample_weight), strength, l1_ratio)
        self.n_iter_ = np.array([max(self.model_.steps, 1)], np.int32)
        return self

    def _strength(self) -> float:
        """1 / C, or 0 without a penalty."""
        C = 1.0 if str(self.C) == "deprecated" else self.C  # scikit-learn's default from 1.10
        if not (isinstance(C, float | Real) and C > 0):
            raise InputError(f"C must be a positive number, not {quoted(C)}.")
        alpha = checked_alpha(self.alpha)
        if C != 1 and alpha != 1:
            raise InputError("Set C or alpha, which is 1 / C, but not both.")
        return 0.0 if self.penalty is None else alpha / float(C)
