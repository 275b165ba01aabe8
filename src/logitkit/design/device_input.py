"""An X of PyTorch, CuPy or another library of the array API, checked and left where it lies."""

import contextlib
from typing import Any

import numpy as np

from logitkit.devices import Device, is_in_host_memory, readable
from logitkit.errors import InputError
from logitkit.matrix import Matrix
from logitkit.matrix.device import DeviceMatrix


def read_device_array(X: Any, n_columns: int) -> Matrix:
    """A vector is a row, unless `n_columns` is 1."""
    X = readable(X)
    xp = Device(X)
    if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise InputError(f"X must hold real numbers, not {X.dtype} values.")
    if X.ndim not in (1, 2) or None in X.shape:
        raise InputError(f"X must have rows and columns, not shape {tuple(X.shape)}.")
    if X.ndim == 1:
        X = X[:, None] if n_columns == 1 else X[None, :]
    if xp.has_float64():
        return DeviceMatrix(X)
    if is_in_host_memory(X):  # as JAX's are by default
        with contextlib.suppress(TypeError, RuntimeError):
            if (values := np.asarray(X)).dtype.kind in "biuf":
                return values
    raise InputError(
        f"X lies on a device without float64 ({X.device}), and sums in float32 would not reach "
        "the promised accuracy. Move X to the CPU, as with X.cpu(), or to a device that has it."
    )
