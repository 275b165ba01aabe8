"""Weights, trials and offsets, and the choice of rows that depends on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.columns import Column, Levels, Numbers
from logitkit.design.design import Reading
from logitkit.design.gaps import Faults, find_faults
from logitkit.design.response import (
    Outcome,
    Response,
    check_weights,
    encode_response,
    response_as_given,
)
from logitkit.design.tables import Table, as_column, per_row_numbers
from logitkit.errors import InputError, quoted
from logitkit.typedefs import Array


class RowInputs(NamedTuple):
    reading: Reading
    by_role: dict[str, Array]
    n_rows: int
    n_missing: int = 0

    @classmethod
    def read(cls, reading: Reading, table: Table | None, n_rows: int) -> RowInputs:
        if not n_rows:
            raise InputError("The data has no rows.")
        by_role = {
            role: per_row_numbers(source, role, table, n_rows).values.copy()
            for role, source in reading.per_row().items()
        }
        if reading.groups is not None:
            by_role["groups"] = group_numbers(reading.groups, reading.groups_role, table, n_rows)
        return cls(reading, by_role, n_rows)

    @property
    def groups(self) -> Array | None:
        return self.by_role.get("groups")

    @property
    def offset(self) -> Array | None:
        return self.by_role.get("offset")

    def without_gaps(
        self, columns: Sequence[tuple[str, Column]], drop_weightless: bool = False
    ) -> tuple[RowInputs, Array | None]:
        """These inputs on the rows to be fitted, and which rows those are (None if all)."""
        inputs, keep, faults = self.complete(columns, drop_weightless)
        faults.refuse(self.reading.missing == "drop")
        if by_role := inputs.by_role:
            check_weights(by_role.get("weights"), by_role.get("trials"), self.reading.weighting)
        return inputs, keep

    def complete(
        self, columns: Sequence[tuple[str, Column]], drop_weightless: bool
    ) -> tuple[RowInputs, Array | None, Faults]:
        """`without_gaps`, but nothing is refused yet."""
        named = list(columns)
        for role, values in self.by_role.items():
            source = getattr(self.reading, role)
            role = self.reading.groups_role if role == "groups" else role
            named.append((source if isinstance(source, str) else role, Numbers(values)))
        # A row that occurs zero times is not part of the data, so its gaps are not either.
        counted = None
        if drop_weightless and "weights" in self.by_role and (self.by_role["weights"] == 0).any():
            counted = self.by_role["weights"] != 0
        keep, faults = find_faults(named, among=counted)
        n_missing = 0 if keep is None else int(np.count_nonzero(~keep))
        if counted is not None:
            keep = counted if keep is None else keep & counted
        if keep is None:
            return self, None, faults
        by_role = {role: values[keep] for role, values in self.by_role.items()}
        return (
            RowInputs(self.reading, by_role, int(np.count_nonzero(keep)), n_missing),
            keep,
            faults,
        )

    def response(self, y: Column, name: str, any_classes: bool = False) -> tuple[Response, Outcome]:
        weights, trials = self.by_role.get("weights"), self.by_role.get("trials")
        if self.reading.y_as_given and isinstance(y, Numbers):
            return response_as_given(y, name, weights, self.reading.weighting)
        return encode_response(
            y, name, self.reading.positive, weights, trials, self.reading.weighting,
            any_classes or self.reading.as_classifier, "offset" in self.by_role,
        )  # fmt: skip


def group_numbers(source: Any, role: str, table: Table | None, n_rows: int) -> Array:
    """NaN where the group is missing."""
    levels = group_levels(source, role, table, n_rows)
    return np.where(levels.gaps(), np.nan, levels.codes)


def group_levels(source: Any, role: str, table: Table | None, n_rows: int) -> Levels:
    if not isinstance(source, str):
        levels = as_column(source, role, as_levels=True).as_levels()
    elif table is None:
        raise InputError(f"{role} names a column, {quoted(source)}, but X has no column names.")
    else:
        levels = table.levels(source)
    if len(levels) != n_rows:
        raise InputError(f"{role} has {len(levels):,} values, but the data has {n_rows:,} rows.")
    return levels
