"""Decides where a categorical factor keeps all its levels, so that no column is redundant.

The rule is formulaic's and patsy's. A term spans one piece for each subset of its
categorical factors, coded without their reference levels. Pieces that earlier terms span
are left out, and the rest are merged where they can be: `a:b` reduced in a, plus `b`, is
`a:b` with all of a's levels.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from logitkit.design.encoding import Block, Part


def full_rank_blocks(
    terms: Iterable[Sequence[int]], categorical: Sequence[bool], intercept: bool
) -> list[tuple[Block, ...]]:
    """The blocks of each term. Terms are lists of factor numbers."""
    spanned: set[frozenset[Part]] = {frozenset()} if intercept else set()
    blocks = []
    for factors in terms:
        choices = [(Part(f, True), None) if categorical[f] else (Part(f, False),) for f in factors]
        pieces = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
        new = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, new))
        blocks.append(tuple(_merged(new)))
    return blocks


def _merged(pieces: list[Block]) -> list[Block]:
    merged: list[Block] = []
    for piece in sorted(pieces, key=len):
        for smaller in merged:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and all(p.reduced for p in extra):
                whole = tuple(replace(p, reduced=False) if p in extra else p for p in piece)
                merged = _merged([other for other in merged if other != smaller] + [whole])
                break
        else:
            merged.append(piece)
    return merged
