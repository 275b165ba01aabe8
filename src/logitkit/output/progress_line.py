"""Shows the progress of long work on standard error."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple

from logitkit import progress
from logitkit.output.text import printable

_QUIET_SECONDS = 1.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5.0
_BAR_WIDTH, _USUAL_WIDTH = 20, 80


class _State(NamedTuple):
    stage: str
    done: int | None = None
    total: int | None = None
    share_of_pass: float | None = None

    def words(self) -> str:
        stage, done, total = printable(self.stage), self.done, self.total
        if done is None:
            return stage
        if total == 100:
            return f"{stage}: {done}%"
        return f"{stage}: {done:,} of {total:,}" if total else f"{stage}: step {done + 1:,}"

    def with_bar(self) -> str:
        if self.done is not None and self.total:
            share = min((self.done + (self.share_of_pass or 0.0)) / self.total, 1.0)
            words = printable(self.stage) if self.total == 100 else self.words()
        elif self.share_of_pass is not None:
            share, words = self.share_of_pass, f"{self.words()}, this pass"
        else:
            return self.words()
        return f"{words} [{'#' * int(share * _BAR_WIDTH):-<{_BAR_WIDTH}}] {int(100 * share):3}%"


@contextmanager
def showing_progress() -> Iterator[None]:
    """Once work has run for a second: a bar in a terminal, else a line now and then."""
    started, finished = time.monotonic(), threading.Event()
    state, in_terminal = _State("Starting"), _in_terminal()

    def listen(stage: str, done: int | None, total: int | None) -> None:
        nonlocal state
        state = _State(stage, done, total)

    def meter(share: float) -> None:
        nonlocal state
        state = state._replace(share_of_pass=share)

    def show() -> None:
        pause, width = _QUIET_SECONDS, 0
        while not finished.wait(pause):
            line = state.with_bar() if in_terminal else state.words()
            line += f" ({time.monotonic() - started:.0f} s)"
            if in_terminal:
                line = line[2 - _terminal_width() :].ljust(width)
                width = len(line)
            print(line, end="\r" if in_terminal else "\n", file=sys.stderr, flush=True)
            pause = _TERMINAL_SECONDS if in_terminal else _LOG_SECONDS
        if width:
            print(" " * width, end="\r", file=sys.stderr, flush=True)

    painter = threading.Thread(target=show, daemon=True)
    painter.start()
    try:
        with progress.listening(listen, meter):
            yield
    finally:
        finished.set()
        painter.join()


def bar_if(is_long: bool) -> AbstractContextManager[None]:
    """For the library, which writes only to a terminal, and not over its caller's own bar."""
    is_shown = is_long and _in_terminal() and not progress.is_heard()
    return showing_progress() if is_shown else nullcontext()


def _in_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _terminal_width() -> int:
    with suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_WIDTH
    return _USUAL_WIDTH
