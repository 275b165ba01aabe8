"""What both classes do alike: read scikit-learn's inputs, keep a fit, and predict from it."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from logitkit.api import fit_design
from logitkit.arguments import checked_l1_ratio
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import ArrayEncoding, FormulaEncoding
from logitkit.design.from_arrays import as_matrix, design_from_arrays
from logitkit.design.gaps import ADVICE_AT_FIT, ADVICE_AT_PREDICTION
from logitkit.design.response import labels_at
from logitkit.design.scoring import scores
from logitkit.design.streams.stream import is_dask, is_streamed
from logitkit.design.tables import per_row_numbers
from logitkit.devices import is_device_array, namespace, rows_first, to_host
from logitkit.errors import (
    IN_PARTS,
    InputError,
    InputTypeError,
    LogitkitError,
    listed,
    quoted,
    reworded,
)
from logitkit.family import log_probabilities, probabilities
from logitkit.family.binomial import both_sides, log_sigmoid
from logitkit.fitting.options import Options
from logitkit.inference.results import RowColumns
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

_CATEGORICAL, _TEXT = ("categor", "enum", "dictionary"), ("str", "object", "large_string")
_TRACE_OF_WEIGHT = 1e-9
_SWITCHES = ("fit_intercept", "refit", "use_legacy_attributes", "dual", "warm_start")
_SOLVERS = (
    "auto", "lbfgs", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky",
    "sag", "saga",
)  # fmt: skip
UNSET = ("warn", "deprecated")  # scikit-learn's marks for a default that is about to change
_ADVICE = {
    ADVICE_AT_FIT: "This class does not accept NaN: impute first.",
    ADVICE_AT_PREDICTION: "This class accepts neither NaN nor unseen levels.",
    "Strengthen the penalty": "Lower C",
    "(alpha=0.01, l1_ratio=0)": "(a finite C)",
}


class _NotFittedError(LogitkitError, NotFittedError):  # type: ignore[misc]
    pass


class Training(NamedTuple):
    design: Design
    y: Array
    weights: Array | None  # the sample weights times the class weights
    total: float  # of the weights, which C is set against


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    class_weight: Any
    solver: str

    def decision_function(self, X: Any) -> Array:
        """The log odds of ``classes_[1]`` for each row or, past two classes, a score for each."""
        return self._lazy("decision_function", X) if is_dask(X) else rows_first(self._scores(X))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        if is_dask(X):
            return self._lazy("predict", X)
        z = self._scores(X)
        return labels_at(
            np.asarray(self.classes_), z > 0 if z.ndim == 1 else namespace(z).argmax(z, axis=0)
        )

    def predict_proba(self, X: Any) -> Array:
        """A column of probabilities for each of `classes_`."""
        if is_dask(X):
            return self._lazy("predict_proba", X)
        z = self._scores(X)
        return probabilities(z) if z.ndim == 2 else both_sides(z)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate where a probability rounds to 0."""
        if is_dask(X):
            return self._lazy("predict_log_proba", X)
        z = self._scores(X)
        if z.ndim == 2:
            return log_probabilities(z)
        return cast("Array", namespace(z).stack((log_sigmoid(-z), log_sigmoid(z)), axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return float(super().score(for_metrics(X), to_host(y), to_host(sample_weight)))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        self.coef_: Any = sparse.csr_matrix(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        self.coef_ = self._dense_coef()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Call this and the next inside `in_this_door`."""
        self._check_settings()
        if is_streamed(X):
            raise InputError(
                f"{type(self).__name__}.fit does not work on {IN_PARTS}. Use logitkit.fit(X, y), "
                "where alpha=1 / (C * rows), l1_ratio=0, standardize=False is the default penalty "
                "of this class, or bring the rows into memory."
            )
        y = to_host(y)
        if not (getattr(y, "ndim", 0) == 1 and _is_whole(y)):
            y = validate_data(self, y=y)
            check_classification_targets(y)
        y = np.asarray(y)
        if _is_plain(X):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X = self._validated(X, _has_levels(X), reset=True)
        if sample_weight is not None:
            sample_weight = per_row_numbers(sample_weight, "sample_weight", None, len(y)).values
        weights = self._weights(y, sample_weight)
        is_whole = weights is None or (weights is sample_weight and _is_whole(weights))
        reading = Reading(
            weights=weights, intercept=bool(self.fit_intercept), as_classifier=True,
            weighting="none" if weights is None else "frequency" if is_whole else "relative",
        )  # fmt: skip
        design = design_from_arrays(X, y, reading, self._names())
        self._levels = design.encoding if isinstance(design.encoding, FormulaEncoding) else None
        self.classes_ = np.array(design.outcome.classes, y.dtype)
        total = len(y) if weights is None else weights.sum()
        return Training(design, y, weights, total)

    def _check_settings(self) -> None:
        """Most of these change nothing, but a slip in one should not pass unseen."""
        if self.solver not in _SOLVERS:
            raise InputError(
                f"solver must be one of {', '.join(_SOLVERS)}, not {quoted(self.solver)}."
            )
        for name in _SWITCHES:
            if (value := getattr(self, name, True)) not in (True, False, *UNSET):
                raise InputError(f"{name} must be True or False, not {quoted(value)}.")
        for name in ("tol", "max_iter"):
            if not (isinstance(value := getattr(self, name), float | Real) and float(value) >= 0):
                raise InputError(f"{name} must be a number, 0 or more, not {quoted(value)}.")

    def _fit(self, training: Training, strength: float, l1_ratio: float) -> None:
        """`strength` is 1 / C."""
        options = Options(strength / training.total, l1_ratio, False, allow_separation=True)
        # An ensemble gives each member its own copy of X, which a reference would keep alive.
        design = training.design._replace(reread=None) if strength else training.design
        self.model_ = model = fit_design(design, options, RowColumns())
        if model.infinite:
            warnings.warn(
                f"The data are separated through {listed(model.infinite)}, so no finite optimum "
                "exists and the size of the coefficients is arbitrary. Use a finite C.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._set_coef(model._fit.symmetric_coef())

    def _set_coef(self, coef: Array) -> None:
        """From coefficients that have the intercept first, if there is one."""
        coef, skip = np.atleast_2d(coef), int(bool(self.fit_intercept))
        self.coef_ = np.ascontiguousarray(coef[:, skip:])
        self.intercept_ = coef[:, 0].copy() if skip else np.zeros(len(coef))

    def _dense_coef(self) -> Array:
        if not hasattr(self, "coef_"):
            raise _NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return np.asarray(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_)

    def _lazy(self, method: str, X: Any) -> Array:
        """A Dask collection, whose tasks hold a copy of the classifier as it is now."""
        from logitkit.design.streams.dask_stream import DaskStream
        from logitkit.design.streams.lazy import lazily

        n_scores, classes = len(self._dense_coef()), np.asarray(self.classes_)
        example: Array = np.empty((0, len(classes)))
        labels = classes.tolist()
        if method == "predict":
            example, labels = classes[:0], "prediction"
        elif method == "decision_function" and n_scores == 1:
            example, labels = np.empty(0), "score"
        function = getattr(copy.deepcopy(self), method)
        return cast("Array", lazily(lambda rows, _: function(rows), DaskStream(X), example, labels))

    def _scores(self, X: Any) -> Array:
        # From coef_ and not model_, because users may set those attributes.
        coef, names, levels = self._dense_coef(), self._names(), getattr(self, "_levels", None)
        coef = np.concatenate([np.zeros((len(coef), 1)), coef], axis=1)
        coef[:, 0] = self.intercept_
        with in_this_door():
            if names or levels or not (_is_plain(X) and X.shape[1] == coef.shape[1] - 1):
                X = self._validated(X, levels is not None, reset=False)
            encoding = levels or ArrayEncoding(True, coef.shape[1] - 1, names, None)
            coef = coef[:, int(not encoding.intercept) :]
            z = scores(encoding, coef[0] if len(coef) == 1 else coef, X, None, strict=True)
        return np.asarray(to_host(z)) if isinstance(X, DeviceMatrix) else z

    def _names(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _validated(self, X: Any, has_levels: bool, reset: bool) -> Any:
        """scikit-learn's own checks and messages. Bad cells are found later, at no cost."""
        is_on_device = _is_on_device(X)  # scikit-learn would copy it to the host
        if is_on_device and not _is_plain(X):
            raise InputError(f"X must have rows and columns, not shape {tuple(X.shape)}.")
        if has_levels or is_on_device:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, accept_sparse=True, ensure_all_finite=False)

    def _weights(self, y: Array, sample_weight: Array | None) -> Array | None:
        if self.class_weight is None and (sample_weight is None or sample_weight.all()):
            return sample_weight
        classes, codes = np.unique(y, return_inverse=True)
        weights = sample_weight
        if self.class_weight is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                by_class = compute_class_weight(
                    self.class_weight, classes=classes, y=y, sample_weight=sample_weight
                )
            if self.class_weight == "balanced":  # it divides by each class's total, even 0
                by_class = np.nan_to_num(by_class, posinf=0.0)
            weights = by_class[codes] * (1 if weights is None else weights)
        assert weights is not None
        padded = with_every_class(codes, weights)
        if padded is not weights:
            empty = classes[np.bincount(codes, weights) == 0].tolist()
            warnings.warn(
                f"No row of class {listed(empty)} has any weight, so it gets a probability of "
                "about 0, and the size of its coefficients is arbitrary.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return padded


def with_every_class(codes: Array, weights: Array) -> Array:
    """A class that has no weight, as in a bootstrap, gets a trace: a probability of about 0."""
    totals = np.bincount(codes, weights)
    if totals.all() or not 0 < totals.sum() < np.inf:
        return weights
    traces = _TRACE_OF_WEIGHT * totals.sum() / np.bincount(codes)
    return np.where(totals[codes] == 0, traces[codes], weights)


def for_metrics(X: Any) -> Any:
    """An X on a device, in a form whose predictions come to the host, where the metrics work."""
    return as_matrix(X) if is_device_array(X) and X.ndim == 2 else X


def l1_ratio_of(penalty: Any, l1_ratio: Any) -> float:
    """The older `penalty` overrules `l1_ratio`, unless it is "elasticnet"."""
    if penalty not in ("deprecated", "l2", "l1", "elasticnet", None):
        raise InputError(
            f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {quoted(penalty)}."
        )
    if penalty == "elasticnet" and l1_ratio is None:
        raise InputError("l1_ratio must be specified when penalty is elasticnet.")
    given = 0.0 if l1_ratio is None else checked_l1_ratio(l1_ratio)
    return {"l1": 1.0, "l2": 0.0}.get(penalty, given)


@contextmanager
def in_this_door() -> Iterator[None]:
    """Makes scikit-learn's errors ours, and drops advice about keywords that only `fit` has."""
    try:
        yield
    except LogitkitError as error:
        error.args = (reworded(str(error), _ADVICE),)
        raise
    except ValueError as error:
        raise InputError(str(error)) from error
    except TypeError as error:
        raise InputTypeError(str(error)) from error


def _has_levels(X: Any) -> bool:
    """Whether X is a data frame with a categorical or text column."""
    if not hasattr(type(X), "columns"):
        return False
    kinds = [
        str(kind).lower() for kind in set(X.dtypes if hasattr(X, "dtypes") else X.schema.types)
    ]
    if any(kind.startswith(_CATEGORICAL) for kind in kinds):
        return True
    if not any(kind.startswith(_TEXT) for kind in kinds):
        return False
    try:  # scikit-learn reads numerals as numbers, even where they are stored as text
        np.asarray(X[:: len(X) // 1000 + 1], np.float64)
    except TypeError, ValueError:
        return True
    return False


def _is_whole(values: Any) -> bool:
    kind = values.dtype.kind if isinstance(values.dtype, np.dtype) else ""
    if kind == "f":
        return bool((values == np.rint(values)).all() and np.isfinite(values).all())
    return kind in ("b", "i", "u")


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's validation, which costs as much as a small fit, has nothing to do."""
    is_matrix = type(X) is np.ndarray or sparse.issparse(X)
    if not is_matrix:
        return _is_on_device(X) and len(X.shape) == 2 and min(X.shape) > 0
    return bool(X.ndim == 2 and X.dtype.kind in "biuf" and min(X.shape) > 0)


def _is_on_device(X: Any) -> bool:
    return isinstance(X, DeviceMatrix) or is_device_array(X)
