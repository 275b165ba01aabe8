"""Parts on the workers of a Dask cluster.

Every part is a task's result and none is scattered, so Dask can make a lost one again.
"""

import functools
import importlib.metadata
import operator
import pickle
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from logitkit import progress
from logitkit.data.parts import Parts
from logitkit.data.threads import as_worker, single_threaded_blas
from logitkit.errors import ClusterError, LogitkitError, first_line, numbering, quoted
from logitkit.extras import require

_CONNECT_SECONDS, _SECONDS_WITHOUT_WORKERS = 5, 30
_FAN_IN = 32
_SHARED_FUNCTION_BYTES = 100_000


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    @classmethod
    def current(cls) -> Cluster | None:
        """That of the user's own client, if there is one."""
        if "distributed" in sys.modules:
            with suppress(ValueError):
                return cls(sys.modules["distributed"].get_client())
        return None

    @classmethod
    def connect(cls, address: str) -> Cluster:
        require("dask", "A scheduler", "distributed")
        from distributed import Client

        try:
            client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {quoted(address)}: {first_line(error)}. An address "
                "looks like tcp://host:8786."
            ) from None
        cluster = cls(client)
        weakref.finalize(cluster, client.close)
        own = importlib.metadata.version("logitkit")
        found = client.run(importlib.metadata.version, "logitkit", on_error="return")
        if others := [worker for worker, version in found.items() if version != own]:
            raise ClusterError(
                f"The worker at {others[0]} does not have logitkit {own}. Install it on the "
                "scheduler and on every worker."
            )
        return cluster

    def start(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """A future of `function` for each item of the arguments, which may be futures too."""
        import cloudpickle

        if self.client.status != "running":
            raise ClusterError("The Dask client is closed, and the rows lie on its cluster.")
        packed = cloudpickle.dumps(function)
        if len(packed) > _SHARED_FUNCTION_BYTES:
            packed = self.client.submit(bytes, packed, pure=False)
        functions = [packed] * len(arguments[0])
        return list(self.client.map(_run, functions, *arguments, pure=False, key="logitkit"))

    def results(self, futures: list[Any]) -> Iterator[Any]:
        """In order. A task's error is raised when its turn comes."""
        from distributed import KilledWorker

        try:
            self._wait(futures)
            outcomes = self.client.gather(futures)
        except KilledWorker as error:
            raise ClusterError(
                "Workers died again and again on the same rows, most likely for want of memory. "
                "Give them more, or use smaller partitions."
            ) from error
        except (CancelledError, ConnectionError) as error:
            raise ClusterError(f"The cluster was lost: {first_line(error)}") from error
        return (outcome.opened() for outcome in outcomes)

    def _wait(self, futures: list[Any]) -> None:
        from distributed import wait

        last_seen = time.monotonic()
        while True:
            with suppress(TimeoutError), self.client.as_current():
                wait(futures, timeout=1)
                return
            progress.report_pass(sum(future.done() for future in futures) / len(futures))
            # A cluster manager may be about to bring workers.
            if self.client.cluster is not None or self.client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                raise ClusterError(
                    f"The scheduler has had no worker for {_SECONDS_WITHOUT_WORKERS} seconds. "
                    f"Start some with: dask worker {self.client.scheduler.address}"
                )


class ClusterParts[Part](Parts[Part]):
    def __init__(self, cluster: Cluster, futures: Sequence[Any], spare_bytes: int) -> None:
        super().__init__(futures, spare_bytes)
        self._cluster = cluster

    def reduce[Result](
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        futures = self._cluster.start(function, self._handles)
        while len(futures) > _FAN_IN:
            groups = [futures[i : i + _FAN_IN] for i in range(0, len(futures), _FAN_IN)]
            futures = self._cluster.start(functools.partial(functools.reduce, combine), groups)
        result: Result = functools.reduce(combine, self._cluster.results(futures))
        return result

    def mapped[New](
        self, function: Callable[[Part, Any], New], jobs: Sequence[tuple[int, Any]]
    ) -> Parts[New]:
        parts = [self._handles[number] for number, _ in jobs]
        arguments = [_Outcome(argument) for _, argument in jobs]  # which Dask does not look into
        return self._of(self._cluster.start(function, parts, arguments))

    def gathered[Result, New](
        self, function: Callable[[Part], Result], join: Callable[[list[Result]], New]
    ) -> Parts[New]:
        futures = self._cluster.start(function, self._handles)
        return self._of(self._cluster.start(join, [futures]))

    def _of(self, futures: list[Any]) -> Parts[Any]:
        return ClusterParts(self._cluster, futures, self.spare_bytes)


class _Outcome:
    """A value, or an error that is the user's to see and not for a worker to log."""

    def __init__(self, value: Any, error: LogitkitError | None = None) -> None:
        self._value, self._error = value, error

    def opened(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._value

    def __sizeof__(self) -> int:
        """Enough for Dask to leave a part where it is.

        Parts share their arrays with up to three that they were made from. Counted in full, they
        would make a worker spill to disk while it has room.
        """
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(self._value, 5, buffer_callback=buffers.append)
        return len(skeleton) + sum(buffer.raw().nbytes for buffer in buffers) // 4


def _run(packed: bytes, *arguments: Any) -> _Outcome:
    function = pickle.loads(packed)
    try:
        with single_threaded_blas(), numbering(None):
            return _Outcome(as_worker(lambda given: function(*map(_opened, given)), arguments))
    except LogitkitError as error:
        return _Outcome(None, error.with_traceback(None))


def _opened(argument: Any) -> Any:
    if type(argument) is list:
        return list(map(_opened, argument))
    return argument.opened() if isinstance(argument, _Outcome) else argument
