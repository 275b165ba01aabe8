"""`fit`: checks its arguments and hands over."""

from typing import Any, Literal

from logitkit.arguments import checked_call
from logitkit.design.design import Design
from logitkit.design.streams.opening import may_be_streamed
from logitkit.errors import InputError
from logitkit.fitting.estimate import estimate
from logitkit.fitting.options import Options
from logitkit.inference.covariance import Covariance
from logitkit.inference.results import Results, RowColumns
from logitkit.inference.training import Training
from logitkit.model import Model
from logitkit.output.progress_line import bar_if
from logitkit.request import read_request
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
    cluster: Any = None,
    missing: Literal["error", "drop"] = "error",
    intercept: bool = True,
    alpha: float = 0.0,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    penalty_factor: Any = None,
    bounds: Any = None,
    firth: bool = False,
    solver: GradientDescent | Literal["auto", "gd"] | None = None,
    memory: str | int | None = None,
) -> Model:
    """Fit a logistic regression: `fit(formula, data)` or `fit(X, y)`.

    Parameters
    ----------
    formula : str
        Such as ``"late ~ dep_delay + np.log(distance) + carrier"``.
    data : table or path
        A pandas, Polars, Arrow or Dask table, a dict of columns, or a file's path or pattern.
    X : array, sparse matrix, Dask array or table
        A row per observation, without a column of ones. It is never modified.
    y : array
        The outcome: labels, or with `trials` a count of successes. Three or more labels give
        a multinomial model.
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
    cluster : str or array, optional
        Rows that share a value need not be independent. Standard errors allow for that.
    missing : {"error", "drop"}
        Whether a missing value is an error, or its row is left out.
    intercept : bool
        For `X, y`. In a formula, write ``- 1``.
    alpha, l1_ratio : float
        Minimise the mean loss + alpha · (l1_ratio · ‖θ‖₁ + (1 - l1_ratio) · ‖θ‖² / 2): the
        lasso by default, and ridge with ``l1_ratio=0``.
    standardize : bool
        Whether the penalty acts on columns scaled by their standard deviation.
    penalty_factor : dict, optional
        ``{term: factor}`` multiplies a term's penalty; 0 leaves it unpenalised.
    bounds : dict, optional
        ``{term: (low, high)}``, in the data's own units; None is no bound.
    firth : bool
        Firth's bias-reduced estimate, which is finite even on separated data.
    solver : GradientDescent, optional
        By default a second-order method is chosen from the size of the problem.
    memory : str or int, optional
        A budget such as ``"1GB"``, within which CSV or Parquet files are read in pieces. By
        default they are read so only if they would not fit in the memory that is free.

    Examples
    --------
    >>> import logitkit as lk
    >>> doses = {"dose": [1, 2, 3, 4], "died": [1, 4, 9, 13], "tested": [20, 20, 20, 20]}
    >>> model = lk.fit("died ~ dose", doses, trials="tested")
    >>> model.predict({"dose": [1, 4]}).tolist()
    [0, 1]
    """
    given = dict(locals())
    is_formula = formula is not None or isinstance(formula_or_X, str)
    rows = (data_or_y, data) if is_formula else (formula_or_X, X)
    with bar_if(any(may_be_streamed(own) for own in rows if own is not None)):
        design, options = read_request(given)
        if cluster is not None and options.alpha:
            raise InputError(
                "cluster is for standard errors, which a penalised model does not have."
            )
        model = fit_design(design, options, RowColumns.of(given))
        return model if cluster is None else model.with_cov(cluster=cluster)


def fit_design(design: Design, options: Options, columns: RowColumns) -> Model:
    """The part that all doors share."""
    record, optimum = estimate(design, options)
    results = Results(
        record, design.encoding, design.outcome, Covariance.of(record, optimum, design),
        Training.of(record, design, options, optimum), columns,
    )  # fmt: skip
    return Model(results, optimum.solution.history)
