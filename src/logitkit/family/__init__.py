"""From scores and outcomes to loss, residual and curvature. Never sees X."""

from typing import TypeAlias

from logitkit.family.binomial import Binomial
from logitkit.family.multinomial import Multinomial

__all__ = ["BINOMIAL", "Family", "Multinomial"]

Family: TypeAlias = Binomial | Multinomial
BINOMIAL = Binomial()
