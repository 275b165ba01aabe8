"""The fitted model that users hold."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitkit.arguments import checked_call, is_strict
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.streams.opening import as_stream, may_be_streamed
from logitkit.design.streams.stream import is_dask
from logitkit.devices import rows_first, total
from logitkit.errors import InputTypeError, LogitkitWarning, counted
from logitkit.family import log_probabilities, probabilities
from logitkit.inference import comparison, diagnostics, effects, prediction, refusals, wald
from logitkit.inference.effects import Population
from logitkit.inference.equations import read_hypotheses
from logitkit.inference.evaluation import Evaluation, Given, evaluate
from logitkit.inference.hypotheses import ChiSquared, wald_test
from logitkit.inference.influence import influence
from logitkit.inference.prediction import Finish, Score, Scorer
from logitkit.inference.prevalence import moved
from logitkit.inference.results import Method, Results
from logitkit.output import layout
from logitkit.output.progress_line import bar_if
from logitkit.output.summary import summarise
from logitkit.typedefs import Array, Label

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    import pandas as pd

    from logitkit.solvers.loop import History

Invalid = Literal["error", "nan"]
Memory = str | int | None


class Model:
    """A fitted logistic regression, from `fit` or `load`. Printing it gives the summary.

    Attributes
    ----------
    coef : ndarray
        One per term, in the data's own units. NaN where a term was dropped, and infinite or
        NaN where it separates the data. With three or more classes it has a row for each but
        the first or, after a penalty, for each.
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
    firth : bool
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

    def __init__(self, results: Results, history: History | None = None) -> None:
        fit = results.fit
        self._results, self._fit, self._encoding = results, fit, results.encoding
        self.history, self.firth = history, fit.firth
        self.coef = fit.coef.copy()
        self.loglik, self.aic, self.bic = fit.loglik, fit.aic, fit.bic
        self.deviance, self.null_deviance = fit.deviance, fit.null_deviance
        self.df_residual, self.n_used, self.n_missing = fit.df_residual, fit.n_used, fit.n_missing
        self.converged, self.steps = fit.converged, fit.steps
        self.alpha, self.l1_ratio = fit.alpha, fit.l1_ratio
        self.positive = results.outcome.positive

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients, intercept first."""
        return self._encoding.terms()

    @property
    def classes(self) -> list[Label]:
        """The outcome values, in the order of their levels."""
        return list(self._results.outcome.classes)

    @property
    def dropped(self) -> list[str]:
        """The terms left out because they repeat earlier ones or have a single level."""
        terms, encoding = self.terms, self._encoding
        single = encoding.single_level_factors() if isinstance(encoding, FormulaEncoding) else []
        return [terms[column] for column in self._fit.dropped] + [f.name for f in single]

    @property
    def infinite(self) -> list[str]:
        """The terms that have no finite estimate, because they separate the data."""
        terms = self.terms if self._fit.separating else []  # a wide model's names take a while
        return [terms[column] for column in self._fit.separating]

    @property
    def cov(self) -> Array:
        """The covariance of `coef.ravel()`. Raises InferenceError where none is valid."""
        return self._results.covariance.spread().matrix.copy()

    @property
    def se(self) -> Array:
        """The standard errors. Raises InferenceError where none are valid."""
        return self._results.se().reshape(self._fit.coef.shape)

    @property
    def cov_type(self) -> str:
        """'classical', 'sampling' (weights), 'HC0', 'HC1', 'HC3' or 'cluster'."""
        covariance = self._results.covariance
        if covariance.choice is not None:
            return covariance.choice.kind
        return "sampling" if covariance.is_robust else "classical"

    @checked_call
    def with_cov(self, kind: str | None = None, *, cluster: Any = None) -> Model:
        """The same model with robust errors in every table, interval, effect and file.

        Parameters
        ----------
        kind : {"HC0", "HC1", "HC3", "classical"}
        cluster : str or array
            In place of `kind`: rows that share a value need not be independent.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> model.with_cov("HC3").se.round(4).tolist()
        [0.3745, 0.5296]
        """
        return Model(self._results.with_cov(kind, cluster), self.history)

    @checked_call
    def conf_int(self, level: float = 0.95, method: Method | None = None) -> Array:
        """Confidence intervals for the coefficients, as a pair (lower, upper) for each.

        Parameters
        ----------
        method : {"wald", "profile"}, optional
            By default Wald's, but the penalised profile after `firth=True`.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1], [0, 1, 1], weights=[30, 10, 10])
        >>> model.conf_int(method="profile")[1].round(2).tolist()
        [2.54, inf]
        """
        return self._results.intervals(level, method).reshape(*self._fit.coef.shape, 2)

    @checked_call
    def table(self, level: float = 0.95, method: Method | None = None) -> pd.DataFrame:
        """A row per term and, past two, per `class`. `lower` and `upper` bound the odds ratio.

        `method` is as for `conf_int`; with profiles, `z` and `p_value` are the likelihood ratio's.
        Where standard errors are refused, the columns that need them are NaN, and
        `attrs["note"]` says why.
        """
        se, z, bounds, _, note = self._results.uncertainty(level, method)
        coef, terms = self._fit.coef, self.terms
        names: dict[str, list[Any]] = {"term": terms}
        if coef.ndim == 2:
            classes = [label for label in self._results.coefficient_classes() for _ in terms]
            names = {"class": classes, "term": terms * len(coef)}
        return _frame(names | wald.coefficient_columns(coef.ravel(), se, z, bounds), note)

    @checked_call
    def drop1(self, test: Literal["lr", "wald"] | None = None) -> pd.DataFrame:
        """A test of each term that is not inside an interaction: `df`, `statistic`, `p_value`.

        Parameters
        ----------
        test : {"lr", "wald"}, optional
            By default the likelihood ratio, but Wald's after `with_cov`. `attrs["test"]` says.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1], [0, 1, 1], weights=[30, 10, 10])
        >>> f"{model.drop1().p_value[0]:.1e}"
        '2.3e-06'
        """
        columns, kind = comparison.drop1(self._results, test)
        table = _frame(columns)
        table.attrs["test"] = kind
        return table

    @checked_call
    def wald_test(self, hypotheses: Any) -> ChiSquared:
        """A joint test of linear hypotheses, under the model's choice of errors.

        Parameters
        ----------
        hypotheses : str, list of str, matrix or pair
            Equations such as ``"a = 2 * b, c = 0"``; the name of a whole term, for all of its
            coefficients being 0; or A or (A, b), for ``A @ coef.ravel() = b``.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> round(model.wald_test("x0 = -2 * Intercept").p_value, 3)
        1.0
        """
        root, names = self._results.covariance.spread().root, self._results.flat_names()
        matrix, values = read_hypotheses(hypotheses, self._fit, self._encoding, names)
        return wald_test(self._fit, root, matrix, values, names)

    @checked_call
    def margins(
        self, data: Any = None, *, level: float = 0.95, offset: Any = None, weights: Any = None
    ) -> pd.DataFrame:
        """The average marginal effect of each variable on the probability, through the formula.

        For a number it is the derivative, and for a level the difference from the reference.

        Parameters
        ----------
        data, offset, weights : optional
            Rows to average over, in place of the training rows.

        Examples
        --------
        >>> import logitkit as lk
        >>> data = {"g": ["a", "a", "b", "b"], "y": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
        >>> lk.fit("y ~ g", data, weights="n").margins()[["term", "effect", "se"]].round(3)
             term  effect     se
        0  g[T.b]     0.5  0.097
        """
        with self._bar(data):
            return _frame(*effects.margins(self._results, Population(data, offset, weights), level))

    @checked_call
    def effect_curve(
        self, variable: str, grid: Any = 50, *, level: float = 0.95, data: Any = None,
        offset: Any = None, weights: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """The average `probability`, with its interval, if every row had each value of a variable.

        Parameters
        ----------
        grid : int or sequence
            The values, or how many to spread over the variable's range. Levels are all taken.
        data, offset, weights : optional
            As for `margins`.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> model.effect_curve("x0", [0, 0.5, 1]).probability.round(2).tolist()
        [0.25, 0.5, 0.75]
        """
        population = Population(data, offset, weights)
        with self._bar(data):
            return _frame(*effects.curve(self._results, population, variable, grid, level))

    def influence(self) -> pd.DataFrame:
        """For each training row, under its own label: `hat`, `cooks`, `probability` and residuals.

        Examples
        --------
        >>> import logitkit as lk
        >>> lk.fit([0, 0, 1, 1, 1], [0, 1, 0, 1, 1]).influence().hat.round(2).tolist()
        [0.5, 0.5, 0.33, 0.33, 0.33]
        """
        refusals.require_errors(self._fit)
        with self._results.training.whole_rows("Influence") as fitted:
            columns, positions = influence(fitted)
        table = fitted.design.table
        labels = None if table is None else table.row_labels
        return _frame(columns).set_axis(positions if labels is None else labels[positions])

    def vif(self) -> pd.DataFrame:
        """The variance inflation factor of each term; `se_factor` is its effect on one error.

        Examples
        --------
        >>> import logitkit as lk
        >>> lk.fit([0, 0, 1, 1, 1], [0, 1, 0, 1, 1]).vif().vif.round(6).tolist()
        [1.0]
        """
        root = self._results.information_root()
        return _frame(diagnostics.variance_inflation(self._fit, self._encoding, root))

    def pseudo_r2(self) -> dict[str, float]:
        """McFadden's, Cox and Snell's, and Nagelkerke's, on the training rows.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> {name: round(value, 3) for name, value in model.pseudo_r2().items()}
        {'mcfadden': 0.189, 'cox_snell': 0.23, 'nagelkerke': 0.307}
        """
        return diagnostics.pseudo_r2(self._fit, self._results.outcome.counts)

    @checked_call
    def decision_function(
        self, data: Any, offset: Any = None, *, invalid: Invalid = "error", memory: Memory = None
    ) -> Array:
        """The log odds of the event, or a score per class. Arguments are `predict_proba`'s."""
        return self._predicted("score", rows_first, data, offset, invalid, memory)

    @checked_call
    def predict_proba(
        self, data: Any, offset: Any = None, *, invalid: Invalid = "error", memory: Memory = None
    ) -> Array:
        """The probability of the event for each row or, past two classes, a column for each.

        Parameters
        ----------
        data : table, path or array
            Columns are matched by name if the model was fitted on names. A Dask collection
            gives a lazy Dask collection.
        offset : str, array or number, optional
            By default, the column of the name that the fit used.
        invalid : {"error", "nan"}
            What a row with a missing value or an unseen level gives.
        memory : str or int, optional
            As for `fit`: a budget within which a file is read in pieces.
        """
        return self._predicted("probability", probabilities, data, offset, invalid, memory)

    @checked_call
    def predict_log_proba(
        self, data: Any, offset: Any = None, *, invalid: Invalid = "error", memory: Memory = None
    ) -> Array:
        """The logarithm of `predict_proba`, accurate where the probability rounds to 0 or 1."""
        return self._predicted("log_probability", log_probabilities, data, offset, invalid, memory)

    @checked_call
    def predict(
        self, data: Any, threshold: float = 0.5, offset: Any = None, *, invalid: Invalid = "error",
        memory: Memory = None,
    ) -> Array:  # fmt: skip
        """The event's label where its probability reaches `threshold`, else the other label.

        Past two classes, it is the most probable one. With `invalid="nan"`, rows that cannot be
        scored get NaN, in an array of objects or, on a device, of floats.
        """
        strict = is_strict(invalid)
        finish = partial(prediction.labels, threshold, self.classes, self.positive, strict)
        return self._predicted("prediction", finish, data, offset, invalid, memory)

    @checked_call
    def predict_interval(
        self, data: Any, level: float = 0.95, offset: Any = None, *, invalid: Invalid = "error",
        memory: Memory = None,
    ) -> Array:  # fmt: skip
        """A confidence interval (lower, upper) for each of `predict_proba`'s probabilities.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> model.predict_interval([[0]]).round(3).tolist()
        [[0.14, 0.405]]
        """
        root = self._results.covariance.spread().root
        score = partial(prediction.scores_and_errors, self._fit, self._encoding, root)
        finish = partial(prediction.intervals, wald.quantile(level))
        return self._predicted("interval", finish, data, offset, invalid, memory, score)

    @checked_call
    def evaluate(
        self, data: Any = None, y: Any = None, *, folds: Any = None, groups: Any = None,
        seed: int = 0, cost_fp: float = 1.0, cost_fn: float = 1.0, level: float = 0.95,
        weights: Any = None, sampling_weights: Any = None, trials: Any = None, offset: Any = None,
        missing: str | None = None, invalid: str = "error", memory: Memory = None,
    ) -> Evaluation:  # fmt: skip
        """How well the model predicts: AUC, log loss, Brier score, calibration and thresholds.

        Parameters
        ----------
        data : table, path or array, optional
            By default the training rows, on which the figures are optimistic.
        y : array or str, optional
            The outcomes, unless the data has the column that the fit used.
        folds, groups, seed : optional
            Cross-validate, as `cv` does: each row is scored by a fit to the other folds.
        cost_fp, cost_fn : float
            Of a false positive and a false negative, for the cheapest threshold.
        weights, sampling_weights, trials, offset : str or array, optional
            By default, the data's columns of the names that the fit used.
        missing : {"error", "drop"}, optional
            For rows with gaps. By default they are dropped if the fit dropped any.
        invalid : {"error", "nan"}
            "nan" leaves out every row that cannot be scored.
        memory : str or int, optional
            As for `fit`: a budget within which a file is read in pieces.

        Examples
        --------
        >>> import logitkit as lk
        >>> found = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30]).evaluate()
        >>> found.rows, round(found.auc, 4), round(found.brier, 4)
        ('training', 0.75, 0.1875)
        """
        given = Given(data, y, weights, sampling_weights, trials, offset, missing, invalid)
        with self._bar(data):
            costs = cost_fp, cost_fn
            return evaluate(self._results, given, folds, groups, seed, costs, level, memory)

    @checked_call
    def with_prevalence(self, prevalence: Any) -> Model:
        """The model of a case-control sample, moved to a population with this share of events.

        Past two classes, `prevalence` is a share for each, in a list or a dict.

        Examples
        --------
        >>> import logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> model.with_prevalence(0.1).predict_proba([1]).round(4).tolist()
        [0.25]
        """
        results = self._results
        fit = moved(self._fit, results.outcome, self._encoding.intercept, prevalence)
        return Model(replace(results, fit=fit))

    @checked_call
    def report(
        self, path: str | os.PathLike[str], data: Any = None, y: Any = None, *,
        title: str | None = None, **keywords: Any,
    ) -> None:  # fmt: skip
        """Write one HTML file: what the model found, how well it does, and what to beware of.

        `data`, `y` and the keywords are `evaluate`'s. It needs the extra ``logitkit[report]``.
        """
        from logitkit.report import write_report

        with self._bar(data):
            write_report(self, path, data, y, title=title, **keywords)

    @checked_call
    def to_sql(self, dialect: str = "duckdb", *, table: str | None = None) -> str:
        """An SQL expression for the probability or, given a `table`, a query that scores it.

        Parameters
        ----------
        dialect : {"duckdb", "sqlite", "postgres"}

        Examples
        --------
        >>> import sqlite3, logitkit as lk
        >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
        >>> query = f"SELECT {model.to_sql('sqlite')} FROM (SELECT 1 AS x0)"
        >>> round(sqlite3.connect(":memory:").execute(query).fetchone()[0], 4)
        0.75
        """
        from logitkit.output.export.sql import to_sql

        return to_sql(self._results, dialect, table)

    def to_onnx(self) -> Any:
        """The model as an `onnx.ModelProto`. It needs the extra ``logitkit[onnx]``."""
        from logitkit.output.export.onnx import to_onnx

        return to_onnx(self._results)

    @checked_call
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its training rows or history. `load` reads it."""
        from logitkit.output import model_file

        if lost := self._results.settle():
            warnings.warn(f"{lost} Saving without.", LogitkitWarning, stacklevel=3)
        model_file.write(path, self._results)

    @checked_call
    def summary(self, method: Method | None = None) -> str:
        """The text that printing the model shows. `method` is as for `table`."""
        return layout.as_text(summarise(self._results, method))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return layout.as_html(summarise(self._results, None))

    @cached_property
    def _scores(self) -> Score:
        return Scorer.of(self._fit, self._encoding).scores

    def _predicted(
        self, name: str, finish: Finish, data: Any, offset: Any, invalid: Invalid, memory: Memory,
        score: Score | None = None,
    ) -> Array:  # fmt: skip
        strict, score = is_strict(invalid), score or self._scores
        is_plain = type(data) is np.ndarray and memory is None  # one row must not wait
        if is_plain or (stream := as_stream(data, memory, strict)) is None:
            z = score(data, offset, strict)
            values, n_unscored = finish(z), 0 if strict else int(total(prediction.unscored(z)))
        else:
            from logitkit.inference import piecewise

            question = piecewise.Question(self._encoding, score, finish, strict)
            if is_dask(data):
                return piecewise.on_dask(question, stream, offset, name, self.classes)  # type: ignore[no-any-return]
            with bar_if(True):
                values, n_unscored = piecewise.from_files(question, stream, offset)
        if n_unscored:
            rows = f"{counted(n_unscored, 'row')} of {values.shape[0]:,}"
            warnings.warn(f"{rows} could not be scored and got NaN.", LogitkitWarning, stacklevel=4)
        return values

    def _bar(self, data: Any) -> AbstractContextManager[None]:
        return bar_if(self._results.training.is_parted if data is None else may_be_streamed(data))


def _frame(columns: dict[str, Any], note: str | None = None) -> pd.DataFrame:
    import pandas as pd

    table = pd.DataFrame(columns)
    if note:
        table.attrs["note"] = note
    return table


@checked_call
def compare(small: Model, big: Model) -> ChiSquared:
    """The likelihood-ratio test of a model against a larger one that contains it.

    Models that are not nested, or were fitted on different rows, are refused.

    Examples
    --------
    >>> import logitkit as lk
    >>> data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
    >>> test = lk.compare(lk.fit("y ~ 1", data, weights="n"), lk.fit("y ~ x", data, weights="n"))
    >>> round(test.statistic, 2), test.df
    (20.93, 1)
    """
    if not (isinstance(small, Model) and isinstance(big, Model)):
        raise InputTypeError("compare takes two fitted models.")
    return comparison.compare(small._results, big._results)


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

    return Model(model_file.read(path))
