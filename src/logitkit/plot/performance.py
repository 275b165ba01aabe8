"""Plots of an evaluation: the ROC curve and the calibration curve."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arguments import checked_call
from logitkit.errors import InputError
from logitkit.inference.evaluation.record import Evaluation
from logitkit.plot import canvas, labels
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WANTED = "the result of model.evaluate()"
_MOST_CORNERS = 1000
_ROWS = {"training": "training rows (optimistic)", "cross-validated": "cross-validated"}


@checked_call
def roc(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """The ROC curve or, past two classes, that of each class against the rest.

    Examples
    --------
    >>> import logitkit as lk
    >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
    >>> lk.plot.roc(model.evaluate()).lines[0].get_xydata().tolist()
    [[0.0, 0.0], [0.25, 0.75], [1.0, 1.0]]
    """
    canvas.check_plot("roc", evaluation, Evaluation, _WANTED, ax)
    curves = [(name, own) for name, own in _by_class(evaluation) if not math.isnan(own.auc)]
    if not curves:
        raise InputError("A ROC curve needs rows of both outcomes, but these have only one.")
    ax, entries = canvas.prepared(ax), []
    for name, own in curves:
        assert own.roc is not None
        x, y = _thinned(own.roc[["false_positive_rate", "true_positive_rate"]].to_numpy()).T
        [line] = ax.plot(x, y, linewidth=2, clip_on=False)
        entries.append((line, f"{name}{': ' * bool(name)}AUC {own.auc:.3f}"))
    _square(ax, 1.0, evaluation, "False positive rate", "True positive rate")
    labels.legend(ax, entries, loc="lower right")
    return ax


@checked_call
def calibration(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """The observed share of events, with its interval, in groups of like predicted probability.

    Past two classes, each class has a curve.

    Examples
    --------
    >>> import logitkit as lk
    >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
    >>> lk.plot.calibration(model.evaluate()).lines[0].get_xydata().round(2).tolist()
    [[0.25, 0.25], [0.75, 0.75]]
    """
    canvas.check_plot("calibration", evaluation, Evaluation, _WANTED, ax)
    ax, entries, top = canvas.prepared(ax), [], 0.0
    for name, own in _by_class(evaluation):
        table: Any = own.calibration
        [line] = ax.plot(
            table["predicted"], table["observed"], marker="o", markersize=4, clip_on=False
        )
        ax.vlines(table["predicted"], table["lower"], table["upper"], color=line.get_color())
        entries += [(line, name)] * bool(name)
        top = max(top, np.nan_to_num(table[["predicted", "observed", "upper"]]).max())
    # Rare events would otherwise sit in one corner.
    _square(ax, min(1.1 * top, 1.0) or 1.0, evaluation, "Predicted probability", "Observed share")
    labels.legend(ax, entries, loc="upper left")
    return ax


def _by_class(evaluation: Evaluation) -> list[tuple[str, Evaluation]]:
    return [(str(name), own) for name, own in evaluation.by_class.items()] or [("", evaluation)]


def _thinned(corners: Array) -> Array:
    """Keeps both ends of each short stretch of the curve, so no point moves by over its length."""
    stretch = np.floor(corners.sum(axis=1) * _MOST_CORNERS / 4)
    last = np.flatnonzero(np.diff(stretch))
    kept = np.unique([0, *last, *(last + 1), len(corners) - 1])
    return corners if len(corners) <= _MOST_CORNERS else corners[kept]


def _square(ax: Axes, top: float, evaluation: Evaluation, across: str, up: str) -> None:
    ax.plot([0, 1], [0, 1], **canvas.GUIDE)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel=across, ylabel=up, aspect="equal")
    ax.locator_params(nbins=4 if top < 1 else 5)
    canvas.as_percent(ax.xaxis)
    canvas.as_percent(ax.yaxis)
    # At the right, the user's own title does not replace it.
    ax.set_title(_ROWS.get(evaluation.rows, ""), loc="right", fontsize="small", color=canvas.MUTED)
