"""Products with one batch of the design. Knows nothing of the model."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from logitkit.matrix.dense import Dense
    from logitkit.matrix.sparse import Sparse
    from logitkit.typedefs import Array

# A whole design, as the user gave it, and a centred batch of one.
Matrix: TypeAlias = "Array | Sparse"
Block: TypeAlias = "Dense | Sparse"
