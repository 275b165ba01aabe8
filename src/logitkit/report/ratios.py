"""The report's odds ratios: a plot of the clearest, and a table of all."""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from logitkit.inference import wald
from logitkit.inference.results import Uncertainty
from logitkit.model import Model
from logitkit.output import numbers
from logitkit.output.text import printable
from logitkit.plot.odds import draw_ratios, ratios_height, strongest
from logitkit.report.figures import NARROW, WIDE, figure
from logitkit.report.terms import Term, by_variable
from logitkit.report.words import odds_ratio

_MOST_DRAWN = 20


@dataclass(frozen=True)
class Row:
    label: str
    ratio: str
    interval: str
    p_value: str


@dataclass(frozen=True)
class Ratios:
    rows: list[Row]
    n_terms: int
    n_listed: int
    n_zero: int  # set to 0 by the penalty, and not listed
    n_drawn: int
    figures: tuple[Markup, ...]  # for a wide screen and for a narrow one
    has_intervals: bool
    has_curves: bool
    has_joint_terms: bool  # whose ratios cannot be read one at a time


def ratios(model: Model, found: Uncertainty, terms: list[Term]) -> Ratios:
    coef, first = np.atleast_2d(model.coef), int(model._results.encoding.intercept)
    is_zero = (coef == 0).all(axis=0) & (model.alpha > 0)
    listed = {term.place: term for term in terms if not is_zero[term.place]}
    steps = np.ones(coef.shape[1])
    steps[list(listed)] = [term.step for term in listed.values()]
    # The ratio of one column of a spline means nothing to a reader, and is often huge.
    among = np.array([place for place, term in listed.items() if term.kind != "curve"], int)
    drawn = strongest(model, found, among, max(2 * _MOST_DRAWN // (1 + len(coef)), 3), steps)

    def draw(ax: Axes) -> None:
        draw_ratios(model, found, drawn, steps[drawn], [listed[j].label for j in drawn], ax)
        ax.set_xlabel("Odds ratio")

    height = ratios_height(model, len(drawn))
    widths = (WIDE, NARROW) if len(drawn) else ()
    return Ratios(
        rows=_rows(model, found, [*listed.values()]),
        n_terms=coef.shape[1] - first,
        n_listed=len(listed),
        n_zero=int(is_zero[first:].sum()),
        n_drawn=len(drawn),
        figures=tuple(figure(draw, "The terms' odds ratios", width, height) for width in widths),
        has_intervals=found.note is None,
        has_curves=len(among) < len(listed),
        has_joint_terms=any(
            len(own) > 1 and any(term.kind != "level" for term in own)
            for own in by_variable(terms).values()
        ),
    )


def _rows(model: Model, found: Uncertainty, terms: list[Term]) -> list[Row]:
    coef, results = np.atleast_2d(model.coef), model._results
    prefixes = [f"[{own}] " for own in results.coefficient_classes()] if len(coef) > 1 else [""]
    dropped, p_values = set(results.fit.dropped), wald.p_values(found.z)
    rows = []
    for term in terms:
        for k, prefix in enumerate(prefixes):
            flat, value = k * coef.shape[1] + term.place, coef[k, term.place]
            ratio = odds_ratio(value * term.step)
            if math.isnan(value):
                ratio = "dropped" if term.place in dropped else "undetermined"
            ends = found.bounds[flat] * term.step
            interval = "–" if np.isnan(ends).any() else " to ".join(map(odds_ratio, ends))
            p = "–" if math.isnan(p_values[flat]) else numbers.p_value(p_values[flat])
            rows.append(Row(printable(prefix + term.label), ratio, interval, p))
    return rows
