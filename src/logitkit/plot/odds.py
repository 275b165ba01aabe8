"""The forest plot of odds ratios."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arguments import check_whole, checked_call
from logitkit.errors import InputError, InputTypeError, quoted, suggestion
from logitkit.inference.results import Uncertainty
from logitkit.model import Model
from logitkit.plot import canvas, labels
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# On the log scale. An odds ratio beyond a million would squeeze all others into a line.
_FARTHEST = math.log(1e6)


@checked_call
def odds_ratios(
    model: Model, ax: Axes | None = None, *, terms: Sequence[str] | None = None,
    per: Mapping[str, float] | None = None, most: int = 30, level: float = 0.95,
) -> Axes:  # fmt: skip
    """Each term's odds ratio and its interval, if it has one, on a logarithmic axis.

    An arrowhead at the edge marks a ratio that is infinite, 0, or off the scale.

    Parameters
    ----------
    terms : list of str, optional
        Which to show, in that order. By default, all but the intercept.
    per : dict, optional
        ``{term: step}``: the odds ratio for that many units of the term, in place of one.
    most : int
        Without `terms`, a longer model shows this many: those with the largest z or, if it has
        no errors, the largest coefficients.

    Examples
    --------
    >>> import logitkit as lk
    >>> model = lk.fit([0, 0, 10, 10], [0, 1, 0, 1], weights=[30, 10, 10, 30])
    >>> ax = lk.plot.odds_ratios(model, per={"x0": 10})
    >>> [text.get_text() for text in ax.get_yticklabels()]
    ['x0 (per 10)']
    """
    canvas.check_plot("odds_ratios", model, Model, "a fitted model", ax)
    check_whole("most", most, 1)
    names, first = model.terms, int(model._results.encoding.intercept)
    steps, found = _steps(per, names), model._results.uncertainty(level, None)
    if terms is None:
        shown = strongest(model, found, np.arange(first, len(names)), most)
    else:
        shown = np.array(_places(terms, names, "terms"), int)
    if not len(shown):
        raise InputError("There are no odds ratios to plot: no term is left but the intercept.")
    rows = [names[j] + f" (per {steps[j]:,.10g})" * bool(steps[j] != 1) for j in shown]
    ax = draw_ratios(model, found, shown, steps[shown], rows, ax)
    title = "Odds ratio" if found.note else f"Odds ratio, {100 * level:g}% interval"
    if terms is None and len(shown) < len(names) - first:
        which = "largest" if found.note else "clearest"
        title += f"\n{len(shown):,} {which} of {len(names) - first:,} terms"
    ax.set_xlabel(title)
    return ax


def strongest(model: Model, found: Uncertainty, among: Array, most: int, steps: Any = 1.0) -> Array:
    """The terms with the most evidence in any class, infinite ones first; in their own order."""
    coef = np.atleast_2d(model.coef)
    evidence = coef * steps if found.note else found.z.reshape(coef.shape)
    sizes = np.where(np.isinf(coef), np.inf, np.nan_to_num(np.abs(evidence), nan=-1.0))
    return among[np.sort(np.argsort(-sizes.max(axis=0)[among], kind="stable")[:most])]


def ratios_height(model: Model, n_terms: int) -> float:
    return canvas.height_for(n_terms * (1 + len(np.atleast_2d(model.coef))) / 2)


def draw_ratios(
    model: Model, found: Uncertainty, shown: Array, steps: Array, names: list[str], ax: Axes | None
) -> Axes:
    """Of the terms at the positions `shown`, each with its step and name."""
    n_classes = len(np.atleast_2d(model.coef))
    coef = np.atleast_2d(model.coef)[:, shown] * steps
    bounds = found.bounds.reshape(n_classes, -1, 2)[:, shown] * steps[:, None]
    ax = canvas.prepared(ax, ratios_height(model, len(shown)), grid="x")
    low, high = _span(coef, bounds)
    _ratio_axis(ax, low, high)
    marks = [
        _draw(ax, canvas.dodged(len(shown), k, n_classes), coef[k], bounds[k], low, high, f"C{k}")
        for k in range(n_classes)
    ]
    dropped = set(model._results.fit.dropped)
    for row in np.flatnonzero(np.isnan(coef).all(axis=0)).tolist():
        word = "dropped" if shown[row] in dropped else "undetermined"
        ax.text(
            0.02, row, word, transform=ax.get_yaxis_transform(), va="center", color=canvas.MUTED,
            fontsize="small", style="italic",
        )  # fmt: skip
    labels.name_rows(ax, names)
    if model.coef.ndim == 2:
        against = f" vs {model.classes[0]}" * (n_classes < len(model.classes))
        classes = [f"{own}{against}" for own in model._results.coefficient_classes()]
        labels.legend_above(ax, list(zip(marks, classes, strict=True)))
    return ax


def _places(chosen: Any, names: list[str], argument: str) -> list[int]:
    chosen = [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else list(chosen)
    index = {name: j for j, name in enumerate(names)}
    for name in chosen:
        if not (isinstance(name, str) and name in index):
            hint = suggestion(str(name), names) or " model.terms lists them."
            raise InputError(f"{argument} names {quoted(name)}, which is not a term.{hint}")
    return [index[name] for name in chosen]


def _steps(per: Any, names: list[str]) -> Array:
    steps = np.ones(len(names))
    if per is None:
        return steps
    if not isinstance(per, Mapping):
        raise InputTypeError(f"per must be a dict of term: step, not {type(per).__name__}.")
    for place, step in zip(_places(per, names, "per"), per.values(), strict=True):
        if not (isinstance(step, Real) and 0 < float(step) < math.inf):
            raise InputError(f"A step in per must be a number above 0, not {quoted(step)}.")
        steps[place] = step
    return steps


def _span(coef: Array, bounds: Array) -> tuple[float, float]:
    """Holds 1 and every estimate; a very wide interval may run off the edge."""
    points = np.append(coef[np.abs(coef) < _FARTHEST], 0.0)
    ends = np.append(bounds[np.isfinite(bounds)], points)
    reach = max(np.ptp(points), 2.0)
    low, high = max(ends.min(), points.min() - reach), min(ends.max(), points.max() + reach)
    margin = 0.08 * (high - low) or 1.0
    return float(low - margin), float(high + margin)


def _ratio_axis(ax: Axes, low: float, high: float) -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    ax.set_xlim(math.exp(low), math.exp(high))
    decades = (high - low) / math.log(10)
    locator: ticker.Locator = ticker.MaxNLocator(4, steps=[1, 2, 5, 10])
    if decades > 0.7:
        subs = (1, 2, 5) if decades < 1.7 else (1, 3) if decades < 2.6 else (1,)
        locator = ticker.LogLocator(subs=subs, numticks=5)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.axvline(1, **canvas.GUIDE)


def _draw(
    ax: Axes, rows: Array, coef: Array, bounds: Array, low: float, high: float, colour: str
) -> Any:
    known = ~np.isnan(bounds).any(axis=1)
    ends = np.exp(np.clip(bounds[known], low, high))
    ax.hlines(rows[known], ends[:, 0], ends[:, 1], color=colour, linewidth=1.6, gid="intervals")
    style: dict[str, Any] = {"color": colour, "linestyle": "none", "markersize": 5.5}
    for beyond, edge, marker in ((coef < low, low, "<"), (coef > high, high, ">")):
        if beyond.any():
            at = np.full(beyond.sum(), math.exp(edge + 0.015 * (low + high - 2 * edge)))
            ax.plot(at, rows[beyond], marker=marker, gid="beyond", **style)
    inside = (low <= coef) & (coef <= high)
    return ax.plot(np.exp(coef[inside]), rows[inside], marker="o", gid="estimates", **style)[0]
