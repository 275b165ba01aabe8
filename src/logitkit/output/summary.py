"""What the summary says, apart from how it is laid out."""

import math
from dataclasses import dataclass

import numpy as np

from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.response import Outcome
from logitkit.errors import counted
from logitkit.fitting.record import Fit
from logitkit.fitting.separation import what_is_perfect
from logitkit.inference.results import USUAL_LEVEL, Results
from logitkit.inference.wald import coefficient_columns
from logitkit.output.numbers import figure, p_value, ratio, shown_as
from logitkit.typedefs import Array

_MOST_NAMED, _MOST_INFINITE = 6, 12
_LONG, _MOST_SHOWN = 40, 200


@dataclass(frozen=True)
class Summary:
    title: str
    warnings: list[str]
    description: list[str]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def summarise(results: Results, method: str | None) -> Summary:
    fit, encoding, outcome = results.fit, results.encoding, results.outcome
    se, z, bounds, method, refusal = results.uncertainty(USUAL_LEVEL, method)
    terms, shown_rows = encoding.terms(), _shown_rows(fit, encoding)
    classes, places = np.divmod(shown_rows, len(terms))
    labels = [terms[j] for j in places.tolist()]
    if outcome.event is None:
        title = f"Multinomial logistic regression for {outcome.name}"
        names = results.coefficient_classes()
        labels = [f"{names[k]}: {label}" for k, label in zip(classes, labels, strict=True)]
    elif outcome.counts:
        title = (
            f"Logistic regression for the probability of success ({outcome.name} out of the trials)"
        )
    else:
        title = f"Logistic regression for the probability that {outcome.name} = {outcome.positive}"
    columns = coefficient_columns(*(own[shown_rows] for own in (fit.coef.ravel(), se, z, bounds)))
    header = [
        "term" if fit.coef.ndim == 1 else "class: term",
        "coef",
        "se",
        "z",
        "p-value",
        "odds ratio",
        "lower 95%",
        "upper 95%",
    ]
    formats = [figure, figure, "{:.2f}".format, p_value, ratio, ratio, ratio]
    cells = [labels] + [
        shown_as(show, column) for show, column in zip(formats, columns.values(), strict=True)
    ]
    dropped = set(fit.dropped)
    cells[1] = [
        {"inf": "+inf", "": "dropped" if j in dropped else "undetermined"}.get(cell, cell)
        for cell, j in zip(cells[1], places.tolist(), strict=True)
    ]
    shown = range(len(header)) if refusal is None else (0, 1, 5)
    return Summary(
        title,
        [*_warnings(fit, terms, outcome), *_cluster_warnings(results)],
        [*_description(fit, encoding, outcome), *method_lines(results, method)],
        [header[i] for i in shown],
        [list(row) for row in zip(*(cells[i] for i in shown), strict=True)],
        [
            *_hidden_note(fit, len(labels)),
            *_statistics(fit),
            *_column_notes(fit, encoding, terms),
            *_limit_notes(fit),
            *filter(None, [refusal]),
        ],
    )


def _shown_rows(fit: Fit, encoding: Encoding) -> Array:
    """Positions in the flat coefficients. A long penalised model shows some of its non-zeros."""
    if not fit.alpha or fit.coef.size <= _LONG:
        return np.arange(fit.coef.size)
    sizes = np.abs(np.nan_to_num(fit.coef))
    if encoding.intercept:
        sizes[..., 0] = np.inf
    rows = np.flatnonzero(sizes)
    rows = rows[np.argsort(-sizes.take(rows), kind="stable")[:_MOST_SHOWN]]
    return np.sort(rows) if len(rows) else np.arange(1)


def _hidden_note(fit: Fit, n_shown: int) -> list[str]:
    zeros, size = int(np.count_nonzero(fit.coef == 0)), fit.coef.size
    notes = [f"{zeros:,} of the {size:,} coefficients are exactly 0."] if fit.l1_ratio else []
    if n_shown < size:
        which = "others" if n_shown >= size - zeros else f"{n_shown:,} largest"
        notes.append(f"Only the {which} are shown; table() has all.")
    return [" ".join(notes)] if notes else []


def method_lines(results: Results, method: str) -> list[str]:
    """How the errors, tests and intervals were found, where it is not in the usual way."""
    choice, lines = results.covariance.choice, []
    if results.fit.firth:
        lines.append("Firth's bias-reduced estimate.")
    if results.fit.weighting == "sampling":
        lines.append("Sampling weights: the standard errors are sandwich errors.")
    if choice is not None and choice.kind == "cluster":
        by = "" if choice.cluster is None else f" by {choice.cluster}"
        lines.append(f"Standard errors are clustered{by}, in {choice.n_clusters:,} clusters.")
    elif choice is not None:
        lines.append(f"Standard errors are robust ({choice.kind}).")
    if method == "profile":
        kind = "penalised " * results.fit.firth
        lines.append(f"Tests and intervals are from the {kind}profile likelihood.")
    return lines


def _cluster_warnings(results: Results) -> list[str]:
    choice = results.covariance.choice
    if choice is None or not choice.has_cluster_terms:
        return []
    return [
        "CLUSTERS: the model fits each cluster's own mean, so the errors of the intercept and of "
        "terms that are constant within clusters are too small. The others hold."
    ]


