"""Learns an encoding from a stream and builds the pieces of its design."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from logitkit import progress
from logitkit.data.parts import Parts
from logitkit.design.columns import Column, Numbers
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import Encoding
from logitkit.design.formulas import learning, wanted
from logitkit.design.formulas.parsing import Formula
from logitkit.design.from_arrays import array_encoding, check_lengths, described_outcome
from logitkit.design.pieces import Lot, Piece
from logitkit.design.streams.assembly import assembled
from logitkit.design.streams.factors import learn_factors
from logitkit.design.streams.gathering import Order, gather, per_row
from logitkit.design.streams.identifiers import refuse_identifiers
from logitkit.design.streams.outcome import Responder, learn_outcome
from logitkit.design.streams.selection import Selection, select
from logitkit.design.streams.slab import Slab
from logitkit.design.streams.stream import Stream
from logitkit.design.tables import Table, as_column
from logitkit.errors import InputError
from logitkit.typedefs import Array


@dataclass(frozen=True)
class _Task:
    formula: Formula
    reading: Reading
    declared: bool  # the user has called the outcome categorical
    y: Any = None  # for `X, y`
    y_key: str = ""  # the name under which the formula looks for it
    clusters: Any = None  # named after the fit, so they have no say in which rows are used


def design_from_stream(stream: Stream, text: str | None, y: Any, reading: Reading) -> Design:
    """Of a formula's `text`, or else of the stream as X, and `y`."""
    head = stream.head
    if text is not None:
        if not isinstance(head, Table):
            raise InputError("A formula needs named columns: give it a Dask data frame.")
        formula = wanted.formula_on(head, text, reading)
        return _design(stream, _Task(formula, reading, wanted.declares_classes(formula)))
    name, declared = described_outcome(y)
    features = head.features_as(reading.named_columns()) if isinstance(head, Table) else []
    formula, key = wanted.formula_of_columns(reading.predictors(features), name, reading.intercept)
    return _design(stream, _Task(formula, reading, declared, y, key))


def _design(stream: Stream, task: _Task) -> Design:
    selection = _selection(stream, task)
    parts, formula, reading = selection.parts, task.formula, task.reading
    progress.report("Learning the levels and transforms")
    example = selection.example
    responder = learn_outcome(parts, example, formula.outcome, reading, task.declared)
    n_rows = sum(selection.lengths)
    total = float(n_rows)
    if reading.weights is not None or reading.trials is not None:
        total = parts.reduce(lambda slab: float(cast("Array", responder.weights(slab)).sum()))
    refuse_identifiers(parts, example, wanted.swept_in(formula, example), n_rows, total)
    encoding, cause = _encoding(stream, task, parts, example, responder, total)
    opener = stream.opener()

    def regrouped(clusters: Any) -> Parts[Piece]:
        pieces = _design(opener(), replace(task, clusters=clusters)).pieces
        assert pieces is not None
        return pieces.parts

    def lot(slab: Slab) -> Lot:
        columns = {name: slab.columns[name] for name in wanted.predictors(formula)}
        return Lot(columns, responder.y(slab), responder.weights(slab), slab.by_role.get("offset"))

    def variables() -> Parts[Lot]:
        return _selection(opener(), task).parts.changed(lot)

    design = assembled(selection, encoding, responder, reading, stream.piece_cells, regrouped)
    design = design._replace(pieces=design.pieces and replace(design.pieces, variables=variables))
    stream.last_pieces = design.pieces
    return design._replace(size_cause=cause, reread=_rereader(design, cause, opener, task))


def _rereader(
    design: Design, cause: str, opener: Callable[[], Stream], task: _Task
) -> Callable[[], Design]:
    """A model must not hold a disk or a cluster's memory, but uses the pieces while they last."""
    assert design.pieces is not None
    last, rest = weakref.ref(design.pieces), design._replace(pieces=None, size_cause=cause)

    def reread() -> Design:
        pieces = last()
        return _design(opener(), task) if pieces is None else rest._replace(pieces=pieces)

    return reread


def _selection(stream: Stream, task: _Task) -> Selection:
    formula, reading = task.formula, task.reading
    given = reading.per_row() | {"groups": reading.groups, "clusters": task.clusters, "y": task.y}
    given = {role: source for role, source in given.items() if source is not None}
    beside = {role: source for role, source in given.items() if stream.lies_beside(source)}
    named = {role: source for role, source in given.items() if np.isscalar(source) and role != "y"}
    columns = wanted.wanted_columns(formula, reading)
    order = Order(
        tuple(own for own in columns if own.name != task.y_key), wanted.predictors(formula), named,
        (task.y_key, formula.outcome.name),
    )  # fmt: skip
    gathered = gather(stream, order, beside, wanted.meant_as_levels(formula))
    n_rows, held = sum(gathered.lengths), dict[str, Column | Array]()
    for role in given.keys() - beside.keys() - named.keys():
        if role == "y":
            held[task.y_key] = y = as_column(task.y, formula.outcome.name)
            check_lengths(n_rows, len(y))
        else:
            held[role] = per_row(given[role], role, None, n_rows)
    shown = {
        own.name: formula.outcome.name if own.name == task.y_key else own.name for own in columns
    }
    # The workers need only to know what was named.
    by_name: dict[str, Any] = {
        role: named.get(role, True) for role in given.keys() & set(Reading._fields)
    }
    return select(gathered, reading._replace(**by_name), held, shown)


def _encoding(
    stream: Stream, task: _Task, parts: Parts[Slab], example: Mapping[str, Column],
    responder: Responder, total: float,
) -> tuple[Encoding, str]:  # fmt: skip
    formula, reading, head = task.formula, task.reading, stream.head
    if not isinstance(head, Table):
        return array_encoding(head.shape[1], None, reading), ""
    names = wanted.predictors(formula)
    if not formula.text and all(isinstance(example[name], Numbers) for name in names):
        return array_encoding(len(names), names, reading), ""
    learned = learn_factors(parts, example, formula.sources, responder.weights, responder.weights)
    factors = [
        factor if census is None else learning.with_levels(factor, census.levels().used_labels())
        for factor, _, census in learned
    ]
    encoding = learning.formula_encoding(formula, factors, example, reading)
    return encoding, learning.check_width(encoding, total)
