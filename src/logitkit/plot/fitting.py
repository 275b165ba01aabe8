"""Plots of how a fit was reached: the path, the cross-validation curve and the descent."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from logitkit.arguments import check_whole, checked_call
from logitkit.errors import ConvergenceError, InputError
from logitkit.model import Model
from logitkit.paths import CrossValidation, Path
from logitkit.plot import canvas, labels
from logitkit.solvers.loop import History
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES = 2000
_LARGEST_LOSS = 1e100  # Matplotlib's ticks overflow long before a float does


@checked_call
def path(path: Path, ax: Axes | None = None, *, most: int = 10) -> Axes:
    """Each coefficient, in the data's own units, as the penalty falls from left to right.

    Parameters
    ----------
    most : int
        How many to colour and name: those that leave 0 first, and then the largest. The others
        are grey. Coefficients that never leave 0 are not drawn.

    Examples
    --------
    >>> import logitkit as lk
    >>> ax = lk.plot.path(lk.path([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1], alphas=3))
    >>> ax.lines[0].get_ydata().round(3).tolist()
    [0.0, 0.686, 0.693]
    """
    canvas.check_plot("path", path, Path, "the result of logitkit.path", ax)
    check_whole("most", most, 1)
    from matplotlib.collections import LineCollection

    order = np.argsort(-path.alphas, kind="stable")
    alphas, terms = path.alphas[order], path.terms
    flat = path.coefs.reshape(len(alphas), -1)
    active = np.flatnonzero(flat.any(axis=0))
    coefs = flat[:, active][order]
    ranked = np.lexsort((-np.abs(coefs).max(axis=0), (coefs != 0).argmax(axis=0)))

    ax = canvas.prepared(ax)
    entries: list[tuple[object, str]] = []
    for k, column in enumerate(ranked[:most]):
        own_class, term = divmod(int(active[column]), len(terms))
        name = f"{path.classes[own_class]}: " if path.coefs.ndim == 3 else ""
        marker = "o" if len(alphas) == 1 else None
        [line] = ax.plot(alphas, coefs[:, column], color=f"C{k}", marker=marker)
        entries.append((line, name + terms[term]))
    if len(others := ranked[most : most + _MOST_LINES]):
        lines = [np.column_stack([alphas, coefs[:, column]]) for column in others]
        grey = ax.add_collection(LineCollection(lines, color="0.78", linewidth=0.6, zorder=1))
        of_all = f" of {len(ranked) - most:,}" * (len(others) < len(ranked) - most)
        entries.append((grey, f"{len(others):,}{of_all} more"))
    ax.axhline(0, **canvas.GUIDE)
    _alpha_axis(ax, alphas)
    ax.set_ylabel("Coefficient")
    labels.legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


@checked_call
def cross_validation(cv: CrossValidation, ax: Axes | None = None) -> Axes:
    """The held-out log loss and its standard error at each penalty, with the two choices.

    Examples
    --------
    >>> import logitkit as lk
    >>> data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [196, 4, 164, 36]}
    >>> lk.plot.cross_validation(lk.cv("y ~ x", data, weights="n")).get_ylabel()
    'Held-out log loss (10 folds)'
    """
    canvas.check_plot("cross_validation", cv, CrossValidation, "the result of logitkit.cv", ax)
    order = np.argsort(-cv.alphas, kind="stable")
    alphas, mean, se = cv.alphas[order], cv.mean_loss[order], cv.se_loss[order]
    ax = canvas.prepared(ax)
    ax.plot(alphas, mean, color="C0", marker="o", markersize=2.5)
    band = ax.fill_between(alphas, mean - se, mean + se, color="C0", alpha=0.18, linewidth=0)
    best = ax.axvline(cv.alpha_min, color="C1", linewidth=1.2)
    sparing = ax.axvline(cv.alpha_1se, color="C1", linewidth=1.2, linestyle="--")
    _alpha_axis(ax, alphas)
    ax.set_ylabel(f"Held-out log loss ({cv.n_folds} folds)")
    names = ["± 1 standard error", f"alpha_min {cv.alpha_min:.3g}", f"alpha_1se {cv.alpha_1se:.3g}"]
    labels.legend(ax, list(zip([band, best, sparing], names, strict=True)), loc="best")
    return ax


@checked_call
def descent(model: Model | ConvergenceError | History, ax: Axes | None = None) -> Axes:
    """The loss J after each step of gradient descent.

    Parameters
    ----------
    model : Model, ConvergenceError or History
        A model fitted by `GradientDescent`, the error that such a fit raised, or the `history`
        of either. Several can share one `ax`.

    Examples
    --------
    >>> import logitkit as lk
    >>> solver = lk.GradientDescent(learning_rate=0.01, steps=2)
    >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30], solver=solver)
    >>> lk.plot.descent(model).lines[0].get_ydata().round(1).tolist()
    [55.5, 54.5, 53.7]
    """
    wanted = "a model, a ConvergenceError or a history"
    canvas.check_plot("descent", model, Model | ConvergenceError | History, wanted, ax)
    history = model if isinstance(model, History) else model.history
    if history is None:
        raise InputError(
            "There is no history to plot: only gradient descent keeps one, and a model file "
            "does not hold it. Fit with solver=logitkit.GradientDescent()."
        )
    loss = np.where(history.loss < _LARGEST_LOSS, history.loss, np.nan)
    ax = canvas.prepared(ax)
    ax.plot(np.arange(len(loss)), loss, marker="o" if len(loss) <= 30 else None, markersize=3)
    drawn = loss[loss > 0]
    if len(drawn) and drawn.max() > 100 * drawn.min():
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True, nbins=5)
    ax.set(xlabel="Step", ylabel="Loss J")
    return ax


def _alpha_axis(ax: Axes, alphas: Array) -> None:
    positive = alphas[alphas > 0]
    if len(positive) == len(alphas):
        ax.set_xscale("log")
    elif len(positive):  # a logarithmic axis has no place for alpha = 0
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.autoscale_view()
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("Penalty alpha")
