"""Reads a stream's columns once, and settles what each is from all of its rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitkit.data.parts import Parts
from logitkit.data.sketch import hashed
from logitkit.design.columns import MISSING_WORDS, Column, Levels, Numbers
from logitkit.design.formulas.wanted import Wanted
from logitkit.design.row_inputs import group_levels
from logitkit.design.slips import check_levels
from logitkit.design.streams.census import Census, Lookup, merged
from logitkit.design.streams.slab import Slab
from logitkit.design.streams.stream import Stream
from logitkit.design.tables import Table, as_column, per_row_numbers
from logitkit.errors import InputError, quoted
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

# A piece with more different words than this shows by itself that they are not codes.
_PLAINLY_MEASURED = 2000
GROUP_ROLES = ("groups", "clusters")


@dataclass(frozen=True)
class Order:
    """What to take from each piece. It is sent to workers, so it holds no array."""

    wanted: tuple[Wanted, ...]
    predictors: tuple[str, ...]  # the wanted columns that the terms use, in order
    by_role: dict[str, Any]  # a column's name, or one number for all rows
    outcome: tuple[str, str]  # for `X, y`: the key of y, and its name
    as_words: frozenset[str] = frozenset()  # a text file's columns that are judged as a whole

    def read(self, piece: Table | Matrix, beside: dict[str, Any]) -> Slab:
        table = piece if isinstance(piece, Table) else None
        if isinstance(piece, Table):
            columns = {own.name: self._column(piece, own) for own in self.wanted}
            slab = Slab.of(columns, self.predictors, piece.n_rows)
        else:
            slab = Slab(piece, None, frozenset(), {})
        sources = self.by_role | beside
        if "y" in sources:
            key, name = self.outcome
            y = as_column(sources.pop("y"), name)
            if len(y) != len(slab):
                raise InputError(
                    f"A partition of X has {len(slab):,} rows, but that of y has {len(y):,}."
                )
            slab = slab.with_others({key: y})
        by_role = {role: per_row(own, role, table, len(slab)) for role, own in sources.items()}
        return replace(slab, by_role=by_role)

    def _column(self, table: Table, wanted: Wanted) -> Column:
        if not table.text:
            return wanted.read(table)
        if wanted.as_levels or wanted.name in self.as_words:
            return table.levels(wanted.name)
        try:
            column = wanted.read(table)
        except InputError:
            if len((words := table.levels(wanted.name)).labels) > _PLAINLY_MEASURED:
                raise
            return words
        is_open = isinstance(column, Levels) or _is_blank(column)
        return table.levels(wanted.name) if is_open else column


def per_row(source: Any, role: str, table: Table | None, n_rows: int) -> Array:
    """Groups become keys, which are the same wherever their rows lie."""
    if role not in GROUP_ROLES:
        return per_row_numbers(source, role, table, n_rows).values
    levels = group_levels(source, "cluster", table, n_rows)
    labels = np.array(levels.labels, object if str in map(type, levels.labels[-1:]) else None)
    keys = hashed(labels) if len(labels) else np.empty(0)
    if labels.dtype.kind == "f":  # 2.0 here may be 2 in another piece
        is_whole = labels == np.rint(labels)
        keys[is_whole] = hashed(labels[is_whole].astype(np.int64))
    return np.append(keys, np.nan)[levels.codes]


class Gathered(NamedTuple):
    parts: Parts[Slab]
    lengths: list[int]
    lookups: dict[str, Lookup]  # for the columns that the parts hold as their own labels


class _Survey(NamedTuple):
    kinds: dict[str, set[str]]
    censuses: dict[str, Census]
    n_rows: int

    def plus(self, later: _Survey) -> _Survey:
        kinds = {name: own | later.kinds[name] for name, own in self.kinds.items()}
        censuses = merged(self.censuses, later.censuses, self.n_rows)
        return _Survey(kinds, censuses, self.n_rows + later.n_rows)


def gather(
    stream: Stream, order: Order, beside: Mapping[str, Any], meant: Collection[str]
) -> Gathered:
    """The levels of the columns in `meant` are not checked for slips."""
    head = stream.head
    names = [own.name for own in order.wanted]
    names += [source for source in order.by_role.values() if isinstance(source, str)]
    parts, lengths = stream.read(order.read, names, beside, len(order.wanted) + 2)
    if not sum(lengths):
        raise InputError("The data has no rows.")
    kinds, censuses, _ = parts.reduce(_survey, _Survey.plus)
    is_text = isinstance(head, Table) and head.text is not None
    if mixed := [name for name, own in kinds.items() if len(own) > 1]:
        if not is_text:
            found = " in some partitions and ".join(sorted(kinds[mixed[0]])[:2])
            raise InputError(f"{quoted(mixed[0])} holds {found} in others. Give it one type.")
        del parts  # numbers do not keep their spelling, so the file is read again
        return gather(stream, replace(order, as_words=frozenset(mixed)), beside, meant)
    wanted, lookups = {own.name: own for own in order.wanted}, {}
    for name, census in censuses.items():
        digest, levels = census.digest(), census.levels()
        with digest.numbering():
            column: Column = levels.take(digest.labels)
            if is_text and name in wanted:
                assert isinstance(head, Table)
                cells = pa.array(list(census.tallies), pa.string()).take(digest.labels)
                alone = Table([name], len(cells), [cells].__getitem__, head.text)
                column = wanted[name].read(alone)
            elif kinds[name] - {"levels"}:
                column = Numbers(np.full(len(column), np.nan))
            if isinstance(column, Levels) and name not in meant:
                check_levels(column, name)
        lookups[name] = Lookup.of(census, digest.one_for_each(column))
    return Gathered(parts, lengths, lookups)


def settled(slab: Slab, lookups: Mapping[str, Lookup]) -> Slab:
    """With each column's labels replaced by what they mean in the whole."""
    columns, found = slab.columns, {}
    for name, lookup in lookups.items():
        if isinstance(own := columns[name], Levels) or isinstance(lookup.meanings, Levels):
            found[name] = lookup.applied(own.as_levels())
    return slab.with_others(found)


def _is_blank(column: Column) -> bool:
    """NA is a gap among numbers but a level among words, so it does not tell which these are."""
    if isinstance(column, Levels):
        return all(str(label).lower() in MISSING_WORDS for label in column.labels)
    return bool(column.take(slice(1)).gaps().all() and column.gaps().all())


def _survey(slab: Slab) -> _Survey:
    kinds, censuses = {}, {}
    for name in slab.columns:
        if isinstance(column := slab.stored(name), Levels):
            kind, censuses[name] = "levels", Census.of(name, column)
        else:
            kind = "booleans" if column.boolean else "numbers"
        kinds[name] = set() if _is_blank(column) else {kind}
    return _Survey(kinds, censuses, len(slab))
