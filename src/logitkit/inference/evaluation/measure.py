"""From scored rows to their evaluation."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np

from logitkit import progress
from logitkit.arguments import check_choice, check_whole, is_strict
from logitkit.data.rows import add_each
from logitkit.design.streams.opening import as_stream
from logitkit.design.streams.stream import is_streamed
from logitkit.errors import IN_PARTS, InputError, quoted
from logitkit.family import probabilities
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference import wald
from logitkit.inference.evaluation.given import Given, outcome_name
from logitkit.inference.evaluation.held_out import of_folds
from logitkit.inference.evaluation.metrics import Influence, Ranking
from logitkit.inference.evaluation.recalibration import recalibration
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.evaluation.scored import (
    Scored,
    ScoredRows,
    of_data,
    of_training_rows,
    row_losses,
)
from logitkit.inference.evaluation.tally import Cases, Groups, Tally, ranked_in_ranges
from logitkit.inference.prediction import log_odds_against_the_rest
from logitkit.inference.prevalence import class_factors, class_totals
from logitkit.inference.results import Results
from logitkit.typedefs import Array, Label


def evaluate(
    results: Results, given: Given, folds: Any, groups: Any, seed: Any, costs: Any, level: float,
    memory: Any = None,
) -> Evaluation:  # fmt: skip
    wald.quantile(level)
    check_choice("missing", given.missing, (None, "error", "drop"))
    strict = is_strict(given.invalid)
    if not all(isinstance(cost, Real) and 0 < cast(float, cost) < 1e300 for cost in costs):
        raise InputError(f"Costs must be numbers above 0, not {quoted(costs)}.")
    if given.data is None and any(value is not None for value in given[1:6]):
        raise InputError("y, weights, trials and offset belong to data, which was not given.")
    check_whole("seed", seed, 0)
    with np.errstate(all="ignore"):
        if folds is not None:
            if memory is not None or is_streamed(given.data):
                raise InputError(
                    f"Cross-validation does not work on {IN_PARTS}. Give it a sample that fits "
                    "in memory, or evaluate the model on rows that it has not seen."
                )
            scored = of_folds(results, given, folds, groups, int(seed))
        elif groups is not None:
            raise InputError("groups are for cross-validation. Give folds too.")
        elif stream := as_stream(given.data, memory, strict):
            scored = of_data(results, given._replace(data=stream))
        elif given.data is None:
            scored = of_training_rows(results)
        else:
            scored = of_data(results, given)
        return _measured(
            results, outcome_name(results, given), scored, (float(costs[0]), float(costs[1])), level
        )


def _measured(
    results: Results, name: str, rows: ScoredRows, costs: tuple[float, float], level: float
) -> Evaluation:
    outcome, n_classes = results.outcome, len(results.outcome.classes)
    progress.report("Measuring")
    totals = rows.parts.reduce(lambda own: class_totals(own.y, own.weights, n_classes))
    # The sample that a model was moved from stands for the population that it was moved to.
    moved = None if rows.origin == "given" else class_factors(results.fit, totals)
    factors = np.ones(n_classes) if moved is None else moved
    common: dict[str, Any] = {
        "rows": rows.origin, "outcome": name, "n_used": rows.n_used,
        "n_missing": rows.n_missing, "costs": costs, "level": level,
        "weighting": rows.weighting if moved is None else "sampling",
    }  # fmt: skip
    if outcome.positive is not None:
        return _of_event(rows, partial(_cases, factors), outcome.positive, common)[0]

    by_class, influences, totals = {}, [], totals * factors
    for k, label in enumerate(outcome.classes):
        cases = partial(_class_cases, factors, k)
        by_class[label], influence = _of_event(rows, cases, label, common)
        influences.append(influence)
    sums = rows.parts.reduce(partial(_class_sums, factors, influences), add_each)
    variance, n_surprises, loss, correct = sums

    def mean(name: str) -> float:
        return float(np.mean([getattr(own, name) for own in by_class.values()]))

    def typical(name: str) -> float:
        """A tiny class can have any calibration slope, even an infinite one."""
        values, shares = np.array([(getattr(c, name), c.event_rate) for c in by_class.values()]).T
        known = np.isfinite(values)
        return float(values[known] @ shares[known] / shares[known].sum())

    return Evaluation(
        **common, positive=None, event_rate=math.nan, by_class=by_class, auc=mean("auc"),
        auc_interval=_interval(mean("auc"), variance, level),
        average_precision=mean("average_precision"), n_surprises=int(n_surprises),
        log_loss=float(loss / totals.sum()), null_log_loss=_entropy(totals),
        brier=n_classes * mean("brier"), accuracy=float(correct / totals.sum()),
        calibration_slope=typical("calibration_slope"),
        calibration_intercept=typical("calibration_intercept"),
    )  # fmt: skip


def _of_event(
    rows: ScoredRows, cases: Callable[[Scored], Cases], label: Label, common: dict[str, Any]
) -> tuple[Evaluation, Influence]:
    import pandas as pd

    parts = rows.parts
    sums = parts.reduce(lambda own: _event_sums(cases(own)), add_each)
    events, others, n_surprises, loss, squared_error, correct = sums
    tallies = parts.changed(lambda own: Tally.of(cases(own)))
    ranking = Ranking(
        tallies.reduce(Groups.of) if rows.is_whole else ranked_in_ranges(tallies, common["costs"])
    )
    auc, variance, influence = ranking.auc()
    table, best = ranking.thresholds(*common["costs"])
    (slope, intercept), total = recalibration(tallies), events + others
    return Evaluation(
        **common, positive=label, event_rate=float(events / total), auc=auc,
        auc_interval=_interval(auc, variance, common["level"]),
        average_precision=ranking.average_precision(), n_surprises=int(n_surprises),
        log_loss=float(loss / total), null_log_loss=_entropy(np.array([events, others])),
        brier=float(squared_error / total), accuracy=float(correct / total),
        calibration_slope=slope, calibration_intercept=intercept, best_threshold=best,
        roc=pd.DataFrame(ranking.roc()), thresholds=pd.DataFrame(table),
        calibration=pd.DataFrame(ranking.calibration(wald.quantile(common["level"]))),
    ), influence  # fmt: skip


def _cases(factors: Array, scored: Scored) -> Cases:
    (z, y, weights, sizes), (other, event) = scored, factors
    return Cases(z, event * weights * y, other * weights * (1 - y), event * sizes, other * sizes)


def _class_cases(factors: Array, k: int, scored: Scored) -> Cases:
    """Of one class against the rest."""
    z, y, weights, sizes = scored
    own = factors[y.astype(np.intp)]
    weights, sizes = own * weights, own * sizes
    return Cases(
        log_odds_against_the_rest(z, k), weights * (y == k), weights * (y != k), sizes, sizes
    )


def _event_sums(cases: Cases) -> tuple[Any, ...]:
    z, events, others = cases[:3]
    weights, h = events + others, probabilities(z)
    return (
        events.sum(),
        others.sum(),
        np.count_nonzero(np.where(z > 0, others, events)[np.abs(z) > AT_THE_LIMIT / 2]),
        weights @ row_losses(z, events / weights),
        events @ (1 - h) ** 2 + others @ h**2,
        np.where(h >= 0.5, events, others).sum(),
    )


def _class_sums(factors: Array, influences: list[Influence], scored: Scored) -> tuple[Any, ...]:
    z, y, weights, sizes = scored
    codes = y.astype(np.intp)
    weights, sizes = weights * factors[codes], sizes * factors[codes]
    each = (own.of(log_odds_against_the_rest(z, k), y == k) for k, own in enumerate(influences))
    return (
        (weights * sizes) @ (sum(each) / len(z)) ** 2,
        np.count_nonzero(z[codes, np.arange(len(y))] == -AT_THE_LIMIT),
        weights @ row_losses(z, y),
        weights @ (probabilities(z).argmax(axis=1) == codes),
    )


def _interval(auc: float, variance: Any, level: float) -> tuple[float, float]:
    lower, upper = np.clip(wald.interval(np.array(auc), np.sqrt(variance), level), 0, 1).tolist()
    return lower, upper


def _entropy(totals: Array) -> float:
    shares = totals[totals > 0] / totals.sum()
    return float(0.0 - shares @ np.log(shares))
