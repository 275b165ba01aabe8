"""Replaces a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from logitkit.arguments import as_path
from logitkit.errors import FileError, first_line

_drafts: set[Path] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, with the same suffix. It becomes `path` if the block succeeds."""
    try:
        given = as_path(path)
        if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
            yield given
            return
        target = given.resolve()  # through a link, so that the link survives
        draft = target.with_name(f".logitkit-{secrets.token_hex(6)}{given.suffix}")
        try:
            _drafts.add(draft)
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            _drafts.discard(draft)
    except BrokenPipeError:
        raise
    except (OSError, UnicodeError) as error:
        raise FileError(f"Cannot write {os.fspath(path)}: {first_line(error)}.") from error


def discard_drafts() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
