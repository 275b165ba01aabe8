"""Products with one batch of the design. Knows nothing of the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import TypeIs

    from logitkit.matrix.dense import Dense
    from logitkit.matrix.device import DeviceMatrix
    from logitkit.matrix.device_tile import Tile
    from logitkit.matrix.sparse import Sparse
    from logitkit.typedefs import Array

# A whole design, as the user gave it, and a centred batch of one.
type Matrix = Array | Sparse | DeviceMatrix
type Block = Dense | Sparse | Tile


def is_sparse(X: Matrix | Block) -> TypeIs[Sparse]:
    """Without importing `Sparse`, which loads SciPy's sparse matrices."""
    return hasattr(X, "dense_at")