def _limit_notes(fit: Fit) -> list[str]:
    if fit.limit is None:
        return []
    sentences = [
        "An infinite coefficient has no standard error; the finite ones and their errors are "
        "exact. Firth's estimate is finite for every term, and a profile interval bounds an "
        "infinite one on one side."
    ]
    if np.isnan(fit.coef[..., list(fit.separating)]).any():
        sentences.append("An undetermined one can run off in either direction.")
    if 0 in fit.limit.classes_apart:
        sentences.append("The reference class is set apart; C(y, levels=[...]) puts another first.")
    return [" ".join(sentences)]


def _warnings(fit: Fit, terms: list[str], outcome: Outcome) -> list[str]:
    if fit.limit is not None:
        finding = what_is_perfect(outcome, fit.limit.n_rows, fit.limit.classes_apart)
        names = _joined([terms[column] for column in fit.separating], _MOST_INFINITE)
        return [f"SEPARATION: {finding}, so there is no finite estimate for {names}."]
    if fit.converged:
        return []
    if fit.separating:
        names = _joined([terms[column] for column in fit.separating])
        return [
            f"NOT CONVERGED: the data are separated through {names}, so there is no finite optimum."
        ]
    steps = counted(fit.steps, "step")
    return [f"NOT CONVERGED: gradient descent stopped after {steps}, short of the optimum."]


def _description(fit: Fit, encoding: Encoding, outcome: Outcome) -> list[str]:
    lines = []
    if isinstance(encoding, FormulaEncoding) and encoding.formula:
        lines.append(" ".join(encoding.formula.split()))
    rows = counted(fit.n_used, "row") + (
        " (counted by weight)" if fit.weighting == "frequency" else ""
    )
    share = f"{100 * fit.event_rate:.3g}%"
    if outcome.event is None:
        pairs = zip(outcome.classes, fit.class_shares, strict=True)
        lines.append(f"{rows}: {_joined([f'{name} ({100 * s:.3g}%)' for name, s in pairs])}.")
        if len(fit.coef) < len(outcome.classes):
            lines.append(f"Odds are against the reference class, {outcome.classes[0]}.")
    elif outcome.counts:
        lines.append(f"{rows}; {share} of the trials are successes.")
    else:
        event, other = outcome.classes[outcome.event], outcome.classes[1 - outcome.event]
        lines.append(f"{rows}. The event is {event} ({share}); the other outcome is {other}.")
    if fit.prevalence:
        shares = fit.prevalence if outcome.event is None else fit.prevalence[1:]
        moved = _joined([f"{100 * share:.3g}%" for share in shares])
        lines.append(f"The intercept is moved to a prevalence of {moved}.")
    if fit.n_missing:
        lines.append(f"Left out: {counted(fit.n_missing, 'row')} with missing values.")
    if encoding.offset is not None:
        lines.append(f"Offset: {encoding.offset.column or 'given as an array'}.")
    if fit.alpha:
        on = "standardised columns" if fit.standardize else "the columns as given"
        kind = {0.0: "Ridge", 1.0: "Lasso"}.get(fit.l1_ratio, "Elastic net")
        mix = f", l1_ratio = {fit.l1_ratio:.4g}" if 0 < fit.l1_ratio < 1 else ""
        factors = ", with penalty factors" * fit.has_penalty_factors
        lines.append(f"{kind} penalty: alpha = {fit.alpha:.4g}{mix}, on {on}{factors}.")
    if fit.converged and fit.solver == "gradient descent":
        lines.append(f"Gradient descent is at the optimum after {counted(fit.steps, 'step')}.")
    return lines


def _statistics(fit: Fit) -> list[str]:
    criteria = "" if math.isnan(fit.aic) else f", AIC {fit.aic:,.2f}, BIC {fit.bic:,.2f}"
    freedom = "" if fit.alpha or fit.at_bounds else f" on {fit.df_residual:,} degrees of freedom"
    return [
        f"Log-likelihood {fit.loglik:,.2f}{criteria}.",
        f"Deviance {fit.deviance:,.2f}{freedom}; null deviance {fit.null_deviance:,.2f}.",
    ]


def _column_notes(fit: Fit, encoding: Encoding, terms: list[str]) -> list[str]:
    notes = []
    if isinstance(encoding, FormulaEncoding):
        reduced = {part.factor for block in encoding.all_blocks() for part in block if part.reduced}
        references = [
            f"{factor.name} = {factor.levels[factor.reference]}"
            for i, factor in enumerate(encoding.factors)
            if i in reduced and factor.levels and factor.contrast is None and len(factor.levels) > 1
        ]
        if references:
            notes.append(f"Reference levels: {', '.join(references)}.")
        notes += [
            f"Dropped {f.name}: it has only one level." for f in encoding.single_level_factors()
        ]
    if fit.at_bounds:
        notes.append(f"Held at a bound: {_joined([terms[j] for j in fit.at_bounds])}.")
    for alias in fit.aliases:
        repeats = _joined([terms[column] for column in alias.repeats])
        if not alias.repeats:
            reason = "it is 0 in every row"
        elif alias.repeats == (0,) and encoding.intercept:
            reason = f"it is constant, so it repeats {repeats}"
        else:
            reason = f"it repeats {'a combination of ' * (len(alias.repeats) > 1)}{repeats}"
        notes.append(f"Dropped {terms[alias.column]}: {reason}.")
    return notes


def _joined(names: list[str], most: int = _MOST_NAMED) -> str:
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
