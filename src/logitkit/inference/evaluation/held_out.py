"""Scores for rows from fits that have not seen them."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from logitkit.design.columns import Numbers, positions
from logitkit.design.design import Design
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.from_arrays import design_from_arrays
from logitkit.design.gaps import complete_rows
from logitkit.design.response import reweighted
from logitkit.design.row_inputs import group_numbers
from logitkit.design.tables import is_table, open_table
from logitkit.errors import InferenceError, InputError, listed
from logitkit.fitting.cross_validation import each_fold, refuse_lacking_class
from logitkit.fitting.estimate import estimate
from logitkit.fitting.folds import Fold, make_folds
from logitkit.fitting.options import Options
from logitkit.fitting.record import Fit
from logitkit.inference.evaluation.given import Given, outcome_column, reading_for
from logitkit.inference.evaluation.scored import Scored, design_scores, scored_from
from logitkit.inference.results import Results
from logitkit.typedefs import Array


def of_folds(results: Results, given: Given, folds: Any, groups: Any, seed: int) -> Scored:
    """Each row's score is from a fit of the same kind to the other folds."""
    choice = results.covariance.choice
    groups = choice.cluster if groups is None and choice is not None else groups
    if given.data is None:
        with results.training.rows("Cross-validation", ", or pass the rows as data") as fitted:
            design, options = fitted.design, fitted.options
        if groups is not None:
            design = design._replace(groups=_groups(design, groups))
    else:
        design, options = _design_like(results, given, groups), _options_like(results.fit)
    if design.groups is None and choice is not None and choice.kind == "cluster":
        raise InputError("The rows of one cluster must stay in one fold. Pass them as groups.")
    parts = make_folds(design, folds, seed)
    refuse_lacking_class(design, parts)

    def held_out(fold: Fold) -> Scored:
        own = design.relearned(reweighted(design.response, *fold.training))
        z = design_scores(estimate(own, options)[0], own) + results.fit.prevalence_shift()
        part = design.response._replace(y=fold.held_out.y, weights=fold.held_out.weights)
        return scored_from("cross-validated", z, part, design.n_missing)

    pieces = list(each_fold(design, held_out, parts))
    fields = ("scores", "y", "weights", "sizes")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(p, name) for p in pieces], axis=-1) for name in fields
    }
    if not len(joined["y"]):
        raise InputError("These folds hold no rows out.")
    return pieces[0]._replace(**joined)


def _groups(design: Design, source: Any) -> Array:
    kept = design.kept_rows
    n_rows = len(design.response.y) if kept is None else len(kept)
    groups = group_numbers(source, "groups", design.table, n_rows)[
        slice(None) if kept is None else kept
    ]
    complete_rows([("groups", Numbers(groups))], False, "")
    return groups


def _design_like(results: Results, given: Given, groups: Any) -> Design:
    encoding, table = results.encoding, open_table(given.data) if is_table(given.data) else None
    reading = reading_for(results, given, table)._replace(groups=groups)
    if encoding.offset is not None and reading.offset is None:
        raise InputError("The model was fitted with an offset: pass offset=.")
    if isinstance(encoding, FormulaEncoding) and encoding.formula:
        from logitkit.design.from_formula import design_from_formula

        table = copy.copy(table or open_table(given.data))
        table.features = list(encoding.variables)  # all that `.` may stand for
        design = design_from_formula(encoding.formula, table, reading._replace(intercept=True))
    else:
        names = (
            tuple(encoding.variables) if isinstance(encoding, FormulaEncoding) else encoding.names
        )
        n_rows = np.shape(given.data)[0] if table is None else table.n_rows
        column = outcome_column(results, given.y, table, n_rows)
        y = column.values if isinstance(column, Numbers) else column.per_row(column.labels, None)
        design = design_from_arrays(table or given.data, y, reading, names)
    classes = results.outcome.classes
    if positions(design.outcome.classes, classes) != list(range(len(classes))):
        raise InputError(
            f"The outcome has the classes {listed(design.outcome.classes)}, but the model has "
            f"{listed(classes)}."
        )
    return design


def _options_like(fit: Fit) -> Options:
    if fit.has_penalty_factors or fit.at_bounds or not (fit.converged or fit.separating):
        raise InferenceError(
            "Penalty factors, bounds and the steps of gradient descent are not kept with a model, "
            "so it cannot be fitted again to other data. Fit it with logitkit.fit, and call "
            "evaluate(folds=10) on that model without data."
        )
    return Options(fit.alpha, fit.l1_ratio, fit.standardize, firth=fit.firth)
