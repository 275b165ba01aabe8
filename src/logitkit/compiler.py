"""Numba's settings. Only kernel modules import this, so small fits never load Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning,
# because a non-finite loss is how bad cells are noticed.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

# (scores, outcomes, weights, count) -> summed loss; the scores become weighted residuals.
# The matrix kernels call the family through this C signature and so need not import it.
_doubles = types.CPointer(types.float64)
ROW_FUNCTION = types.float64(_doubles, _doubles, _doubles, types.intp)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, to run without the GIL."""
    return _cached(function, numba.njit, nogil=True)


def inlined(**options: Any) -> Callable[[Function], Function]:
    """Lets kernels call a function, which is compiled into them with these options."""
    decorator: Callable[[Function], Function] = register_jitable(forceinline=True, **options)
    return decorator


def row_function(function: Callable[..., Any]) -> Any:
    """Compile `function` now, with the signature ROW_FUNCTION."""
    return _cached(function, numba.cfunc, ROW_FUNCTION)


def _cached(function: Callable[..., Any], decorator: Any, *args: Any, **options: Any) -> Any:
    try:
        return decorator(*args, cache=True, **OPTIONS, **options)(function)
    except RuntimeError:  # Numba's answer where no cache folder is writable
        return decorator(*args, **OPTIONS, **options)(function)
