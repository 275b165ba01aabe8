"""The scikit-learn door."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from logitkit.api import fit_design
from logitkit.arguments import checked_alpha
from logitkit.design.design import Reading
from logitkit.design.encoding import ArrayEncoding
from logitkit.design.from_arrays import design_from_arrays, refuse_sparse
from logitkit.design.gaps import ADVICE_AT_FIT, ADVICE_AT_PREDICTION
from logitkit.design.scoring import scores
from logitkit.design.tables import per_row_numbers
from logitkit.errors import InputError, InputTypeError, LogitkitError, listed, quoted
from logitkit.family import binomial
from logitkit.fitting.options import Options
from logitkit.typedefs import Array


class _NotFittedError(LogitkitError, NotFittedError):  # type: ignore[misc]
    pass


class LogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """scikit-learn's `LogisticRegression` for dense binary data, solved exactly.

    It minimises ``C · Σ loss + ‖coef‖² / 2``; ``C=numpy.inf`` means no penalty, and `alpha`
    is another way to give 1 / C. The parameters are scikit-learn's. Those that only steer
    its solvers (`solver`, `tol`, `max_iter`, `dual`, `warm_start`, `intercept_scaling`,
    `random_state`, `n_jobs`, `verbose`) are accepted and change nothing.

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LogisticRegression:
        """Fit to `X, y`, and return the classifier."""
        strength = self._ridge_strength()
        if _is_plain(X) and type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf":
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = self._validated(X, y=y)
        weights = self._weights(y, sample_weight)
        whole = weights is None or (
            self.class_weight is None and (weights == np.rint(weights)).all()
        )
        weighting: Any = "none" if weights is None else "frequency" if whole else "relative"
        reading = Reading(weights=weights, weighting=weighting, intercept=bool(self.fit_intercept))
        with _in_this_door():
            design = design_from_arrays(X, y, reading, self._names())
            total = len(X) if weights is None else float(weights.sum())
            options = Options(strength / total, standardize=False, allow_separation=True)
            self.model_ = model = fit_design(design, options)
        if not model.converged:
            warnings.warn(
                f"The data are separated through {listed(model.infinite)}, so no finite optimum "
                "exists and the size of the coefficients is arbitrary. Use a finite C.",
                ConvergenceWarning,
                stacklevel=2,
            )
        coef = np.where(np.isnan(model.coef), 0.0, model.coef)
        self.coef_ = coef[None, int(reading.intercept) :]
        self.intercept_ = coef[:1] if reading.intercept else np.zeros(1)
        self.classes_ = np.array(model.classes, y.dtype)
        self.n_iter_ = np.array([max(model.steps, 1)], np.int32)
        return self

    def decision_function(self, X: Any) -> Array:
        """The log odds of ``classes_[1]`` for each row."""
        if not hasattr(self, "coef_"):
            raise _NotFittedError("This LogisticRegression is not fitted yet. Call fit first.")
        names = self._names()
        if names or not (_is_plain(X) and X.shape[1] == self.n_features_in_):
            X = self._validated(X, reset=False)
        # From coef_ and not model_, because users may set those attributes.
        coef = np.concatenate([self.intercept_, self.coef_[0]])
        encoding = ArrayEncoding(True, self.n_features_in_, names, None)
        with _in_this_door():
            return scores(encoding, coef, X, None, strict=True)

    def predict(self, X: Any) -> Array:
        """The more probable class of each row."""
        is_later = self.decision_function(X) > 0
        labels: Array = self.classes_[is_later.astype(np.intp)]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """A column of probabilities for each of `classes_`."""
        return binomial.sigmoid(self._both_scores(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate where a probability rounds to 0."""
        return binomial.log_sigmoid(self._both_scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _names(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _both_scores(self, X: Any) -> Array:
        both: Array = self.decision_function(X)[:, None] * _SIDES
        return both

    def _ridge_strength(self) -> float:
        """1 / C, or 0 without a penalty."""
        C = 1.0 if str(self.C) == "deprecated" else self.C  # scikit-learn's default from 1.10
        if not (isinstance(C, float | Real) and C > 0):
            raise InputError(f"C must be a positive number, not {quoted(C)}.")
        alpha = checked_alpha(self.alpha)
        if C != 1 and alpha != 1:
            raise InputError("Set C or alpha, which is 1 / C, but not both.")
        strength = alpha / float(C)
        if self.penalty not in ("deprecated", "l2", "l1", "elasticnet", None):
            raise InputError(f"penalty must be 'l2' or None, not {quoted(self.penalty)}.")
        if self.penalty is None or not strength:
            return 0.0
        if self.penalty == "l1" or (self.penalty != "l2" and self.l1_ratio):
            raise InputError("Lasso and elastic net are not available yet. Use l1_ratio=0.")
        return strength

    def _validated(self, X: Any, **arguments: Any) -> Any:
        """scikit-learn's own checks and messages. Bad cells are found later, at no cost."""
        refuse_sparse(X)
        kinds = zip(X.columns, X.dtypes, strict=True) if hasattr(X, "iloc") and X.ndim == 2 else ()
        if levelled := [name for name, kind in kinds if kind.name in ("category", "str", "string")]:
            raise InputError(
                f"This class cannot take categorical columns yet: {listed(levelled)}. Encode them "
                "first, or use logitkit.fit."
            )
        with _in_this_door():
            checked = validate_data(self, X, ensure_all_finite=False, **arguments)
            if "y" in arguments:
                check_classification_targets(checked[1])
        return checked

    def _weights(self, y: Array, sample_weight: Any) -> Array | None:
        weights = None
        if sample_weight is not None:
            weights = per_row_numbers(sample_weight, "sample_weight", None, len(y)).values
        if self.class_weight is None:
            return weights
        classes, codes = np.unique(y, return_inverse=True)
        with _in_this_door():
            by_class = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
        by_row: Array = by_class[codes]
        return by_row if weights is None else by_row * weights


_SIDES = np.array([-1.0, 1.0])


@contextmanager
def _in_this_door() -> Iterator[None]:
    """Makes scikit-learn's errors ours, and drops advice about keywords that only `fit` has."""
    try:
        yield
    except InputError as error:
        advice = "This class does not accept NaN: impute first."
        error.args = (
            str(error).replace(ADVICE_AT_FIT, advice).replace(ADVICE_AT_PREDICTION, advice),
        )
        raise
    except ValueError as error:
        raise InputError(str(error)) from error
    except TypeError as error:
        raise InputTypeError(str(error)) from error


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's validation, which costs as much as a small fit, has nothing to do."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and X.size > 0
