"""What the model found: a few sentences and a curve for each of its main variables."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from scipy.stats import false_discovery_control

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
from logitkit.report.interactions import Change, extremes
from logitkit.report.sample import Sample
from logitkit.report.terms import Term, by_variable
from logitkit.report.values import grids
from logitkit.report.words import name, percent, text
from logitkit.typedefs import Array

MOST_VARIABLES = 6
_MOST_PLAIN_TESTS = 10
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
    is_adjusted: bool  # whether `is_clear` allows for the number of tests


def findings(
    model: Model, found: Uncertainty, terms: list[Term], sample: Sample | None
) -> Findings:
    groups = {variable: own for variable, own in by_variable(terms).items() if _used(model, own)}
    tests = {variable: _p_value(model, found, own) for variable, own in groups.items()}
    known = {variable: p for variable, p in tests.items() if not math.isnan(p)}
    # Of 300 unrelated variables, 15 would pass a plain test and be named as findings.
    if is_adjusted := len(known) > _MOST_PLAIN_TESTS:
        known = dict(zip(known, false_discovery_control([*known.values()]).tolist(), strict=True))
    clear = {variable: known[variable] < 0.05 if variable in known else None for variable in tests}
    sizes = {variable: _size(model, found, own, sample) for variable, own in groups.items()}
    ranked = sorted(groups, key=lambda variable: (clear[variable] is False, -sizes[variable]))
    main: list[Finding] = []
    for variable in ranked[:MOST_VARIABLES]:
        progress.report("Effect curves", len(main), min(len(ranked), MOST_VARIABLES))
        main.append(_finding(model, found, variable, groups[variable], clear[variable], sample))
    return Findings(main, len(groups), is_adjusted)


def _used(model: Model, terms: list[Term]) -> list[Term]:
    """Without a penalty or a bound, a coefficient of 0 is an estimate like any other."""
    coef = np.atleast_2d(model.coef)[:, [term.place for term in terms]]
    is_unused = np.isnan(coef) | ((coef == 0) & bool(model.alpha or model._results.fit.at_bounds))
    return [term for term, own in zip(terms, is_unused.T, strict=True) if not own.all()]


def _flat_places(model: Model, terms: list[Term]) -> Array:
    """In `coef.ravel()`, of those that have a finite estimate."""
    coef = np.atleast_2d(model.coef)
    places = np.array([term.place for term in terms], int)
    flat = np.arange(len(coef))[:, None] * coef.shape[1] + places
    return np.asarray(flat[np.isfinite(coef.take(flat))])


def _p_value(model: Model, found: Uncertainty, terms: list[Term]) -> float:
    """Of the variable making no difference."""
    places = _flat_places(model, [term for term in terms if term.kind != "odds"])
    # Where each level has odds of its own, that means equal odds, not odds of 1.
    odds = _flat_places(model, [term for term in terms if term.kind == "odds"])
    same_class = np.flatnonzero(np.diff(odds // model.coef.shape[-1]) == 0)
    tested = np.r_[places, odds[same_class + 1]]
    if found.note or not len(tested):
        return math.nan
    # The table's own p-values, which may be a profile's, by Bonferroni's bound.
    p = len(places) * float(wald.p_values(found.z[places]).min()) if len(places) else math.inf
    if len(places) != 1 or len(same_class):
        hypotheses = np.zeros((len(tested), model.coef.size))
        hypotheses[range(len(tested)), tested] = 1
        hypotheses[range(len(places), len(tested)), odds[same_class]] = -1
        try:
            joint = model.wald_test(hypotheses).p_value
        except InferenceError, InputError:  # too few clusters for so many coefficients
            return math.nan
        # Wald's test is blind to a level that only Firth's method keeps finite.
        p = min(p, joint) if found.method == "profile" else joint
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
    others = dict.fromkeys(v for t in _used(model, terms) for v in t.variables if v != variable)
    sentences: list[Markup] = []
    picture, change = None, None
    if sample is not None:
        sentences, picture, change = _from_curve(model, variable, terms, sample)
    if (model.coef.ndim == 1 and len(terms) == 1) or not sentences:
        sentences = [*_odds_sentence(model, found, terms), *sentences]
    if not sentences:
        sentences = [text("No single number sums up {}; the table has its terms.", name(variable))]
    if is_clear is False:
        doubt = "The data show no clear association with {}, so what follows could be luck."
        sentences.insert(0, text(doubt, name(variable)))
    if others:
        shared = {other: [t for t in terms if other in t.variables] for other in others}
        ranked = sorted(others, key=lambda other: -_size(model, found, shared[other], sample))
        sentences.append(text("In the model, the association depends on {}.", words.names(ranked)))
        if sample is not None and change is not None:
            sentences += extremes(model, change, ranked[0], sample)
    if any(term.place in model._results.fit.separating for term in terms):
        perfect = "Some of its values predict the outcome perfectly in these data."
        if any(len(term.variables) > 1 for term in terms):  # the cause may be its partner
            perfect = "It is in a term with no finite estimate: some rows are predicted perfectly."
        sentences.append(text(perfect))
    return Finding(variable, is_clear, sentences, picture)


def _odds_sentence(model: Model, found: Uncertainty, terms: list[Term]) -> list[Markup]:
    """Where one odds ratio tells the variable's whole story; or its clearest level's or class's."""
    coef, places, outcome = model.coef.ravel(), _flat_places(model, terms), model._results.outcome
    if not len(places) or (len(terms) > 1 and any(term.kind != "level" for term in terms)):
        return []
    flat = places[np.nan_to_num(np.abs((coef if found.note else found.z)[places])).argmax()]
    own_class, place = divmod(int(flat), model.coef.shape[-1])
    term = next(own for own in terms if own.place == place)
    event, log_ratio = words.event(outcome), coef[flat]
    if model.coef.ndim == 2:
        classes, against = model._results.coefficient_classes(), model.classes[0]
        if len(classes) == len(model.classes):  # no reference: only differences mean anything
            lowest, own_class = np.argsort(model.coef[:, place], kind="stable")[[0, -1]]
            against, log_ratio = classes[lowest], np.ptp(model.coef[:, place])
        event = text("{} against {}", words.event(outcome, classes[own_class]), name(against))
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
    ends = [words.odds_ratio(end * term.step) for end in found.bounds[flat]]
    interval = "" if "–" in ends else f" (plausibly {ends[0]} to {ends[1]})"
    ratio = words.odds_ratio(log_ratio * term.step)
    template = "{} is associated with <strong>{} times the odds</strong> of {}{}."
    return [text(template, subject, ratio, event, interval)]


def _column(model: Model, variable: str, terms: list[Term], sample: Sample) -> Column:
    if sample.columns is not None:
        return sample.columns[variable]
    place = terms[0].place - model._results.encoding.intercept
    return Numbers(sample.design_columns(np.array([place]))[:, 0])


def _from_curve(
    model: Model, variable: str, terms: list[Term], sample: Sample
) -> tuple[list[Markup], Markup | None, Change | None]:
    has_levels, column = is_categorical(model, variable), _column(model, variable, terms, sample)
    for candidate in grids(model, variable, column, sample):
        with suppress(InputError):
            curve = model.effect_curve(variable, candidate.values, **sample.population._asdict())
            break
    else:
        return [], None, None
    grid, quoted, scope = candidate
    values, numbers = split_curve(model, curve)
    quoted = quoted[np.isfinite(numbers[0][:, quoted]).all(axis=0)]
    if len(quoted) < 2:
        return [], None, None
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
        values = [values[0], values[-1]]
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
    return [sentence], picture, Change(variable, values, own)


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
    places = [words.quantity(value) for value in values]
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
