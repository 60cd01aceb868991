"""The samples that a failure may be about, and how often each shape occurs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dryfit.diagnosis.rule import ODD_SHARE
from dryfit.evidence.data import COMPUTED_IDS, Batch, Field, Row, Rows
from dryfit.evidence.graph import Place
from dryfit.findings import Sample


@dataclass
class Dataset:
    rows: list[Row] = field(default_factory=list)
    complete: bool = False
    read_at: Place | None = None

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(f.key for row in self.rows[:200] for f in row.fields))

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row.error]

    def fields(self, key: str) -> Iterator[tuple[Row, Field]]:
        return ((row, found) for row in self.rows if (found := row.field(key)) is not None)

    def histogram(self, key: str, view: Callable[[Field], Hashable] | None = None) -> Histogram:
        look = view or (lambda found: found.shape)
        return Histogram(key, look, Counter(look(found) for _, found in self.fields(key)))

    def odd_ones(self, histogram: Histogram) -> list[tuple[Row, Field]]:
        usual = histogram.usual
        return [(row, f) for row, f in self.fields(histogram.key) if histogram.view(f) != usual]

    def are_few(self, rows: Sequence[Row]) -> bool:
        return len(rows) <= (1 - ODD_SHARE) * len(self.rows)

    def if_few(self, rows: Iterable[Row]) -> list[Row]:
        """Empty as soon as they are too many."""
        found: list[Row] = []
        for row in rows:
            found.append(row)
            if not self.are_few(found):
                return []
        return found


class Histogram(NamedTuple):
    """How often one key of the samples has each shape, or each size of one axis."""

    key: str
    view: Callable[[Field], Hashable]
    counts: Counter[Hashable]

    @property
    def usual(self) -> Hashable:
        return self.counts.most_common(1)[0][0]

    @property
    def varies(self) -> bool:
        return len(self.counts) > 1

    @property
    def is_odd(self) -> bool:
        return self.varies and self.counts[self.usual] >= ODD_SHARE * self.counts.total()


def gather(records: Iterable[Rows]) -> dict[int, Dataset]:
    datasets: dict[int, Dataset] = {}
    for record in records:
        if record.restart or record.dataset not in datasets:
            datasets[record.dataset] = Dataset()
        dataset = datasets[record.dataset]
        dataset.rows += record.rows
        dataset.complete |= record.complete
        dataset.read_at = dataset.read_at or record.read_at
    return datasets


def relevant(datasets: Mapping[int, Dataset], batch: Batch | None) -> Dataset:
    """The failing feed's samples, with those of other splits that have the same keys."""
    filled = {number: dataset for number, dataset in datasets.items() if dataset.rows}
    filled.pop(COMPUTED_IDS, None)
    if batch is None or batch.feed is None or batch.feed.kind == "arrays":
        return Dataset()
    own = filled.get(batch.feed.dataset)
    if own is None and batch.feed.kind == "DataLoader":
        own = next(iter(filled.values()), None)
    if own is None or _has_changed(own, batch):
        return Dataset(list(batch.rows))
    # Random crops and the like make a sample differ from how it was first seen.
    latest = {row.position: row for row in batch.rows if row.position is not None}
    rows = [latest.pop(row.position, row) if row.position is not None else row for row in own.rows]
    rows += latest.values()
    named = {row.files for row in rows}
    complete = own.complete
    for other in filled.values():
        if other is not own and other.rows[0].files and _norm(other) == _norm(own):
            rows += [row for row in other.rows if row.files not in named]
            complete &= other.complete
    return Dataset(rows, complete, own.read_at)


def _has_changed(dataset: Dataset, batch: Batch) -> bool:
    """Whether a later epoch gives all samples new shapes, as progressive resizing does."""

    def shapes(rows: Iterable[Row]) -> set[Hashable]:
        return {tuple(found.shape for found in row.fields) for row in rows}

    now, positions = shapes(batch.rows), {row.position for row in batch.rows} - {None}
    if len(positions) < 2 or len(now) > 1:
        return False
    before = shapes(dataset.rows)
    return len(before) == 1 and before != now and positions <= {r.position for r in dataset.rows}


def _norm(dataset: Dataset) -> dict[str, Hashable]:
    """Each key's usual shape, or None where shapes are ragged."""
    histograms = map(dataset.histogram, dataset.keys)
    return {h.key: h.usual if h.is_odd or not h.varies else None for h in histograms}


def sample(row: Row, detail: str, key: str | None = None) -> Sample:
    """Inputs are read before targets, so for a later key the last file is the one to blame."""
    later = key is not None and row.fields and key != row.fields[0].key
    files = row.files[::-1] if later or row.error else row.files
    return Sample(files, row.position, row.record, detail)


def in_order(samples: Iterable[Sample]) -> Sequence[Sample]:
    return sorted(samples, key=lambda s: (s.files[:1], -1 if s.index is None else s.index))
