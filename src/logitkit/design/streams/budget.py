"""How much memory work on a file may take, and whether the file would fit whole."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from logitkit.data.threads import thread_count
from logitkit.design.streams.stream import MOST_PIECE_CELLS
from logitkit.errors import InputError, quoted

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+) ?([kmgt])(i?)b?\s*", re.I)
_LEAST_BYTES = 1_000_000
_OWN_BYTES = 400_000_000  # of Python with the libraries and the compiled code
# At the peak, while a piece is turned into a design and others wait for their turn.
_BYTES_PER_CELL, _BYTES_PER_CHARACTER = 96, 24
_MOST_PIECE_CHARACTERS, _LEAST_PIECE_CHARACTERS = 32 << 20, 16 << 10
# At the peak of a fit in memory.
_WHOLE_BYTES_PER_CELL, _WHOLE_BYTES_PER_CHARACTER = 24, 4
_COMPRESSION = 6
_SURELY_SMALL = 1 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Budget(NamedTuple):
    total: int
    threads: int  # fixed here, so that a file that is read again is cut as it was

    @classmethod
    def of(cls, memory: Any) -> Budget:
        """From a size such as "1GB" or "512 MiB", or a number of bytes."""
        size = int(memory) if isinstance(memory, Integral) else 0
        if isinstance(memory, str) and (found := _SIZE.fullmatch(memory)):
            unit = (1024 if found[3] else 1000) ** ("kmgt".index(found[2].lower()) + 1)
            size = round(float(found[1]) * unit)
        if size < _LEAST_BYTES:
            raise InputError(
                f"memory must be a size from 1MB up, such as 1GB or 512MiB, not {quoted(memory)}."
            )
        return cls(size, thread_count())

    @classmethod
    def available(cls) -> Budget:
        return cls(max(available_bytes() // 2, _LEAST_BYTES), thread_count())

    @property
    def working(self) -> int:
        """What is left for the rows."""
        return max(self.total - _OWN_BYTES, self.total // 4)

    @property
    def piece_cells(self) -> int:
        return min(self.working // (_BYTES_PER_CELL * self.threads), MOST_PIECE_CELLS) + 1

    @property
    def piece_characters(self) -> int:
        share = self.working // (_BYTES_PER_CHARACTER * self.threads)
        return max(min(share, _MOST_PIECE_CHARACTERS), _LEAST_PIECE_CHARACTERS)

    @property
    def reader_bytes(self) -> int:
        return self.working // 4


def fits_in_memory(paths: Sequence[str], is_parquet: bool) -> bool:
    """An estimate. A file that cannot be measured is left for its reader to refuse."""
    from pyarrow import ArrowException

    with suppress(OSError, ArrowException):
        sizes = [os.path.getsize(path) for path in paths]
        if sum(sizes) > _SURELY_SMALL:
            needed = sum(
                map(_parquet_need, paths)
                if is_parquet
                else map(_text_need, paths, sizes, strict=True)
            )
            return needed < 0.8 * available_bytes()
    return True


def is_compressed(path: str) -> bool:
    return path.endswith((".gz", ".bz2", ".zst", ".lz4"))


def available_bytes() -> int:
    """What the machine has free, or less where a container or `ulimit -v` sets a limit."""
    import psutil

    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    for limit in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            room.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(process, "rlimit") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(most - used.vms)
    return int(min(room))


def _text_need(path: str, size: int) -> int:
    return size * _WHOLE_BYTES_PER_CHARACTER * (_COMPRESSION if is_compressed(path) else 1)


def _parquet_need(path: str) -> int:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    return int(max(about.num_rows * about.num_columns * _WHOLE_BYTES_PER_CELL, 2 * stored))
