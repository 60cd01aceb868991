"""The feeds of real training, of which only the latest batches and samples are kept."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from dryfit.evidence.data import Batch, Field, Row
from dryfit.evidence.graph import Shape, Stack
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.tracing.data.feeds import Delivery, Feeds, FeedState
from dryfit.tracing.data.sample_log import SampleLog
from dryfit.tracing.graph import arrays

_RECENT_BATCHES = 64
_MOST_OUT_OF_STEP = 4
_HELD_BATCHES = 2  # trainers fetch one ahead


class RecentFeeds(Feeds):
    reads_tensors = False  # each read would wait for the device

    def __init__(self, journal: Writer | MemoryJournal) -> None:
        super().__init__(journal)
        self._journal = journal
        self._waiting: deque[Delivery] = deque(maxlen=_RECENT_BATCHES)
        self._recent: defaultdict[FeedState, deque[tuple[Sequence[Row], Stack]]]
        self._recent = defaultdict(lambda: deque(maxlen=_RECENT_BATCHES))
        # The arrays that may hold ids, to be read if their batch fails.
        self._held: deque[tuple[Sequence[Row], dict[str, Any]]] = deque(maxlen=_HELD_BATCHES)

    def deliver(
        self, feed: FeedState, value: Any, rows: Sequence[Row] = (), files: Sequence[str] = ()
    ) -> Delivery:
        delivery = super().deliver(feed, value, rows, files)
        self._waiting.append(delivery)
        if rows:
            keys = {f.key for f in delivery.batch.fields if _may_hold_ids(f, len(rows))}
            held = {k: a for k, a in arrays.leaves(value) if k in keys and arrays.is_array(a)}
            self._held.append((rows, held))
        return delivery

    def wants_samples(self, feed: FeedState) -> bool:
        return True

    def _keep(self, feed: FeedState, rows: Sequence[Row], read_at: Stack) -> int:
        if feed.searched:
            return super()._keep(feed, rows, read_at)
        self._recent[feed].append((rows, read_at))
        return len(rows) * feed.unseen

    def unclaimed(self, shapes: Collection[Shape] = ()) -> Delivery | None:
        latest = super().unclaimed()
        if latest is None:
            return None
        feed = latest.feed
        same_pass = [d for d in self._waiting if d.feed is feed and d.epoch == latest.epoch]
        waiting = [delivery for delivery in same_pass if not delivery.claimed]
        if feed is None or (feed.in_order and waiting):
            return next(iter(waiting), latest)
        feed.out_of_step |= len(waiting) > 1
        if not feed.out_of_step:
            return latest
        near = same_pass[-_MOST_OUT_OF_STEP:]
        alike = [d for d in near if any(field.shape in shapes for field in d.batch.fields)]
        latest.claimed = True
        if len(alike) == 1:
            return alike[0]
        return replace(latest, batch=replace(latest.batch, rows=()))

    def completed(self, batch: Batch) -> Batch:
        """The batch that failed, with the values that were left unread while training ran."""
        rows = _with_positions(batch.rows)
        for key, array in next((a for own, a in self._held if own is batch.rows), {}).items():
            if (values := arrays.values_of(array)) is not None:
                rows = [_with_ids(row, key, values[n]) for n, row in enumerate(rows)]
        return replace(batch, rows=tuple(rows))

    def enter_recent(self) -> None:
        # Another thread may still be loading.
        for feed, recent in list(self._recent.items()):
            for rows, read_at in list(recent):
                self.sample_log.enter(feed.info.dataset, _with_positions(rows), read_at)

    def forget(self) -> None:
        self.latest, self.sample_log = None, SampleLog(self._journal)
        for kept in (self._waiting, self._recent, self._held):
            kept.clear()
        for feed in self.states.values():
            feed.itemised &= not feed.searched
            feed.searched = feed.failed = False


def _may_hold_ids(field: Field, size: int) -> bool:
    return field.shape[:1] == (size,) and (field.dtype.startswith("int") or len(field.shape) == 1)


def _with_positions(rows: Sequence[Row]) -> list[Row]:
    """A sampler may have given its positions as tensors."""
    return [
        row if row.position is None else row._replace(position=operator.index(row.position))
        for row in rows
    ]


def _with_ids(row: Row, key: str, values: Any) -> Row:
    own = row.field(key) or Field(key, arrays.shape_of(values), arrays.dtype_of(values))
    fields = {field.key: field for field in row.fields}
    fields[key] = own._replace(ids=own.ids or arrays.ids_of(values))
    return row._replace(fields=tuple(fields.values()))
