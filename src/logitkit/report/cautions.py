"""What to beware of. Each check yields a caution only if it applies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from logitkit.errors import InferenceError, counted
from logitkit.fitting.separation import what_is_perfect
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.results import Uncertainty
from logitkit.model import Model
from logitkit.report.performance import faulty_slope, slope_fault, worst_gap
from logitkit.report.terms import Term, by_variable
from logitkit.report.words import decimal, event, names, percent, text

_SERIOUS_SURPRISES = 0.01
_EVENTS_PER_COEFFICIENT = 10
_HIGH_VIF = 10
_MANY_PERFECT = 0.05  # of the rows
_FEW_CLUSTERS = 30
_FEW_TO_JUDGE = 30  # rows of the rarer outcome


@dataclass(frozen=True)
class Caution:
    title: str
    body: Markup
    is_serious: bool = False


def cautions(
    model: Model, found: Uncertainty, terms: list[Term], evaluation: Evaluation | None
) -> list[Caution]:
    """The serious ones first."""
    every = [
        *_of_estimate(model),
        *_of_errors(model, found),
        *_of_rows(model),
        *_of_overlap(model, terms),
        *([] if evaluation is None else _of_evaluation(model, evaluation)),
    ]
    return sorted(every, key=lambda caution: not caution.is_serious)


def _of_estimate(model: Model) -> Iterator[Caution]:
    fit = model._results.fit
    if not model.converged:
        body = (
            "Fitting stopped after {}, before it reached the best fit. Every number here may "
            "change, and none has an interval. Fit the model again before relying on it."
        )
        yield Caution("The fit is unfinished", text(body, counted(model.steps, "step")), True)
    if model.infinite:
        body = (
            "In these data, {}, so there is no finite odds ratio for {}. Statisticians call this "
            "separation. The cause is usually a small group whose rows all had one outcome, or a "
            "column that gives the answer away. Do not trust a chance of exactly 0% or 100%. "
            "Firth's method gives finite estimates."
        )
        finding = "some rows are predicted perfectly"
        if fit.limit is not None:
            outcome = model._results.outcome
            finding = what_is_perfect(outcome, fit.limit.n_rows, fit.limit.classes_apart)
        is_many = fit.limit is None or fit.limit.n_rows > _MANY_PERFECT * fit.n_used
        title = "Some rows are predicted perfectly"
        yield Caution(title, text(body, finding, names(model.infinite)), is_many)
    if fit.prevalence:
        body = (
            "The rows of the fit were drawn by outcome. The chances here are therefore moved to a "
            "population in which {}, and are right only if that is."
        )
        outcome = model._results.outcome
        shares = text("the outcomes have the shares that the analyst gave")
        if outcome.event is not None:
            shares = text("the share with {} is {}", event(outcome), percent(fit.prevalence[1]))
        yield Caution("The chances rest on an assumed prevalence", text(body, shares))
    if model.dropped:
        body = (
            "The model has no estimate for {}. A term is dropped when it never varies, or repeats "
            "what others say. Those others then carry its share of the association."
        )
        yield Caution("Some terms were dropped", text(body, names(model.dropped)))


def _of_errors(model: Model, found: Uncertainty) -> Iterator[Caution]:
    fit, choice = model._results.fit, model._results.covariance.choice
    if model.alpha:
        body = (
            "A penalty pulls the odds ratios towards 1 on purpose, to predict new rows better. "
            "They tend to understate the associations, and have no intervals or p-values. Of two "
            "variables that say much the same, the penalty may favour either."
        )
        yield Caution("The odds ratios are shrunk", text(body))
    if fit.at_bounds:
        terms = model.terms
        body = "A limit set by the analyst, not the data, decides {}. There are no intervals."
        yield Caution(
            "Some terms are held at a bound", text(body, names([terms[j] for j in fit.at_bounds]))
        )
    if found.note and model.converged and not (model.alpha or fit.at_bounds):
        yield Caution("There are no intervals", text("{}", found.note))
    if choice is not None and choice.kind == "cluster":
        if choice.n_clusters < _FEW_CLUSTERS:
            body = "The rows fall in only {}, so the intervals are probably too narrow."
            yield Caution(
                "There are few clusters", text(body, counted(choice.n_clusters, "cluster"))
            )
        if choice.has_cluster_terms:
            body = (
                "The model has a term for each cluster. The intervals of terms that are constant "
                "within clusters are therefore too narrow. The others hold."
            )
            yield Caution("Some intervals are too narrow", text(body))


def _n_rarest(model: Model) -> int:
    """The cases of the rarest outcome in the fit."""
    fit = model._results.fit
    return round((fit.n_trials or fit.n_used) * float(fit.shares().min()))


def _of_rows(model: Model) -> Iterator[Caution]:
    fit = model._results.fit
    n_rarest = _n_rarest(model)
    n_slopes = fit.rank // (model.coef.size // model.coef.shape[-1])
    n_slopes -= model._results.encoding.intercept
    if not model.alpha and n_rarest < _EVENTS_PER_COEFFICIENT * n_slopes:
        body = (
            "The rarest outcome has {} for {}. With fewer than about {} for each, a model tends "
            "to learn accidents of its data, and to do worse on new rows. {}"
        )
        way_on = "Use fewer terms, a penalty or Firth's method."
        if model.firth:
            way_on = "Firth's method, used here, reduces the bias but not the noise."
        counts = counted(n_rarest, "case"), counted(n_slopes, "term"), _EVENTS_PER_COEFFICIENT
        yield Caution("There is little data for so many terms", text(body, *counts, way_on))
    if model.n_missing:
        body = (
            "The fit left out {} with missing values, and used {:,}. If those rows differ from "
            "the rest, the findings may not hold for them."
        )
        rows = counted(model.n_missing, "row")
        yield Caution("Some rows were left out of the fit", text(body, rows, model.n_used))


def _of_overlap(model: Model, terms: list[Term]) -> Iterator[Caution]:
    if not model._results.encoding.intercept:  # the factors would count overlap with a constant
        return
    try:
        table = model.vif()
    except InferenceError:  # there are no errors to inflate, or no rows to tell by
        return
    columns = model._results.encoding.columns_by_term()
    # A variable's own powers and interactions overlap by design, and harmlessly.
    alone = {tuple(term.place for term in own) for own in by_variable(terms).values()}
    high = [
        (factor, name)
        for name, factor in zip(table["term"], table["se_factor"], strict=True)
        if factor**2 > _HIGH_VIF and tuple(columns[name]) in alone
    ]
    if high:
        high.sort(reverse=True)
        body = (
            "Other terms say much the same as {}, so the model cannot tell which deserves the "
            "credit. That makes intervals up to {} times as wide (a variance inflation factor of "
            "{}). Predictions are not harmed."
        )
        widest, named = high[0][0], names([name for _, name in high])
        yield Caution(
            "Some variables overlap", text(body, named, decimal(widest, 1), decimal(widest**2, 0))
        )


def _of_evaluation(model: Model, evaluation: Evaluation) -> Iterator[Caution]:
    outcome, fit = model._results.outcome, model._results.fit
    rates = [own.event_rate for own in evaluation.by_class.values()]
    rarest = min(rates or [evaluation.event_rate, 1 - evaluation.event_rate])
    n_rarest = round(evaluation.n_used * rarest)
    if evaluation.n_surprises:
        body = "The model was certain about {}, and wrong. The cause is usually a rare level."
        is_common = evaluation.n_surprises > _SERIOUS_SURPRISES * evaluation.n_used
        rows = counted(evaluation.n_surprises, "row")
        yield Caution("A certain prediction was wrong", text(body, rows), is_common)
    if evaluation.log_loss > evaluation.null_log_loss + 1e-6 and rarest > 0:
        body = "On these rows, giving every row the same chance would have scored better."
        yield Caution("The model does worse than no model", text(body), True)
    if gap := worst_gap(evaluation):
        advice = "Use the chances to rank rows, and do not take them at face value."
        yield Caution(
            "Some predicted chances are off", text("{} {}", gap.sentence(outcome), advice)
        )
    elif (slope := faulty_slope(evaluation)) is not None:
        body = "On these rows, the calibration slope is {}, where 1 is right: {}."
        fault = slope_fault(slope)
        meaning = (
            "they should lie " + ("nearer to" if slope < 1 else "further from") + " the average"
        )
        yield Caution(f"The predicted chances are too {fault}", text(body, decimal(slope), meaning))
    if evaluation.rows == "training":
        n_kept = np.count_nonzero(np.atleast_2d(model.coef).any(axis=0))
        n_kept -= model._results.encoding.intercept
        if model.alpha and _n_rarest(model) < _EVENTS_PER_COEFFICIENT * n_kept:
            body = (
                "The rarest outcome has {} for the {} that the penalty kept, so the model may "
                "have memorised its rows. Judge it on other rows, or by cross-validation."
            )
            counts = counted(_n_rarest(model), "case"), counted(int(n_kept), "term")
            yield Caution("The scores may be far too good", text(body, *counts))
        return
    if n_rarest < _FEW_TO_JUDGE and not outcome.counts and not fit.prevalence:
        body = "The rarest outcome has {} in them, so the scores are very rough."
        yield Caution("The model is judged on few rows", text(body, counted(n_rarest, "case")))
    if evaluation.rows == "given" and evaluation.n_missing:
        body = "The scores leave out {} with missing or unusable values, and use {:,}."
        rows = counted(evaluation.n_missing, "row")
        yield Caution("Some rows were left out of the scores", text(body, rows, evaluation.n_used))
