"""What the model found: a few sentences and a curve for each of its main variables."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from logitkit import progress
from logitkit.design.columns import Column, Numbers
from logitkit.errors import InferenceError, InputError
from logitkit.inference import wald
from logitkit.inference.results import Uncertainty
from logitkit.model import Model
from logitkit.plot.canvas import height_for
from logitkit.plot.effects import draw_curve, is_categorical, split_curve
from logitkit.report import words
from logitkit.report.figures import HEIGHT, MOST_CLASSES, figure
from logitkit.report.sample import Sample
from logitkit.report.terms import Term, by_variable
from logitkit.report.words import name, percent, text
from logitkit.typedefs import Array

MOST_VARIABLES = 6
_MOST_LEVELS, _CURVE_POINTS = 12, 40
_RARE_LEVEL = 0.01  # its estimate is too noisy to be quoted as the lowest or highest
_USUAL_RANGE = (0.1, 0.9)
_AXIS = "Average chance"


@dataclass(frozen=True)
class Finding:
    variable: str
    is_clear: bool | None  # None if the model has no test of it
    sentences: list[Markup]
    figure: Markup | None


@dataclass(frozen=True)
class Findings:
    main: list[Finding]
    n_variables: int  # that the model uses


def findings(
    model: Model, found: Uncertainty, terms: list[Term], sample: Sample | None
) -> Findings:
    is_used = (np.nan_to_num(np.atleast_2d(model.coef)) != 0).any(axis=0)
    groups = {
        variable: own
        for variable, own in by_variable(terms).items()
        if any(is_used[term.place] for term in own)
    }
    tests = {variable: _p_value(model, found, own) for variable, own in groups.items()}
    clear = {variable: None if math.isnan(p) else p < 0.05 for variable, p in tests.items()}
    sizes = {variable: _size(model, found, own, sample) for variable, own in groups.items()}
    ranked = sorted(groups, key=lambda variable: (clear[variable] is False, -sizes[variable]))
    main: list[Finding] = []
    for variable in ranked[:MOST_VARIABLES]:
        progress.report("Effect curves", len(main), min(len(ranked), MOST_VARIABLES))
        main.append(_finding(model, found, variable, groups[variable], clear[variable], sample))
    return Findings(main, len(groups))


def _flat_places(model: Model, terms: list[Term]) -> Array:
    """In `coef.ravel()`, of those that have a finite estimate."""
    coef = np.atleast_2d(model.coef)
    flat = np.arange(len(coef))[:, None] * coef.shape[1] + [term.place for term in terms]
    return np.asarray(flat[np.isfinite(coef.take(flat))])


def _p_value(model: Model, found: Uncertainty, terms: list[Term]) -> float:
    """Of all the variable's coefficients being 0."""
    places = _flat_places(model, terms)
    if found.note or not len(places):
        return math.nan
    p = float(wald.p_values(found.z[places])[0])  # the table's own, which may be a profile's
    if len(places) > 1:
        hypotheses = np.zeros((len(places), model.coef.size))
        hypotheses[range(len(places)), places] = 1
        try:
            p = model.wald_test(hypotheses).p_value
        except (InferenceError, InputError):  # too few clusters for so many coefficients
            return math.nan
    # The finite ones alone cannot show that a variable with an infinite one does not matter.
    is_partial = not set(model._results.fit.separating).isdisjoint(t.place for t in terms)
    return math.nan if is_partial and p >= 0.05 else p


def _size(model: Model, found: Uncertainty, terms: list[Term], sample: Sample | None) -> float:
    """How far the variable's terms move the rows' scores or, without rows, their evidence."""
    if sample is None:
        evidence = model.coef.ravel() if found.note else found.z
        return float(np.linalg.norm(np.nan_to_num(evidence[_flat_places(model, terms)])))
    places, fit = np.array([term.place for term in terms]), model._results.fit
    coef = np.atleast_2d(fit.symmetric_coef() if fit.coef.ndim == 2 else fit.finite_coef())
    scores = sample.design_columns(places - model._results.encoding.intercept) @ coef[:, places].T
    scores -= np.average(scores, axis=0, weights=sample.weights)
    return float(np.average(np.abs(scores), axis=0, weights=sample.weights).sum())


def _finding(
    model: Model, found: Uncertainty, variable: str, terms: list[Term], is_clear: bool | None,
    sample: Sample | None,
) -> Finding:  # fmt: skip
    sentences, picture = _from_curve(model, variable, terms, sample) if sample else ([], None)
    sentences = [*_odds_sentence(model, found, terms), *sentences]
    if is_clear is False:
        doubt = "The data show no clear association with {}, so what follows could be luck."
        sentences.insert(0, text(doubt, name(variable)))
    if not sentences:
        sentences = [text("No single number sums up {}; the table has its terms.", name(variable))]
    others = dict.fromkeys(v for term in terms for v in term.variables if v != variable)
    if others:
        sentences.append(text("The association depends on {}.", words.names([*others])))
    if any(term.place in model._results.fit.separating for term in terms):
        sentences.append(text("Some of its values predict the outcome perfectly in these data."))
    return Finding(variable, is_clear, sentences, picture)


def _odds_sentence(model: Model, found: Uncertainty, terms: list[Term]) -> list[Markup]:
    """Where one odds ratio tells the variable's whole story."""
    term = terms[0]
    if len(terms) > 1 or model.coef.ndim == 2 or not math.isfinite(model.coef[term.place]):
        return []
    variable = term.variables[0]
    if term.kind == "number":
        subject = text("Each increase of {:,.10g} in {}", term.step, name(variable))
    elif term.kind == "logarithm":
        subject = text("Each doubling of {}", name(variable))
    elif term.kind == "switch" or term.levels is not None:
        own, other = term.levels or (1, 0)
        subject = text("{}, compared with {},", name(f"{variable} = {own}"), name(other))
    else:
        return []
    ends = [words.odds_ratio(end * term.step) for end in found.bounds[term.place]]
    interval = "" if "–" in ends else f" (plausibly {ends[0]} to {ends[1]})"
    ratio = words.odds_ratio(model.coef[term.place] * term.step)
    template = "{} is associated with <strong>{} times the odds</strong> of {}{}."
    return [text(template, subject, ratio, words.event(model._results.outcome), interval)]


