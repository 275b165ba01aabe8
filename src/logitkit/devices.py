"""Arrays of PyTorch, CuPy and other libraries of the array API, and the way to and from them.

No such library is imported here: whoever holds one of its arrays has done that.
"""

import functools
import operator
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from logitkit.errors import InputError
from logitkit.typedefs import Array

_HOST = (np.ndarray, np.generic, float, int)
_DLPACK_CPU = 1

# NumPy, less the wrappers that take longer than the work on a small batch. These need an axis.
_DIRECT = {"sum": np.add.reduce, "max": np.maximum.reduce, "min": np.minimum.reduce}
NUMPY: Any = SimpleNamespace(**vars(np) | _DIRECT | {"take": np.ndarray.take})


def is_device_array(values: Any) -> bool:
    """Whether `values` is such an array. A tensor on the CPU is one too."""
    if isinstance(values, _HOST):
        return False
    kind = type(values)
    if hasattr(kind, "__array_namespace__") and hasattr(kind, "__dlpack__"):
        return True
    return _is_of(values, "torch", "Tensor") or _is_of(values, "cupy", "ndarray")


def namespace(values: Any) -> Any:
    """The functions for `values`: `NUMPY`, or a `Device`."""
    return NUMPY if isinstance(values, _HOST) else Device(values)


def to_host(values: Any) -> Any:
    """A NumPy copy of an array on a device. Anything else is returned as it is."""
    if not is_device_array(values):
        return values
    values = readable(values)
    if _is_of(values, "torch", "Tensor"):
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16
        return np.array(values.cpu().numpy())
    if _is_of(values, "cupy", "ndarray"):
        return values.get()
    try:
        return np.array(np.from_dlpack(values, device="cpu"))
    except TypeError, ValueError, BufferError, RuntimeError:  # an older DLPack, on either side
        return np.array(values)


def readable(values: Any) -> Any:
    """The same memory, on which arithmetic records no gradients."""
    if not _is_of(values, "torch", "Tensor"):
        return values
    if values.layout != sys.modules["torch"].strided or values.is_nested or values.is_quantized:
        raise InputError(
            "Sparse, nested and quantized tensors are not supported. Pass a dense tensor, or a "
            "SciPy sparse matrix."
        )
    if values.is_meta:
        raise InputError("A tensor on the meta device holds no values. Pass one that does.")
    return values.detach()


def total(values: Array) -> Any:
    """The sum, left where the values lie."""
    if isinstance(values, np.ndarray):
        return np.add.reduce(values, None)  # np.sum takes twice as long on a small batch
    return Device(values).sum(values)


def rows_first(per_row: Array) -> Array:
    """`.T`, which the array API has only for matrices."""
    return per_row if per_row.ndim == 1 else per_row.T


class Device:
    """The array API's functions on the device of one array.

    They take what NumPy's take, as far as code that serves both needs it. All arithmetic is in
    float64, which PyTorch's autocast and TF32 settings leave alone.
    """

    def __init__(self, values: Any) -> None:
        import array_api_compat

        self._xp = array_api_compat.array_namespace(values)
        self._device = array_api_compat.device(values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._xp, name)

    def has_float64(self) -> bool:
        xp = self._xp
        try:
            if hasattr(xp, "__array_namespace_info__") and "jax" in xp.__name__:
                return "float64" in xp.__array_namespace_info__().dtypes()  # it would only warn
            return bool(self.filled((), 0.0).dtype == xp.float64)
        except TypeError, ValueError, RuntimeError, AttributeError:
            return False

    def asarray(self, values: Any) -> Any:
        """Sends NumPy's arrays to the device."""
        if not isinstance(values, _HOST):
            return values
        # A copy, since PyTorch takes neither read-only memory nor negative strides.
        return self._xp.asarray(np.array(values, order="C"), device=self._device)

    def floats(self, values: Any) -> Any:
        """`asarray`, in float64."""
        if isinstance(values, float):
            return self.filled((), values)  # a transfer would wait for the device
        values = self.asarray(values)
        is_double = values.dtype == self._xp.float64
        return values if is_double else self._xp.astype(values, self._xp.float64)

    def filled(self, shape: tuple[int, ...], value: float) -> Any:
        return self._xp.full(shape, value, dtype=self._xp.float64, device=self._device)

    def arange(self, stop: int, dtype: Any = None) -> Any:
        return self._xp.arange(stop, dtype=dtype, device=self._device)

    def minimum(self, first: Any, second: Any) -> Any:
        return self._xp.minimum(self.floats(first), self.floats(second))

    def maximum(self, first: Any, second: Any) -> Any:
        return self._xp.maximum(self.floats(first), self.floats(second))

    def copysign(self, size: Any, sign: Any) -> Any:
        return self._xp.copysign(self.floats(size), self.floats(sign))

    def where(self, condition: Any, first: Any, second: Any) -> Any:
        return self._xp.where(condition, self.floats(first), self.floats(second))

    def sum(self, values: Any, axis: int | None = None) -> Any:
        return self._xp.sum(self.floats(values), axis=axis)

    def exp(self, values: Any, out: Any = None) -> Any:
        """`out` may or may not be written to."""
        return self._xp.exp(values)

    def take(self, values: Any, places: Any, axis: int = 0) -> Any:
        return self._xp.take(self.asarray(values), self.asarray(places), axis=axis)

    def einsum(self, pattern: str, *operands: Any) -> Any:
        """For patterns that keep their letters in one order, with the summed ones first."""
        if hasattr(self._xp, "einsum"):
            return self._xp.einsum(pattern, *operands)
        inputs, kept = pattern.split("->")
        summed = [letter for letter in dict.fromkeys(inputs) if letter not in kept + ","]
        aligned = (
            operand[tuple(slice(None) if letter in own else None for letter in (*summed, *kept))]
            for own, operand in zip(inputs.split(","), operands, strict=True)
        )
        product = functools.reduce(operator.mul, aligned)
        return self._xp.sum(product, axis=tuple(range(len(summed))))


def is_in_host_memory(values: Any) -> bool:
    try:
        return bool(values.__dlpack_device__()[0] == _DLPACK_CPU)
    except ValueError, BufferError, RuntimeError:  # a device that DLPack has no number for
        return False


def _is_of(values: Any, library: str, kind: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(library), kind, ()))
