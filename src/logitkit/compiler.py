"""Numba's settings. Only kernel modules import this, so small fits never load Numba."""

import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import register_jitable

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning,
# because a non-finite loss is how bad cells are noticed.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

# (scores, outcomes, weights, rows, scores per row) -> summed loss. The scores lie class by
# class, and become weighted residuals. The matrix kernels call the family through this C
# signature and so need not import it.
_doubles = types.CPointer(types.float64)
ROW_FUNCTION = types.float64(_doubles, _doubles, _doubles, types.intp, types.intp)

# Stands for None, which would make Numba compile a kernel twice.
ABSENT = np.empty(0)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, to run without the GIL."""
    return _cached(function, numba.njit, nogil=True)


def inlined[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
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
        _notice.ending = "Set NUMBA_CACHE_DIR to a writable folder to keep the result."
        return decorator(*args, **OPTIONS, **options)(function)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once in a process. Loading from the cache raises no event."""

    ending = "It is kept for later runs."
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["module"].startswith("logitkit."):
            self.given = True
            message = f"logitkit is compiling its fast loops, for a few seconds. {self.ending}"
            print(message, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


# Numba sets itself up on first use, under a lock that its two decorators take in opposite orders.
# Doing that now keeps the first fits of two threads from waiting for each other for ever.
numba.njit(lambda: None)

_notice = _Notice()
event.register("numba:run_pass", _notice)
