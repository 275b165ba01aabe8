"""The plot of an effect curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arguments import checked_call
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.formulas.expressions import Variable, parse_expression
from logitkit.model import Model
from logitkit.plot import canvas, labels

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_LEVELS = 30


@checked_call
def effect_curve(
    model: Model, variable: str, ax: Axes | None = None, *, grid: Any = 50, level: float = 0.95,
    data: Any = None, offset: Any = None, weights: Any = None,
) -> Axes:  # fmt: skip
    """The average probability, with its interval, if every row had each value of a variable.

    A number gives a curve, and a categorical variable a point for each level. Of more than 30
    levels, the lowest and highest are shown, unless `grid` names the levels.

    Parameters
    ----------
    grid, level, data, offset, weights
        As for `Model.effect_curve`. A loaded model needs `data`.

    Examples
    --------
    >>> import logitkit as lk
    >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
    >>> ax = lk.plot.effect_curve(model, "x0", grid=[0, 0.5, 1])
    >>> ax.lines[0].get_ydata().round(2).tolist()
    [0.25, 0.5, 0.75]
    """
    canvas.check_plot("effect_curve", model, Model, "a fitted model", ax)
    curve = model.effect_curve(
        variable, grid, level=level, data=data, offset=offset, weights=weights
    )
    most = _MOST_LEVELS if isinstance(grid, int | np.integer) else len(curve)
    return draw_curve(model, variable, curve, ax, most)


def split_curve(model: Model, curve: pd.DataFrame) -> tuple[list[Any], Any]:
    """The variable's values, and an array of (probability, lower, upper) by class and value."""
    n_curves = 1 if model.coef.ndim == 1 else curve["class"].nunique()
    numbers = curve[["probability", "lower", "upper"]].to_numpy().T.reshape(3, n_curves, -1)
    return curve.iloc[: numbers.shape[-1], model.coef.ndim - 1].tolist(), numbers


def is_categorical(model: Model, variable: str) -> bool:
    encoding = model._results.encoding
    return isinstance(encoding, FormulaEncoding) and (
        encoding.variables[variable] == "level"
        or any(
            factor.levels and parse_expression(factor.expression).root == Variable(variable)
            for factor in encoding.factors
        )
    )


def draw_curve(
    model: Model, variable: str, curve: pd.DataFrame, ax: Axes | None, most: int = _MOST_LEVELS
) -> Axes:
    """Of a table from `Model.effect_curve`, or some classes' rows of one."""
    values, numbers = split_curve(model, curve)
    if is_categorical(model, variable) or len(values) <= 2:
        rows = min(len(values), most) * (1 + numbers.shape[1]) / 2
        ax = canvas.prepared(ax, canvas.height_for(rows), grid="x")
        marks = _points(ax, values, numbers, most)
        ax.set_ylabel(labels.label(ax, variable, 0.3), **labels.LITERAL)
    else:
        marks = _curves(ax := canvas.prepared(ax), values, numbers)
        ax.set_xlabel(labels.label(ax, variable), **labels.LITERAL)
    if len(marks) > 1:
        labels.legend_above(ax, list(zip(marks, curve["class"].unique(), strict=True)))
    return ax


def _curves(ax: Axes, values: list[Any], numbers: Any) -> list[Any]:
    order, marks = np.argsort(values), []
    x = np.array(values)[order]
    for k, (probability, lower, upper) in enumerate(numbers[..., order].swapaxes(0, 1)):
        marks += ax.plot(x, probability, color=f"C{k}", linewidth=2)
        if not np.isnan(lower).all():
            ax.fill_between(x, lower, upper, color=f"C{k}", alpha=0.18, linewidth=0)
    ax.set_ylim(0, _top(numbers))
    ax.set_xmargin(0)
    ax.locator_params(nbins=5)
    ax.set_ylabel("Average probability")
    canvas.as_percent(ax.yaxis)
    return marks


def _points(ax: Axes, values: list[Any], numbers: Any, most: int) -> list[Any]:
    title = "Average probability"
    if len(values) > most:
        title += f"\n{most} lowest and highest of {len(values):,} levels"
        order = np.argsort(numbers[0, -1], kind="stable")
        kept = np.r_[order[: most // 2], order[most // 2 - most :]]
        values, numbers = [values[i] for i in kept], numbers[..., kept]
    marks, n_curves = [], numbers.shape[1]
    for k, (probability, lower, upper) in enumerate(numbers.swapaxes(0, 1)):
        rows = canvas.dodged(len(values), k, n_curves)
        marks += ax.plot(probability, rows, "o", color=f"C{k}", markersize=5.5, clip_on=False)
        ax.hlines(rows, lower, upper, color=f"C{k}", linewidth=1.6)
    labels.name_rows(ax, [f"{own:.10g}" if isinstance(own, float) else own for own in values])
    ax.set_xlim(0, _top(numbers))
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel(title)
    canvas.as_percent(ax.xaxis)
    return marks


def _top(numbers: Any) -> float:
    """The axis starts at 0, so that a small effect looks small."""
    return min(1.1 * float(np.nan_to_num(numbers).max()), 1.01) or 1.0
