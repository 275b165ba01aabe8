"""What the summary says, apart from how it is laid out."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.response import Outcome
from logitkit.errors import counted
from logitkit.fitting.record import Fit
from logitkit.inference.wald import coefficient_columns
from logitkit.typedefs import Array

_MOST_REPEATS = 6
_LONG, _MOST_SHOWN = 40, 200


@dataclass(frozen=True)
class Summary:
    title: str
    warnings: list[str]
    description: list[str]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def summarise(
    fit: Fit, encoding: Encoding, outcome: Outcome, se: Array, refusal: str | None
) -> Summary:
    """`refusal` says why there are no standard errors, if there are none."""
    terms, shown_rows = encoding.terms(), _shown_rows(fit, encoding)
    classes, places = np.divmod(shown_rows, len(terms))
    labels = [terms[j] for j in places.tolist()]
    if outcome.event is None:
        title = f"Multinomial logistic regression for {outcome.name}"
        names = outcome.classes[-len(fit.coef) :]
        labels = [f"{names[k]}: {label}" for k, label in zip(classes, labels, strict=True)]
    elif outcome.counts:
        title = (
            f"Logistic regression for the probability of success ({outcome.name} out of the trials)"
        )
    else:
        event = outcome.classes[outcome.event]
        title = f"Logistic regression for the probability that {outcome.name} = {event}"
    columns = coefficient_columns(fit.coef.take(shown_rows), se.take(shown_rows), 0.95)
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
    formats = [_figure, _figure, "{:.2f}".format, _p_value, _ratio, _ratio, _ratio]
    cells = [labels] + [
        ["" if math.isnan(value) else show(value) for value in column]
        for show, column in zip(formats, columns.values(), strict=True)
    ]
    cells[1] = [cell or "dropped" for cell in cells[1]]
    shown = range(len(header)) if refusal is None else (0, 1, 5)
    return Summary(
        title,
        _warnings(fit, terms),
        _description(fit, encoding, outcome),
        [header[i] for i in shown],
        [list(row) for row in zip(*(cells[i] for i in shown), strict=True)],
        [
            *_hidden_note(fit, len(labels)),
            *_statistics(fit),
            *_column_notes(fit, encoding, terms),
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


def _warnings(fit: Fit, terms: list[str]) -> list[str]:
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
    if fit.n_missing:
        lines.append(f"Left out: {counted(fit.n_missing, 'row')} with missing values.")
    if encoding.offset is not None:
        lines.append(f"Offset: {encoding.offset.column or 'given as an array'}.")
    if fit.weighting == "sampling":
        lines.append("Sampling weights: the standard errors are sandwich errors.")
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


def _joined(names: list[str]) -> str:
    if len(names) > _MOST_REPEATS:
        names = [*names[:_MOST_REPEATS], f"{len(names) - _MOST_REPEATS} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _figure(value: float) -> str:
    """Four significant digits."""
    if value == 0:
        return "0"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:#.4g}"


def _ratio(value: float) -> str:
    """A ratio near 1 gets the digits that tell it from 1."""
    gap = abs(value - 1)
    if 0 < gap < 0.01:
        return f"{value:.{min(1 - math.floor(math.log10(gap)), 8)}f}"
    return _figure(value)


def _p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"
