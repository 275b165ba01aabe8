"""From scored rows to their evaluation."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from logitkit.arguments import check_choice
from logitkit.errors import InputError, quoted
from logitkit.family import probabilities
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference import wald
from logitkit.inference.evaluation.given import Given, outcome_name
from logitkit.inference.evaluation.held_out import of_folds
from logitkit.inference.evaluation.metrics import Cases, Ranking, recalibration
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.evaluation.scored import Scored, of_data, of_training_rows, row_losses
from logitkit.inference.prediction import log_odds_against_the_rest
from logitkit.inference.prevalence import class_factors
from logitkit.inference.results import Results
from logitkit.typedefs import Array, Label


def evaluate(
    results: Results, given: Given, folds: Any, groups: Any, seed: Any, costs: Any, level: float
) -> Evaluation:
    wald.quantile(level)
    check_choice("missing", given.missing, (None, "error", "drop"))
    check_choice("invalid", given.invalid, ("error", "nan"))
    if not all(isinstance(cost, Real) and 0 < cast(float, cost) < 1e300 for cost in costs):
        raise InputError(f"Costs must be numbers above 0, not {quoted(costs)}.")
    if given.data is None and any(value is not None for value in given[1:6]):
        raise InputError("y, weights, trials and offset belong to data, which was not given.")
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"seed must be a whole number, 0 or more, not {quoted(seed)}.")
    with np.errstate(all="ignore"):
        if folds is not None:
            scored = of_folds(results, given, folds, groups, int(seed))
        elif groups is not None:
            raise InputError("groups are for cross-validation. Give folds too.")
        elif given.data is None:
            scored = of_training_rows(results)
        else:
            scored = of_data(results, given)
        return _measured(
            results, outcome_name(results, given), scored, (float(costs[0]), float(costs[1])), level
        )


def _measured(
    results: Results, name: str, scored: Scored, costs: tuple[float, float], level: float
) -> Evaluation:
    outcome, z, y = results.outcome, scored.scores, scored.y
    # The sample that a model was moved from stands for the population that it was moved to.
    factors = None if scored.origin == "given" else class_factors(results.fit, y, scored.weights)
    common: dict[str, Any] = {
        "rows": scored.origin, "outcome": name, "n_used": scored.n_used,
        "n_missing": scored.n_missing, "costs": costs, "level": level,
        "weighting": scored.weighting if factors is None else "sampling",
    }  # fmt: skip
    weights, sizes = scored.weights, scored.sizes
    if outcome.event is not None:
        other, event = (1.0, 1.0) if factors is None else factors
        cases = Cases(
            z, event * weights * y, other * weights * (1 - y), event * sizes, other * sizes
        )
        return _of_event(cases, outcome.classes[outcome.event], common)[0]

    codes, h = y.astype(np.intp), probabilities(z)
    if factors is not None:
        weights, sizes = weights * factors[codes], sizes * factors[codes]
    by_class, influence = {}, np.zeros(len(y))
    for k, label in enumerate(outcome.classes):
        own = log_odds_against_the_rest(z, k)
        cases = Cases(own, weights * (y == k), weights * (y != k), sizes, sizes)
        by_class[label], as_event, as_other = _of_event(cases, label, common)
        influence += np.where(y == k, as_event, as_other) / len(z)

    def mean(name: str) -> float:
        return float(np.mean([getattr(own, name) for own in by_class.values()]))

    def typical(name: str) -> float:
        """A tiny class can have any calibration slope, even an infinite one."""
        values, shares = np.array([(getattr(c, name), c.event_rate) for c in by_class.values()]).T
        known = np.isfinite(values)
        return float(values[known] @ shares[known] / shares[known].sum())

    return Evaluation(
        **common, positive=None, event_rate=math.nan, by_class=by_class, auc=mean("auc"),
        auc_interval=_interval(mean("auc"), (weights * sizes) @ influence**2, level),
        average_precision=mean("average_precision"),
        n_surprises=int(np.count_nonzero(z[codes, np.arange(len(y))] == -AT_THE_LIMIT)),
        log_loss=float(np.average(row_losses(z, y), weights=weights)),
        null_log_loss=_entropy(np.bincount(codes, weights)), brier=len(z) * mean("brier"),
        accuracy=float(np.average(h.argmax(axis=1) == codes, weights=weights)),
        calibration_slope=typical("calibration_slope"),
        calibration_intercept=typical("calibration_intercept"),
    )  # fmt: skip


def _of_event(
    cases: Cases, label: Label, common: dict[str, Any]
) -> tuple[Evaluation, Array, Array]:
    """With each row's influence on the AUC, as an event and as another."""
    import pandas as pd

    z, events, others, event_sizes, other_sizes = cases
    ranking, weights, h = Ranking(cases), events + others, probabilities(z)
    auc, as_event, as_other = ranking.auc()
    variance = (events * event_sizes) @ as_event**2 + (others * other_sizes) @ as_other**2
    is_certain = np.abs(z) > AT_THE_LIMIT / 2
    table, best = ranking.thresholds(*common["costs"])
    (slope, intercept), total = recalibration(cases), weights.sum()
    return Evaluation(
        **common, positive=label, event_rate=float(events.sum() / total), auc=auc,
        auc_interval=_interval(auc, variance, common["level"]),
        average_precision=ranking.average_precision(),
        n_surprises=int(np.count_nonzero(np.where(z > 0, others, events)[is_certain])),
        log_loss=float(weights @ row_losses(z, events / weights) / total),
        null_log_loss=_entropy(np.array([events.sum(), others.sum()])),
        brier=float((events @ (1 - h) ** 2 + others @ h**2) / total),
        accuracy=float(np.where(h >= 0.5, events, others).sum() / total),
        calibration_slope=slope, calibration_intercept=intercept, best_threshold=best,
        roc=pd.DataFrame(ranking.roc()), thresholds=pd.DataFrame(table),
        calibration=pd.DataFrame(ranking.calibration(wald.quantile(common["level"]))),
    ), as_event, as_other  # fmt: skip


def _interval(auc: float, variance: Any, level: float) -> tuple[float, float]:
    lower, upper = np.clip(wald.interval(np.array(auc), np.sqrt(variance), level), 0, 1).tolist()
    return lower, upper


def _entropy(totals: Array) -> float:
    shares = totals[totals > 0] / totals.sum()
    return float(0.0 - shares @ np.log(shares))
