"""Type names shared by all layers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A value of an outcome, or a level of a categorical column.
Label: TypeAlias = bool | int | float | str
