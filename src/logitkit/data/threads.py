"""One pool of threads for the process, with BLAS held to a single thread while it works."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np


def thread_count() -> int:
    """OMP_NUM_THREADS, which schedulers and joblib set, or else the cores we may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return os.process_cpu_count() or 1


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map` on the pool. Few results wait at any time, since each may be a whole Hessian.

    A task that calls this again runs its items itself, since the pool is already busy.
    """
    threads, count = thread_count(), len(items) if isinstance(items, Sized) else math.inf
    with single_threaded_blas():
        if threads == 1 or count <= 1 or getattr(_worker, "is_ours", False):
            yield from map(function, items)
            return
        pool = _pool(threads)
        waiting: deque[Future[Result]] = deque()
        try:
            if count <= threads:  # waking this thread again would take longer than small tasks
                first, *others = items
                waiting.extend(pool.submit(function, item) for item in others)
                yield as_worker(function, first)
                items = ()
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


_worker = threading.local()


def as_worker[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    """On this thread alone."""
    _worker.is_ours = True
    try:
        with np.errstate(all="ignore"):
            return function(item)
    finally:
        _worker.is_ours = False


def _start_worker() -> None:
    _worker.is_ours = True
    np.seterr(all="ignore")  # overflow at a trial point is expected, and shows in the loss


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "logitkit", initializer=_start_worker)


@cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Counts its users: the limit is process-wide, and overlapping ones never lift."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None


_limit = _BlasLimit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    limit = _limit
    with limit.lock:
        if limit.users == 0:
            limit.limiter = _blas_controller().limit(limits=1)
        limit.users += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.users -= 1
            if limit.users == 0:
                limit.limiter.restore_original_limits()


def _start_afresh() -> None:
    """A forked child has none of its parent's threads."""
    global _limit
    if _limit.users:
        _limit.limiter.restore_original_limits()
    _limit = _BlasLimit()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
