"""Shows the progress of long work on standard error."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from logitkit import progress
from logitkit.output.text import printable

_QUIET_SECONDS = 1.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5.0


@contextmanager
def showing_progress() -> Iterator[None]:
    """Once work has run for a second: one changing line in a terminal, else a line now and then."""
    started, finished = time.monotonic(), threading.Event()
    latest: list[tuple[str, int | None, int | None]] = [("Starting", None, None)]
    in_terminal = sys.stderr.isatty()

    def listen(stage: str, done: int | None, total: int | None) -> None:
        latest[0] = (stage, done, total)

    def show() -> None:
        pause, width = _QUIET_SECONDS, 0
        while not finished.wait(pause):
            line = f"{_described(*latest[0])} ({time.monotonic() - started:.0f} s)"
            if in_terminal:
                line = line[-78:].ljust(width)
                width = len(line)
            print(line, end="\r" if in_terminal else "\n", file=sys.stderr, flush=True)
            pause = _TERMINAL_SECONDS if in_terminal else _LOG_SECONDS
        if width:
            print(" " * width, end="\r", file=sys.stderr, flush=True)

    painter = threading.Thread(target=show, daemon=True)
    painter.start()
    try:
        with progress.listening(listen):
            yield
    finally:
        finished.set()
        painter.join()


def _described(stage: str, done: int | None, total: int | None) -> str:
    if done is None:
        return printable(stage)
    return f"{stage}: {done:,} of {total:,}" if total else f"{stage}: step {done + 1:,}"
