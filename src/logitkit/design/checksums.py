"""Checksums of a design's rows. Those of pieces add up to that of the whole, however it is cut."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.design.columns import Column, Numbers
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.typedefs import Array

_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31  # CRC-32's, with the lowest power in the highest bit


@dataclass(frozen=True, slots=True)
class RowChecksums:
    """They tell whether two models were fitted on the same rows. The model file stores them."""

    outcomes: int  # with their weights, in order
    gaps: int  # which rows of the data were left out
    offsets: int
    totals: dict[str, float]  # of a formula's numeric variables


@dataclass(frozen=True, slots=True)
class Crc:
    value: int = 0
    n_bytes: int = 0

    @classmethod
    def of(cls, values: Array) -> Crc:
        return cls(zlib.crc32(values.data), values.nbytes)

    def __add__(self, later: Crc) -> Crc:
        value, power, count = self.value, _ONE >> 8, later.n_bytes
        while count and value:  # times x to the number of later bits
            value = _product(value, power) if count & 1 else value
            power, count = _product(power, power), count >> 1
        return Crc(value ^ later.value, self.n_bytes + later.n_bytes)


class Fingerprint(NamedTuple):
    """Of the rows that have weight."""

    outcomes: Crc
    weights: Crc
    offsets: Crc
    n_weighted: int  # rows whose weight is not 1

    @classmethod
    def of(cls, y: Array, weights: Array | None, offset: Array | None) -> Fingerprint:
        counted = slice(None) if weights is None else weights > 0
        crcs = [
            Crc() if values is None else Crc.of(values[counted].astype("<f4"))
            for values in (y, weights, offset)
        ]
        n_weighted = 0 if weights is None else int(np.count_nonzero(weights[counted] != 1))
        return cls(crcs[0], crcs[1], crcs[2], n_weighted)

    def checksums(self, gaps: Crc, totals: dict[str, float]) -> RowChecksums:
        outcomes = self.outcomes + self.weights if self.n_weighted else self.outcomes
        finite = {name: total for name, total in totals.items() if math.isfinite(total)}
        return RowChecksums(outcomes.value, gaps.value, self.offsets.value, finite)


def variable_totals(encoding: Encoding, columns: Mapping[str, Column] | None) -> dict[str, float]:
    """A variable can change in ways that its terms hide, as x does from x² when its sign turns."""
    if not (isinstance(encoding, FormulaEncoding) and columns):
        return {}
    variables = ((name, columns[name]) for name in encoding.variables)
    with np.errstate(over="ignore"):
        return {
            name: float(own.values.sum(dtype=np.float64))
            for name, own in variables
            if isinstance(own, Numbers)
        }


def _product(first: int, second: int) -> int:
    product = 0
    while first:
        product ^= second if first & _ONE else 0
        first, second = (first << 1) & 0xFFFFFFFF, (second >> 1) ^ (_POLYNOMIAL * (second & 1))
    return product
