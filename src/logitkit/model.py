"""The fitted model that users hold."""

from __future__ import annotations

import os
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitkit.arguments import checked_call
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.response import Outcome, predicted_classes
from logitkit.design.scoring import scores
from logitkit.errors import InferenceError, InputError, LogitkitWarning, counted, quoted
from logitkit.family import log_probabilities, probabilities
from logitkit.fitting.record import Fit
from logitkit.inference import wald
from logitkit.inference.covariance import Covariance
from logitkit.output import layout
from logitkit.output.summary import Summary, summarise
from logitkit.typedefs import Array, Label

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.solvers.loop import History

Invalid = Literal["error", "nan"]


class Model:
    """A fitted logistic regression, from `fit` or `load`. Printing it gives the summary.

    Attributes
    ----------
    coef : ndarray
        One per term, in the data's own units. NaN where a term was dropped. With three or
        more classes it has a row for each but the first or, after a penalty, for each.
    loglik, deviance, null_deviance, aic, bic, df_residual
        As R's `glm` reports them. AIC and BIC are NaN after a penalty or sampling weights.
    n_used, n_missing : int
        Rows fitted, counted by their weights, and rows left out for missing values.
    converged : bool
    steps : int
        The solver's steps on all rows.
    positive : label or None
        The outcome value whose probability is modelled, if there are two.
    alpha, l1_ratio : float
        The penalty.
    history : History or None
        The course of gradient descent.

    Examples
    --------
    >>> import logitkit as lk
    >>> data = {"x": [0, 0, 1, 1], "y": ["no", "yes", "no", "yes"], "n": [30, 10, 10, 30]}
    >>> model = lk.fit("y ~ x", data, weights="n")
    >>> model.terms, model.coef.round(4).tolist(), model.se.round(4).tolist()
    (['Intercept', 'x'], [-1.0986, 2.1972], [0.3651, 0.5164])
    >>> model.predict_proba({"x": [0, 1]}).round(6).tolist()
    [0.25, 0.75]
    >>> model.predict({"x": [0, 1]}).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        fit: Fit,
        encoding: Encoding,
        outcome: Outcome,
        covariance: Covariance,
        history: History | None = None,
    ) -> None:
        self._fit, self._encoding, self._outcome = fit, encoding, outcome
        self._covariance = covariance
        self.history = history
        self.coef = fit.coef.copy()
        self.loglik, self.aic, self.bic = fit.loglik, fit.aic, fit.bic
        self.deviance, self.null_deviance = fit.deviance, fit.null_deviance
        self.df_residual, self.n_used, self.n_missing = fit.df_residual, fit.n_used, fit.n_missing
        self.converged, self.steps = fit.converged, fit.steps
        self.alpha, self.l1_ratio = fit.alpha, fit.l1_ratio
        self.positive = None if outcome.event is None else outcome.classes[outcome.event]

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients, intercept first."""
        return self._encoding.terms()

    @property
    def classes(self) -> list[Label]:
        """The outcome values, in the order of their levels."""
        return list(self._outcome.classes)

    @property
    def dropped(self) -> list[str]:
        """The terms left out because they repeat earlier ones or have a single level."""
        terms, encoding = self.terms, self._encoding
        single = encoding.single_level_factors() if isinstance(encoding, FormulaEncoding) else []
        return [terms[alias.column] for alias in self._fit.aliases] + [f.name for f in single]

    @property
    def infinite(self) -> list[str]:
        """The terms that separate the data. Only a model that has not converged has any."""
        terms = self.terms
        return [terms[column] for column in self._fit.separating]

    @property
    def cov(self) -> Array:
        """The covariance of `coef.ravel()`. Raises InferenceError where none is valid."""
        return self._covariance.matrix().copy()

    @property
    def se(self) -> Array:
        """The standard errors. Raises InferenceError where none are valid."""
        se: Array = np.sqrt(self._covariance.matrix().diagonal()).reshape(self._fit.coef.shape)
        return se

    @checked_call
    def conf_int(self, level: float = 0.95, method: str = "wald") -> Array:
        """Confidence intervals for the coefficients, as a pair (lower, upper) for each."""
        if method != "wald":
            raise InputError(f"Only method='wald' is available so far, not {quoted(method)}.")
        return wald.interval(self._fit.coef, self.se, level)

    @checked_call
    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row per term and, past two, per `class`. `lower` and `upper` bound the odds ratio.

        Where standard errors are refused, the columns that need them are NaN, and
        `attrs["note"]` says why.
        """
        import pandas as pd

        se, refusal = self._errors()
        coef, terms = self._fit.coef, self.terms
        names: dict[str, list[Any]] = {"term": terms}
        if coef.ndim == 2:
            classes = [label for label in self.classes[-len(coef) :] for _ in terms]
            names = {"class": classes, "term": terms * len(coef)}
        table = pd.DataFrame(names | wald.coefficient_columns(coef, se, level))
        if refusal:
            table.attrs["note"] = refusal
        return table

    @checked_call
    def decision_function(
        self, data: Any, offset: Any = None, *, invalid: Invalid = "error"
    ) -> Array:
        """The log odds of the event, or a score per class. Arguments are `predict_proba`'s."""
        return self._scores(data, offset, invalid).T

    @checked_call
    def predict_proba(self, data: Any, offset: Any = None, *, invalid: Invalid = "error") -> Array:
        """The probability of the event for each row or, past two classes, a column for each.

        Parameters
        ----------
        data : table, path or array
            Columns are matched by name if the model was fitted on names.
        offset : str, array or number, optional
            By default, the column of the name that the fit used.
        invalid : {"error", "nan"}
            What a row with a missing value or an unseen level gives.
        """
        return probabilities(self._scores(data, offset, invalid))

    @checked_call
    def predict_log_proba(
        self, data: Any, offset: Any = None, *, invalid: Invalid = "error"
    ) -> Array:
        """The logarithm of `predict_proba`, accurate where the probability rounds to 0 or 1."""
        return log_probabilities(self._scores(data, offset, invalid))

    @checked_call
    def predict(
        self, data: Any, threshold: float = 0.5, offset: Any = None, *, invalid: Invalid = "error"
    ) -> Array:
        """The event's label where its probability reaches `threshold`, else the other label.

        Past two classes, it is the most probable one. With `invalid="nan"`, rows that cannot be
        scored get NaN, in an array of objects.
        """
        z = self._scores(data, offset, invalid)
        labels = predicted_classes(probabilities(z), threshold, self.classes, self.positive)
        if (unknown := np.isnan(np.atleast_2d(z)[0])).any():
            labels = labels.astype(object)
            labels[unknown] = np.nan
        return labels

    @checked_call
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its training rows or history. `load` reads it."""
        from logitkit.output import model_file

        if self._covariance.is_lost():
            warnings.warn(f"{self._errors()[1]} Saving without.", LogitkitWarning, stacklevel=3)
        model_file.write(path, self._fit, self._encoding, self._outcome, self._covariance.settle())

    def summary(self) -> str:
        """The text that printing the model shows."""
        return layout.as_text(self._summary())

    __repr__ = summary

    def _repr_html_(self) -> str:
        return layout.as_html(self._summary())

    def _summary(self) -> Summary:
        return summarise(self._fit, self._encoding, self._outcome, *self._errors())

    def _errors(self) -> tuple[Array, str | None]:
        """The standard errors, or NaNs and the reason for them."""
        try:
            return self.se, None
        except InferenceError as refusal:
            return np.full(self._fit.coef.shape, np.nan), str(refusal)

    @cached_property
    def _scoring_coef(self) -> Array:
        return self._fit.scoring_coef()

    def _scores(self, data: Any, offset: Any, invalid: Invalid) -> Array:
        if invalid not in ("error", "nan"):
            raise InputError(f"invalid must be 'error' or 'nan', not {quoted(invalid)}.")
        z = scores(self._encoding, self._scoring_coef, data, offset, strict=invalid == "error")
        if invalid == "nan" and (count := int(np.isnan(np.atleast_2d(z)[0]).sum())):
            message = f"{counted(count, 'row')} of {z.shape[-1]:,} could not be scored and got NaN."
            warnings.warn(message, LogitkitWarning, stacklevel=4)
        return z


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. No code from the file is ever run.

    Examples
    --------
    >>> import tempfile, logitkit as lk
    >>> model = lk.fit([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.json")
    ...     lk.load(f"{folder}/model.json").predict_proba([[1]]).round(4).tolist()
    [0.6667]
    """
    from logitkit.output import model_file

    saved = model_file.read(path)
    return Model(saved.fit, saved.encoding, saved.outcome, Covariance(saved.fit, saved.covariance))
