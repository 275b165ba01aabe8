"""The outcome and weights of rows that lie in parts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from logitkit.data.parts import Parts
from logitkit.data.rows import add_each
from logitkit.design.columns import Column, Numbers
from logitkit.design.design import Reading
from logitkit.design.encoding import Factor
from logitkit.design.formulas import learning
from logitkit.design.formulas.parsing import Source
from logitkit.design.response import (
    Outcome,
    encode_response,
    observation_weights,
    trial_shares,
)
from logitkit.design.streams.census import Lookup
from logitkit.design.streams.factors import learn_factors, values_of
from logitkit.design.streams.slab import Slab
from logitkit.typedefs import Array


class Responder(NamedTuple):
    """Gives any part its share of the response."""

    factor: Factor
    outcome: Outcome
    lookup: Lookup | None  # of y, unless it counts successes
    scale: float  # of the weights

    def y(self, slab: Slab) -> Array:
        column = learning.as_outcome(self.factor, values_of(self.factor, slab))
        if self.lookup is None:
            return trial_shares(column, self.factor.name, None, slab.by_role["trials"])
        y = self.lookup.applied(column.as_levels())
        assert isinstance(y, Numbers)
        return y.values

    def observations(self, slab: Slab) -> Array | None:
        weights, trials = slab.by_role.get("weights"), slab.by_role.get("trials")
        if weights is None and trials is None:
            return None
        return observation_weights(weights, trials) * self.scale

    def weights(self, slab: Slab) -> Array | None:
        weights = self.observations(slab)
        return None if weights is None else weights * slab.by_role.get("trials", 1.0)


def learn_outcome(
    parts: Parts[Slab], example: Mapping[str, Column], source: Source, reading: Reading,
    declared: bool,
) -> Responder:  # fmt: skip
    has_trials, name = reading.trials is not None, source.name
    role = "weights" if reading.weighting == "frequency" else ""

    def frequencies(slab: Slab) -> Array | None:
        return slab.by_role.get(role)

    ((factor, values, census),) = learn_factors(
        parts, example, [source], lambda _: None, frequencies, not has_trials
    )
    column = learning.as_outcome(factor, values)
    if has_trials:
        trial_shares(column.take(slice(0)), name, reading.positive, np.empty(0))
        responder = Responder(factor, Outcome(name, (0, 1), 1, True), None, 1.0)
    else:
        assert census is not None
        classes: Column = census.levels()
        if isinstance(column, Numbers) and not declared:
            classes = Numbers(np.array(list(census.tallies), np.float64), column.boolean)
        response, outcome = encode_response(
            classes, name, reading.positive, census.counts(), None, "frequency", declared,
            reading.offset is not None,
        )  # fmt: skip
        responder = Responder(factor, outcome, Lookup.of(census, Numbers(response.y)), 1.0)
    if reading.weighting != "sampling":
        return responder

    def sums(slab: Slab) -> tuple[int, np.longdouble]:
        weights = responder.observations(slab)
        assert weights is not None
        return int(np.count_nonzero(weights)), weights.sum(dtype=np.longdouble)

    count, total = parts.reduce(sums, add_each)
    return responder._replace(scale=float(count / total))