def _from_curve(
    model: Model, variable: str, terms: list[Term], sample: Sample
) -> tuple[list[Markup], Markup | None]:
    column: Column
    if sample.columns is None:
        place = terms[0].place - model._results.encoding.intercept
        column = Numbers(sample.design_columns(np.array([place]))[:, 0])
    else:
        column = sample.columns[variable]
    if has_levels := is_categorical(model, variable):
        grid, quoted, scope = _common_levels(column, sample)
    else:
        assert isinstance(column, Numbers)
        grid, quoted = _usual_values(column.values, sample)
        scope = ""
    try:
        curve = model.effect_curve(variable, grid, **sample.population._asdict())
    except InputError:  # some rows cannot take some value, as in log(x - z)
        return [], None
    values, numbers = split_curve(model, curve)
    quoted = quoted[np.isfinite(numbers[0][:, quoted]).all(axis=0)]
    if len(quoted) < 2:
        return [], None
    moving = np.argsort(-np.ptp(numbers[0][:, quoted], axis=1), kind="stable")[:MOST_CLASSES]
    if len(moving) < len(numbers[0]):
        curve = curve[curve["class"].isin([model.classes[k] for k in moving])]
    own = int(moving[0])
    event = words.event(model._results.outcome, model.classes[own] if len(numbers[0]) > 1 else None)
    chances, values = numbers[0, own, quoted], [values[i] for i in quoted]
    if has_levels:
        sentence = _levels_sentence(event, variable, values, chances, scope)
    else:
        sentence = _numbers_sentence(event, variable, values, chances)
    rows = len(grid) * (1 + len(moving)) / 2
    has_rows = has_levels or len(grid) <= 2
    height = height_for(rows) if has_rows else HEIGHT

    def draw(ax: Axes) -> None:
        draw_curve(model, variable, curve, ax)
        # The card's heading names the variable, and its sentences speak of chances.
        ax.set(**({"xlabel": _AXIS, "ylabel": ""} if has_rows else {"ylabel": _AXIS}))

    picture = figure(
        draw,
        f"The average probability at each value of {variable}",
        height=height + 0.25 * (len(moving) // 2),
    )
    return [sentence], picture


def _common_levels(column: Column, sample: Sample) -> tuple[list[Any], Array, str]:
    """The levels to draw, which of those may be quoted, and a phrase that says so."""
    levels = column.as_levels()
    shares = np.bincount(levels.codes, sample.weights) / sample.weights.sum()
    commonest = np.argsort(-shares, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(shares))]
    drawn = np.sort(commonest)
    quoted = np.flatnonzero(shares[drawn] >= _RARE_LEVEL)
    quoted = quoted if len(quoted) > 1 else np.arange(len(drawn))
    is_all = len(quoted) == np.count_nonzero(shares)
    scope = "" if is_all else f", among its {len(quoted)} most common values"
    return [levels.labels[i] for i in drawn], quoted, scope


def _usual_values(values: Array, sample: Sample) -> tuple[list[Any], Array]:
    """The values to draw, without the far tails; and which of them lie in the usual range."""
    first, low, high, last = sample.quantiles(values, [0.01, *_USUAL_RANGE, 0.99])
    if low == high:
        first, last = low, high = values.min(), values.max()
    seen = np.unique(values)
    even = np.searchsorted(seen, np.linspace(first, last, _CURVE_POINTS))
    grid = np.unique([*seen[even], low, high])
    return grid.tolist(), np.flatnonzero((low <= grid) & (grid <= high))


def _levels_sentence(
    event: Markup, variable: str, levels: list[Any], chances: Array, scope: str
) -> Markup:
    low, high = np.argsort(chances, kind="stable")[[0, -1]]
    if (same := percent(chances[low])) == percent(chances[high]):
        template = "The average chance of {} is near <strong>{}</strong> for each value of {}{}."
        return text(template, event, same, name(variable), scope)
    return text(
        "The average chance of {} ranges from <strong>{}</strong> for {} to <strong>{}</strong> "
        "for {}{}.",
        event, percent(chances[low]), name(f"{variable} = {levels[low]}"), percent(chances[high]),
        name(levels[high]), scope,
    )  # fmt: skip


def _numbers_sentence(event: Markup, variable: str, values: list[Any], chances: Array) -> Markup:
    places = [words.quantity(value, values[-1] - values[0]) for value in values]
    start, end, turn = percent(chances[0]), percent(chances[-1]), ""
    low, high = sorted(chances[[0, -1]])
    beyond = np.maximum(chances - high, low - chances)
    at = int(beyond.argmax())
    if beyond[at] > 0.1 * np.ptp(chances) and percent(chances[at]) not in (start, end):
        shape = "peak" if chances[at] > high else "low"
        turn = f", with a {shape} of {percent(chances[at])} near {places[at]}"
    if start == end:
        change = text("{} near <strong>{}</strong>", "starts and ends" if turn else "stays", start)
    else:
        verb = "rises" if chances[-1] > chances[0] else "falls"
        change = text("{} from <strong>{}</strong> to <strong>{}</strong>", verb, start, end)
    template = "As {} goes from {} to {}, the average chance of {} {}{}."
    return text(template, name(variable), places[0], places[-1], event, change, turn)
