"""Scores for rows from fits that have not seen them."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from logitkit.design.columns import Numbers
from logitkit.design.design import Design
from logitkit.design.gaps import complete_rows
from logitkit.design.response import observations, reweighted
from logitkit.design.row_inputs import group_numbers
from logitkit.errors import InferenceError, InputError
from logitkit.fitting.cross_validation import each_fold, refuse_lacking_class
from logitkit.fitting.estimate import estimate
from logitkit.fitting.folds import Fold, make_folds
from logitkit.fitting.options import Options
from logitkit.fitting.record import Fit
from logitkit.inference.evaluation.given import Given, design_of
from logitkit.inference.evaluation.scored import Scored, ScoredRows, design_scores, scored_from
from logitkit.inference.results import Results
from logitkit.typedefs import Array


def of_folds(results: Results, given: Given, folds: Any, groups: Any, seed: int) -> ScoredRows:
    """Each row's score is from a fit of the same kind to the other folds."""
    fit, choice = results.fit, results.covariance.choice
    # A splitter of the user's own has its own view of what belongs together.
    takes_groups = isinstance(folds, Integral) or "Group" in type(folds).__name__
    is_clustered = takes_groups and choice is not None and choice.kind == "cluster"
    if groups is None and choice is not None and is_clustered:
        groups = choice.cluster
    if given.data is None:
        with results.training.whole_rows(
            "Cross-validation", ", or pass the rows as data"
        ) as fitted:
            design, options = fitted.design, fitted.options
    else:
        design, options = design_of(results, given), _options_like(fit)
        if fit.weighting != "none" and design.response.weighting == "none":
            raise InputError(
                "The model was fitted with weights, so its folds need them too. Pass weights or "
                "sampling_weights."
            )
    if groups is not None:
        design = design._replace(groups=_groups(design, groups))
    elif not is_clustered:
        design = design._replace(groups=None)
    elif design.groups is None:
        raise InputError("The rows of one cluster must stay in one fold. Pass them as groups.")
    parts = make_folds(design, folds, seed)
    refuse_lacking_class(design, parts)
    weights = 1.0 if design.response.weights is None else design.response.weights
    # A row that is held out again and again is still one row.
    times = np.nan_to_num(sum(fold.held_out.weights for fold in parts) / weights)

    def held_out(fold: Fold) -> Scored:
        own = design.relearned(reweighted(design.response, *fold.training))
        refit = replace(estimate(own, options)[0], prevalence=fit.prevalence)
        z = design_scores(refit, own) + refit.prevalence_shift()
        part = design.response._replace(y=fold.held_out.y, weights=fold.held_out.weights)
        scored = scored_from(z, part)
        return scored._replace(
            weights=scored.weights / np.maximum(times[fold.held_out.weights > 0], 1.0)
        )

    pieces = list(each_fold(design, held_out, parts))
    joined = Scored(*(np.concatenate(own, axis=-1) for own in zip(*pieces, strict=True)))
    if not len(joined.y):
        raise InputError("These folds hold no rows out.")
    n_used = round(float(observations(design.response, design.response.weighting)[0] @ (times > 0)))
    response = design.response._replace(n_used=n_used)
    return ScoredRows.whole(joined, "cross-validated", response, design.n_missing)


def _groups(design: Design, source: Any) -> Array:
    kept = design.kept_rows
    n_rows = len(design.response.y) if kept is None else len(kept)
    groups = group_numbers(source, "groups", design.table, n_rows)[
        slice(None) if kept is None else kept
    ]
    complete_rows([("groups", Numbers(groups))], False, "")
    return groups


def _options_like(fit: Fit) -> Options:
    if fit.has_penalty_factors or fit.at_bounds or not (fit.converged or fit.separating):
        raise InferenceError(
            "Penalty factors, bounds and the steps of gradient descent are not kept with a model, "
            "so it cannot be fitted again to other data. Fit it with logitkit.fit, and call "
            "evaluate(folds=10) on that model without data."
        )
    return Options(fit.alpha, fit.l1_ratio, fit.standardize, firth=fit.firth)
