"""Lets long work say where it is, without knowing who listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int | None, int | None], None]
Meter = Callable[[float], None]  # is told what share of a pass over the rows is done

_audience: ContextVar[tuple[Listener | None, Meter | None]] = ContextVar(
    "audience", default=(None, None)
)


def report(stage: str, done: int | None = None, total: int | None = None) -> None:
    listener = _audience.get()[0]
    if listener is not None:
        listener(stage, done, total)


def report_pass(share: float) -> None:
    """Of a pass over the rows, within the stage that was reported last."""
    meter = _audience.get()[1]
    if meter is not None:
        meter(share)


def passing[Item](items: Iterable[Item], total: int) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        if total > 1:
            report_pass(done / total)
        yield item


def is_heard() -> bool:
    return _audience.get()[0] is not None


@contextmanager
def listening(listener: Listener | None, meter: Meter | None = None) -> Iterator[None]:
    token = _audience.set((listener, meter))
    try:
        yield
    finally:
        _audience.reset(token)
