"""Ends a command at once on Ctrl-C or a request to stop, and leaves nothing half written."""

import os
import signal
from contextlib import suppress
from types import FrameType

from logitkit.output.atomic import discard_drafts

_STDERR = 2


def stop_on_signals() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    """An exception could be swallowed by a library's callback, and would wait for busy threads."""
    discard_drafts()
    with suppress(OSError):
        over_the_bar = b"\r\x1b[K" if os.isatty(_STDERR) else b""
        os.write(_STDERR, over_the_bar + b"Interrupted.\n")
    os._exit(128 + number)
