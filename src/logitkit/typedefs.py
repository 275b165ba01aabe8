"""Type names shared by all layers."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]

# A value of an outcome, or a level of a categorical column.
Label = bool | int | float | str  # no `type` alias, which `isinstance` would refuse
