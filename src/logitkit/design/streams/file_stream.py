"""Files that are read in pieces: by this process, or by the workers of a cluster."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

from logitkit import progress
from logitkit.arguments import as_path
from logitkit.data.cluster import Cluster, ClusterParts
from logitkit.data.parts import Parts
from logitkit.data.spool import Spool, SpoolFile
from logitkit.data.threads import map_in_order
from logitkit.design.files.grid import Note, merged_notes
from logitkit.design.files.options import FileOptions
from logitkit.design.files.reading import no_rows
from logitkit.design.streams.budget import Budget
from logitkit.design.streams.files import Cut, FilePiece, Files
from logitkit.design.streams.stream import Reader, Stream, counting_rows
from logitkit.design.tables import Table
from logitkit.errors import listed, numbering


class FileStream(Stream):
    """What `logitkit.read` gives for files that stay on disk."""

    head: Table

    def __init__(
        self, source: str | os.PathLike[str], options: FileOptions, budget: Budget,
        cluster: Cluster | None = None,
    ) -> None:  # fmt: skip
        whole = as_path(source).absolute()
        self._opener = partial(FileStream, whole, options, budget, cluster)
        self._budget, self._cluster, self.piece_cells = budget, cluster, budget.piece_cells
        if cluster is None:
            self._files = Files(source, options)
        else:  # only the workers need to see the files
            (self._files,) = cluster.results(cluster.start(partial(Files, whole), [options]))
        self.head, self._told = self._files.head(), set[str]()

    def __repr__(self) -> str:
        return f"<Stream of {listed(self._files.paths, 2)}: {listed(self.head.names, 12)}>"

    @property
    def is_remote(self) -> bool:
        return self._cluster is not None

    def opener(self) -> Callable[[], Stream]:
        return self._opener

    def read[Made: Sized](
        self, reader: Reader[Made], names: Sequence[str], beside: Mapping[str, Any], width: int
    ) -> tuple[Parts[Made], list[int]]:
        if self._cluster is not None:
            return self._read_on(self._cluster, reader, self._cut(names, width))
        spool = SpoolFile()

        def stored(table: Table) -> tuple[Any, int]:
            return spool.store(reader(table, {})), table.n_rows

        handles, lengths = zip(*self.each_table(stored, names, width), strict=True)
        return Spool(spool, handles, self._budget.working), list(lengths)

    def each_table[Result](
        self, function: Callable[[Table], Result], names: Sequence[str] | None, width: int
    ) -> Iterator[Result]:
        """`function` of each piece, in this process and in order. No `names` means all."""
        files, text, cut = self._files, self.head.text, self._cut(names, width)

        def run(job: tuple[int, FilePiece]) -> tuple[Result, int, tuple[Note, ...], float]:
            number, piece = job
            with numbering(None):
                table = files.table(piece, text)
                assert table.grid is not None
                return function(table), table.n_rows, table.grid.notes, number + piece.share

        jobs = ((i, one) for i, path in enumerate(files.paths) for one in files.pieces(path, cut))
        notes: list[Note] = []
        n_rows = 0
        for result, n_own, own, done in counting_rows(map_in_order(run, jobs), lambda r: r[1]):
            notes, n_rows = merged_notes([*notes, *own]), n_rows + n_own
            progress.report(f"Read {n_rows:,} rows", int(100 * done / len(files.paths)), 100)
            yield result
        self._finish(n_rows, notes)

    def _read_on[Made: Sized](
        self, cluster: Cluster, reader: Reader[Made], cut: Cut
    ) -> tuple[Parts[Made], list[int]]:
        files = self._files

        def read(piece: FilePiece) -> tuple[Made, tuple[Note, ...]]:
            table = files.table(piece, files.head().text)
            assert table.grid is not None
            return reader(table, {}), table.grid.notes

        progress.report("The workers are reading")
        places = cluster.results(cluster.start(partial(files.places, cut=cut), files.paths))
        jobs = [partial(read, piece) for own in places for piece in own]
        both = cluster.start(lambda job: job(), jobs) if jobs else []
        sizes = cluster.start(lambda pair: (len(pair[0]), pair[1]), both) if jobs else []
        found = list(counting_rows(cluster.results(sizes), lambda own: own[0]))
        lengths = [n_rows for n_rows, _ in found]
        self._finish(sum(lengths), merged_notes(note for _, own in found for note in own))
        parts = ClusterParts[tuple[Made, Any]](cluster, both, self._budget.working)
        return parts.viewed(lambda pair: pair[0]), lengths

    def _cut(self, names: Sequence[str] | None, width: int) -> Cut:
        columns = None if names is None else list(dict.fromkeys(map(self.head.header, names)))
        budget, rows = self._budget, self.piece_cells // width + 1
        return Cut(budget.piece_characters, rows, budget.reader_bytes, columns)

    def _finish(self, n_rows: int, notes: list[Note]) -> None:
        if not n_rows:
            raise no_rows(self._files.paths[0])
        for note in map(str, notes):
            if note not in self._told:
                self._told.add(note)
                self.tell(note)
