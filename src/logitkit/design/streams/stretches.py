"""Cuts a text file into stretches of whole rows."""

import codecs
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from logitkit.design.files.delimited import Head, Stretch
from logitkit.design.streams.budget import is_compressed

_LONGEST_QUOTED_CELL = 1 << 20


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


def stretches(path: str, head: Head, encoding: str, size: int) -> Iterator[tuple[Stretch, float]]:
    """Each has about `size` bytes. The first has the header, and the last is not short.

    With each comes the share of the file, as it is stored, that has been read.
    """
    source = stored = pa.OSFile(path)
    total = stored.size()
    if is_compressed(path):
        source = pa.CompressedInputStream(stored, pa.Codec.detect(path).name)
    if not is_utf8(encoding):
        source = pa.transcoding_input_stream(source, encoding, "utf-8")
    with source:
        n_lines, data = 0, source.read(size)
        while len(ahead := source.read(size)) == size:
            line_end = b"\n" if b"\n" in data or b"\n" in ahead else b"\r"
            end = _end_of_rows(data, line_end)
            n_own = _count(data, line_end, end)
            if n_lines + n_own > head.header.last_line and end:
                yield Stretch(data[:end], n_lines, False), stored.tell() / total
                n_lines, data = n_lines + n_own, data[end:]
            data += ahead
        yield Stretch(data + ahead, n_lines, True), 1.0


def _end_of_rows(data: bytes, line_end: bytes) -> int:
    """After the last line that ends outside quotes; or after the last, if a quote is stray."""
    end = last = data.rfind(line_end) + 1
    n_quotes = _count(data, b'"', end) if b'"' in data else 0
    while n_quotes % 2 and last - end < _LONGEST_QUOTED_CELL:
        earlier = data.rfind(line_end, 0, end - 1) + 1
        n_quotes, end = n_quotes - data.count(b'"', earlier, end), earlier
    return last if n_quotes % 2 else end


def _count(data: bytes, character: bytes, end: int) -> int:
    """Unlike `bytes.count`, this lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(character)))
