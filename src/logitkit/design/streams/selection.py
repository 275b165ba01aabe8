"""Chooses the rows of a stream that are fitted, and finds their outcome and weights."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.parts import Parts, each
from logitkit.design.checksums import Crc
from logitkit.design.columns import Column, Numbers
from logitkit.design.design import Reading
from logitkit.design.gaps import ADVICE_ON_CLUSTERS, Faults, faulty_columns, find_faults
from logitkit.design.response import all_zero, check_counts
from logitkit.design.row_inputs import RowInputs
from logitkit.design.streams.census import Lookup
from logitkit.design.streams.gathering import Gathered, settled
from logitkit.design.streams.slab import Slab
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

_COUNTS = ("weights", "trials")


class _Findings(NamedTuple):
    faults: Faults
    cluster_faults: Faults  # of clusters that were named after the fit
    n_kept: int
    n_missing: int
    mask: Crc  # of which rows are kept
    counted: set[str]  # which of the weights and the trials are not all zero
    example: dict[str, Column]


class Selection(NamedTuple):
    parts: Parts[Slab]  # none of which is empty
    example: dict[str, Column]  # the first row, which shows the kind of each column
    lengths: list[int]
    n_missing: int
    gaps: Crc


def select(
    gathered: Gathered, reading: Reading, held: Mapping[str, Column | Array],
    shown: Mapping[str, str],
) -> Selection:  # fmt: skip
    """`held` has what was given in memory for all rows: y, and arrays by their role.

    `shown` has each column's name in messages.
    """
    parts, lengths, lookups = gathered
    starts = [0, *accumulate(lengths)]
    jobs = [
        (i, {key: _cut(values, slice(*starts[i : i + 2])) for key, values in held.items()})
        for i, length in enumerate(lengths)
        if length
    ]
    kept = parts.mapped(partial(_keep, lookups, reading, shown), jobs)
    faults = cluster_faults = Faults({}, {}, False)
    found, n_kept = each(kept, lambda pair: pair[1]), 0
    for (i, _), own in zip(jobs, found, strict=True):
        faults = faults.plus(own.faults, starts[i])
        cluster_faults = cluster_faults.plus(own.cluster_faults, n_kept)
        n_kept += own.n_kept
    faults.refuse(reading.missing == "drop")
    cluster_faults.refuse(False, ADVICE_ON_CLUSTERS)
    for role in _COUNTS:
        if getattr(reading, role) is not None and not any(role in own.counted for own in found):
            raise all_zero(role)
    left = [i for i, own in enumerate(found) if own.n_kept]
    slabs = kept.viewed(itemgetter(0))
    return Selection(
        slabs
        if len(left) == len(found)
        else slabs.mapped(lambda own, _: own, [(i, None) for i in left]),
        found[left[0]].example,
        [found[i].n_kept for i in left],
        sum(own.n_missing for own in found),
        sum((own.mask for own in found), Crc()) if n_kept < starts[-1] else Crc(),
    )


def _cut(values: Column | Array, rows: slice) -> Column | Array:
    return values[rows] if isinstance(values, np.ndarray) else values.take(rows)


def _is_finite(block: Matrix) -> bool:
    """If that is quickly shown."""
    if not isinstance(block, np.ndarray) or block.dtype.kind != "f":
        return False
    return bool(np.isfinite(np.ones(len(block), block.dtype) @ block).all())


def _keep(
    lookups: Mapping[str, Lookup], reading: Reading, shown: Mapping[str, str],
    slab: Slab, held: dict[str, Any],
) -> tuple[Slab, _Findings]:  # fmt: skip
    by_role = slab.by_role | {k: v for k, v in held.items() if isinstance(v, np.ndarray)}
    slab = replace(settled(slab, lookups), by_role=by_role)
    slab = slab.with_others({k: v for k, v in held.items() if k not in by_role})
    is_clean = _is_finite(slab.block)
    named = [
        (label, slab.stored(name))
        for name, label in shown.items()
        if name in slab.others or not is_clean
    ]
    if slab.places is None and not is_clean:
        named += faulty_columns(slab.block, lambda: [f"x{j}" for j in range(slab.block.shape[1])])
    roles = {role: values for role, values in by_role.items() if role != "clusters"}
    inputs, keep, faults = RowInputs(reading, roles, len(slab)).complete(named, True)
    mask = Crc.of(np.ones(len(slab), bool) if keep is None else keep)
    slab = slab if keep is None else slab.take(keep)
    counts = {role: slab.by_role[role] for role in _COUNTS if role in by_role}
    for role, values in counts.items():
        check_counts(role, values, reading.weighting)
    clusters = [("cluster", Numbers(slab.by_role["clusters"]))] if "clusters" in by_role else []
    counted = {role for role, values in counts.items() if values.any()}
    cluster_faults = find_faults(clusters)[1]
    first = np.arange(min(len(slab), 1))
    example = {name: slab.stored(name).take(first) for name in slab.columns}
    return slab, _Findings(
        faults, cluster_faults, len(slab), inputs.n_missing, mask, counted, example
    )
