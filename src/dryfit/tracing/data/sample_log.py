"""Write each sample to the journal once, and count the shapes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from dryfit.evidence.columns import RowBlock, joined
from dryfit.evidence.data import Field, Row, Rows, Tally
from dryfit.evidence.graph import Place, Shape, Stack
from dryfit.evidence.journal import Notepad, Writer

_CHUNK = 512
_MOST_SHAPES = 200
_MOST_KEYS = 64
_MOST_STREAMED_ROWS = 2_000_000


@dataclass
class _Page:
    """One data set. At most one of `rows` and `blocks` is waiting, which keeps their order."""

    entered: set[Hashable] = field(default_factory=set)
    rows: list[Row] = field(default_factory=list)
    blocks: list[RowBlock] = field(default_factory=list)
    read_at: Place | None = None


class Ledger:
    def __init__(self, journal: Writer | Notepad) -> None:
        self._journal = journal
        self._pages: defaultdict[int, _Page] = defaultdict(_Page)
        self._shapes: defaultdict[str, Counter[tuple[Shape, str]]] = defaultdict(Counter)
        self._counts: Counter[str] = Counter()

    def has(self, dataset: int, position: int) -> bool:
        return position in self._pages[dataset].entered

    def enter(self, dataset: int, rows: Sequence[Row], read_at: Stack = ()) -> int:
        """Returns how many of them were new."""
        page = self._pages[dataset]
        page.read_at = page.read_at or next(iter(read_at), None)
        before = len(page.entered)
        if isinstance(rows, RowBlock) and _are_new(rows.positions, page.entered):
            if page.rows or (page.blocks and page.blocks[0].layout != rows.layout):
                self._flush(dataset)
            page.entered.update(rows.positions)
            page.blocks.append(rows)
        else:
            if page.blocks:
                self._flush(dataset)
            self._enter_each(page, rows)
        if len(page.rows) + len(page.blocks) * len(rows) >= _CHUNK:
            self._flush(dataset)
        return len(page.entered) - before

    def _enter_each(self, page: _Page, rows: Sequence[Row]) -> None:
        entered = page.entered
        for row in rows:
            identity = row.position if row.position is not None else row.files or len(entered)
            if identity not in entered and len(entered) < _MOST_STREAMED_ROWS:
                entered.add(identity)
                page.rows.append(row)
                self.tally(row.fields, 1)

    def restart(self, dataset: int) -> int:
        """Forget a data set's samples. Returns how many there were."""
        self._flush(dataset)
        self._journal.write(Rows(dataset, (), restart=True))
        return len(self._pages.pop(dataset).entered)

    def forget_shapes(self) -> None:
        self._shapes.clear()
        self._counts.clear()

    def flush(self) -> None:
        for dataset in list(self._pages):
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
        page = self._pages[dataset]
        rows: Sequence[Row] = joined(page.blocks) if page.blocks else page.rows
        page.rows, page.blocks = [], []
        for column in rows.columns if isinstance(rows, RowBlock) else ():
            for shape, count in Counter(column.shapes).items():
                self._count(column.key, shape, column.dtype, count)
        if rows:
            self._journal.write(Rows(dataset, rows, page.read_at))


def _are_new(positions: list[int], entered: set[Hashable]) -> bool:
    has_room = len(entered) < _MOST_STREAMED_ROWS
    return has_room and entered.isdisjoint(positions) and len(set(positions)) == len(positions)
