"""Parts in a temporary file, each mapped into memory only while a function runs on it.

The file has no name, so nothing is left of it however the process ends.
"""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.parts import LocalParts
from logitkit.data.threads import map_in_order
from logitkit.errors import FileError, first_line

_ALIGNMENT = 64
# Nothing is written to a mapping, but Numba would compile again for read-only arrays.
_MAPPING: dict[str, Any] = {"access": mmap.ACCESS_COPY}
if os.name == "posix":
    _MAPPING["trackfd"] = False  # or each would count among the process's open files


class _Extent(NamedTuple):
    start: int
    size: int


class Stored(NamedTuple):
    """A pickle and then its arrays, each as a segment of the file and a place in that."""

    places: list[tuple[_Extent, _Extent]]


class Spool[Part](LocalParts[Part]):
    def __init__(self, file: SpoolFile, parts: Sequence[Stored], spare_bytes: int) -> None:
        super().__init__(parts, spare_bytes)
        self._file = file

    def mapped[New](
        self, function: Callable[[Part, Any], New], jobs: Sequence[tuple[int, Any]]
    ) -> Spool[New]:
        def run(job: tuple[int, Any]) -> Stored:
            part, mappings = self._file.load(self._handles[job[0]])
            return self._file.store(function(part, job[1]), mappings)

        stored = []
        for new in map_in_order(run, jobs):
            stored.append(new)
            progress.report("Preparing the columns", len(stored), len(jobs))
        return Spool(self._file, stored, self.spare_bytes)

    def _load(self, part: Stored) -> Any:
        return self._file.load(part)[0]


class SpoolFile:
    def __init__(self) -> None:
        self._lock, self._size = threading.Lock(), 0
        try:
            self._file = tempfile.TemporaryFile(prefix="logitkit-", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _cannot_write(error) from error
        weakref.finalize(self, self._file.close)

    def store(self, part: object, mappings: dict[_Extent, memoryview] | None = None) -> Stored:
        """Arrays that lie in the `mappings` of another part are not written again."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(part, 5, buffer_callback=buffers.append)
        origins = {segment: _address(data) for segment, data in (mappings or {}).items()}
        places: list[tuple[_Extent | None, _Extent]] = []
        new, size = [], 0
        for data in (memoryview(skeleton), *(buffer.raw() for buffer in buffers)):
            at = _address(data)
            if home := next((s for s, start in origins.items() if 0 <= at - start < s.size), None):
                places.append((home, _Extent(at - origins[home], len(data))))
            else:
                size += -size % _ALIGNMENT
                places.append((None, _Extent(size, len(data))))
                new.append((size, data))
                size += len(data)
        segment = self._append(new, size)
        return Stored([(home or segment, place) for home, place in places])

    def load(self, stored: Stored) -> tuple[Any, dict[_Extent, memoryview]]:
        """A mapping takes memory only where it is read, and ends with the last of its arrays."""
        mappings = {
            segment: memoryview(
                mmap.mmap(self._file.fileno(), segment.size, offset=segment.start, **_MAPPING)
            )
            for segment in {segment for segment, _ in stored.places}
        }
        skeleton, *arrays = (
            mappings[segment][start : start + size] for segment, (start, size) in stored.places
        )
        return pickle.loads(skeleton, buffers=arrays), mappings

    def _append(self, contents: list[tuple[int, memoryview]], size: int) -> _Extent:
        with self._lock:
            segment = _Extent(self._size + -self._size % mmap.ALLOCATIONGRANULARITY, size + 1)
            try:
                for start, data in (*contents, (size, memoryview(b"\0"))):
                    self._file.seek(segment.start + start)
                    while len(data):
                        data = data[self._file.write(data) :]
            except OSError as error:
                raise _cannot_write(error) from error
            self._size = sum(segment)
        return segment


def _address(data: memoryview) -> int:
    return int(np.frombuffer(data, np.uint8).__array_interface__["data"][0])


def _cannot_write(error: OSError) -> FileError:
    return FileError(
        f"The rows cannot be kept in a temporary file in {tempfile.tempdir or 'any folder'}: "
        f"{first_line(error)}. Make room there, or set TMPDIR to a folder on another disk."
    )
