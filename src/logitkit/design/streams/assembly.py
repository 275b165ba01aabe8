"""Turns the chosen rows of a stream into the pieces of a design."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.parts import Parts, each
from logitkit.data.rows import add_each, even_slices, typical_row
from logitkit.design.checksums import Fingerprint, variable_totals
from logitkit.design.columns import Numbers
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import ArrayEncoding, Encoding
from logitkit.design.formulas.assembly import assemble, plain_columns, stored_per_row
from logitkit.design.formulas.learning import repays_compiling
from logitkit.design.from_arrays import side_by_side
from logitkit.design.pieces import Piece, Pieces
from logitkit.design.response import Response, outcome_totals, with_totals
from logitkit.design.streams.factors import values_of
from logitkit.design.streams.outcome import Responder
from logitkit.design.streams.selection import Selection
from logitkit.design.streams.slab import Slab
from logitkit.matrix import Matrix
from logitkit.typedefs import Array


class _Summary(NamedTuple):
    no_rows: Matrix
    typical_row: Array | None  # if any row has weight
    cells: int
    n_used: float
    outcome_totals: tuple[float, Any]
    fingerprint: Fingerprint
    variable_totals: dict[str, float]


def assembled(
    selection: Selection, encoding: Encoding, responder: Responder, reading: Reading,
    piece_cells: int, regroup: Callable[[Any], Parts[Piece]],
) -> Design:  # fmt: skip
    height = n_rows = sum(selection.lengths)
    if isinstance(encoding, ArrayEncoding):
        plain = list(encoding.names or ()) or None
    elif (plain := plain_columns(encoding, n_rows)) is None:
        height = 2 * piece_cells // max(stored_per_row(encoding, n_rows), 1) + 1
    cuts = [
        (i, own)
        for i, length in enumerate(selection.lengths)
        for own in even_slices(range(length), height)
    ]
    jobs = [(i, (number, rows)) for number, (i, rows) in enumerate(cuts)]
    made = selection.parts.mapped(partial(_piece, encoding, responder, plain, n_rows), jobs)
    summaries = each(made, lambda pair: pair[1])
    parts = made.viewed(lambda pair: pair[0])

    first, cells = summaries[0], sum(own.cells for own in summaries)
    rows = np.sort([own.typical_row for own in summaries if own.typical_row is not None], axis=0)
    fingerprint, totals = first.fingerprint, first.outcome_totals
    for own in summaries[1:]:
        fingerprint = Fingerprint(*add_each(fingerprint, own.fingerprint))
        totals = add_each(totals, own.outcome_totals)
    variables = {
        name: sum(own.variable_totals[name] for own in summaries) for name in first.variable_totals
    }

    def regrouped(source: Any) -> Parts[Piece]:
        is_known = source is reading.groups or (
            isinstance(source, str) and isinstance(reading.groups, str) and source == reading.groups
        )
        return parts if is_known else regroup(source)

    checksums = fingerprint.checksums(selection.gaps, variables)
    pieces = Pieces(parts, n_rows, cells, rows[len(rows) // 2], checksums, regrouped)
    weights, trials, offset = (
        np.empty(0) if is_given else None
        for is_given in (
            reading.weights is not None or reading.trials is not None,
            reading.trials is not None,
            reading.offset is not None,
        )
    )
    n_used = round(sum(own.n_used for own in summaries))
    response = Response(np.empty(0), weights, trials, 0.0, 0.0, n_used, reading.weighting)
    may_compile = repays_compiling(cells, isinstance(first.no_rows, np.ndarray))
    return Design(
        first.no_rows, with_totals(response, responder.outcome, *totals), offset, encoding,
        responder.outcome, selection.n_missing, may_compile or isinstance(encoding, ArrayEncoding),
        pieces=pieces,
    )  # fmt: skip


def _piece(
    encoding: Encoding, responder: Responder, plain: list[str] | None, n_rows: int, slab: Slab,
    job: tuple[int, slice],
) -> tuple[Piece, _Summary]:  # fmt: skip
    number, rows = job
    slab = slab.take(rows)
    X, is_ready = slab.block, slab.places is None or plain == list(slab.places)
    if not isinstance(encoding, ArrayEncoding):
        values = [values_of(factor, slab) for factor in encoding.factors]
        dense = X if is_ready and isinstance(X, np.ndarray) else None
        X = assemble(encoding, values, slice(0, len(slab)), n_rows, dense)
    elif not is_ready:
        columns = map(slab.stored, plain or ())
        X = side_by_side([own for own in columns if isinstance(own, Numbers)], len(slab))
    y, weights, by_role = responder.y(slab), responder.weights(slab), slab.by_role
    groups = by_role.get("clusters", by_role.get("groups"))
    piece = Piece(number, X, y, weights, by_role.get("trials"), by_role.get("offset"), groups)
    observations = responder.observations(slab)
    return piece, _Summary(
        X[np.arange(0)],
        typical_row(X, weights) if weights is None or weights.any() else None,
        X.size,
        len(y) if observations is None else float(observations.sum()),
        outcome_totals(y, weights, responder.outcome),
        Fingerprint.of(y, weights, piece.offset),
        variable_totals(encoding, slab.columns),
    )
