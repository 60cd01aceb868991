"""Write each sample to the journal once, and count the shapes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from dryfit.evidence.columns import RowBlock, joined
from dryfit.evidence.data import Field, Row, Rows, Tally
from dryfit.evidence.graph import Place, Shape, Stack
from dryfit.evidence.journal import MemoryJournal, Writer

_CHUNK = 512
_MOST_SHAPES = 200
_MOST_KEYS = 64
_MOST_STREAMED_ROWS = 2_000_000


@dataclass
class _Dataset:
    """One data set. At most one of `rows` and `blocks` is waiting, which keeps their order."""

    entered: set[Hashable] = field(default_factory=set)
    rows: list[Row] = field(default_factory=list)
    blocks: list[RowBlock] = field(default_factory=list)
    read_at: Place | None = None
    failed: list[Row] = field(default_factory=list)


class SampleLog:
    def __init__(self, journal: Writer | MemoryJournal) -> None:
        self._journal = journal
        self._datasets: defaultdict[int, _Dataset] = defaultdict(_Dataset)
        self._shapes: defaultdict[str, Counter[tuple[Shape, str]]] = defaultdict(Counter)
        self._counts: Counter[str] = Counter()

    def has(self, dataset: int, position: int) -> bool:
        return position in self._datasets[dataset].entered

    def failed(self, dataset: int) -> list[Row]:
        return self._datasets[dataset].failed

    def enter(self, dataset: int, rows: Sequence[Row], read_at: Stack = ()) -> int:
        """Returns how many of them were new."""
        entry = self._datasets[dataset]
        entry.read_at = entry.read_at or next(iter(read_at), None)
        before = len(entry.entered)
        if isinstance(rows, RowBlock) and _are_new(rows.positions, entry.entered):
            if entry.rows or (entry.blocks and entry.blocks[0].layout != rows.layout):
                self._flush(dataset)
            entry.entered.update(rows.positions)
            entry.blocks.append(rows)
        else:
            if entry.blocks:
                self._flush(dataset)
            self._enter_each(entry, rows)
        if len(entry.rows) + len(entry.blocks) * len(rows) >= _CHUNK:
            self._flush(dataset)
        return len(entry.entered) - before

    def _enter_each(self, entry: _Dataset, rows: Sequence[Row]) -> None:
        entered = entry.entered
        for row in rows:
            unnamed = row.files or (len(entered),)
            identity = unnamed if row.position is None else row.position
            if identity not in entered and len(entered) < _MOST_STREAMED_ROWS:
                entered.add(identity)
                entry.rows.append(row)
                if row.error:
                    entry.failed.append(row)
                self.tally(row.fields, 1)

    def restart(self, dataset: int) -> int:
        """Forget a data set's samples. Returns how many there were."""
        self._flush(dataset)
        self._journal.write(Rows(dataset, (), restart=True))
        return len(self._datasets.pop(dataset).entered)

    def forget_shapes(self) -> None:
        self._shapes.clear()
        self._counts.clear()

    def flush(self) -> None:
        for dataset in list(self._datasets):
            self._flush(dataset)

    def mark_complete(self, dataset: int) -> None:
        self._flush(dataset)
        self._journal.write(Rows(dataset, (), complete=True))

    def tally(self, fields: Sequence[Field], count: int) -> None:
        for key, shape, dtype, _ in fields:
            self._count(key, shape, dtype, count)

    def tallies(self) -> tuple[Tally, ...]:
        return tuple(
            Tally(name, self._counts[name], tuple((*kind, n) for kind, n in shapes.most_common(20)))
            for name, shapes in list(self._shapes.items())
        )

    def _count(self, key: str, shape: Shape, dtype: str, count: int) -> None:
        if key in self._shapes or len(self._shapes) < _MOST_KEYS:
            shapes = self._shapes[key]
            self._counts[key] += count
            if len(shapes) < _MOST_SHAPES or (shape, dtype) in shapes:
                shapes[shape, dtype] += count

    def _flush(self, dataset: int) -> None:
        entry = self._datasets[dataset]
        rows: Sequence[Row] = joined(entry.blocks) if entry.blocks else entry.rows
        entry.rows, entry.blocks = [], []
        for column in rows.columns if isinstance(rows, RowBlock) else ():
            for shape, count in Counter(column.shapes).items():
                self._count(column.key, shape, column.dtype, count)
        if rows:
            self._journal.write(Rows(dataset, rows, entry.read_at))


def _are_new(positions: list[int], entered: set[Hashable]) -> bool:
    has_room = len(entered) < _MOST_STREAMED_ROWS
    return has_room and entered.isdisjoint(positions) and len(set(positions)) == len(positions)
