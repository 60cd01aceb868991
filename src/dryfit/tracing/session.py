"""One rehearsal, or watched run, in one interpreter. Adapters share this and nothing else."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dryfit.errors import show_if_debugging
from dryfit.evidence.data import Field, Row
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.plan import Clock, Plan
from dryfit.evidence.run import Gap, Sources
from dryfit.patching.patches import Patches
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.data.feeds import Delivery, Feeds, FeedState, loose_delivery
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.failure.failures import Failures
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.heartbeat import Heartbeat
from dryfit.tracing.policy.stopping_rule import StoppingRule
from dryfit.tracing.steps import Step, Steps
from dryfit.tracing.user_sources import read_sources


class Session:
    def __init__(
        self, journal: Writer | MemoryJournal, plan: Plan, now: Clock = time.monotonic
    ) -> None:
        self.now = now
        self.journal = journal
        self.plan = plan
        self.patches = Patches()
        self.files = OpenedFiles(counts=not plan.real)
        self.feeds = Feeds(journal, real=plan.real)
        self.stopping = StoppingRule(plan.budget, now)
        self.steps = Steps(self)
        self.recorder = Recorder(self.steps.on_limit)
        self.failures = Failures(self)
        self.shortened_passes = 0
        self.rank = _rank_from_launcher()
        self.ending = False
        # Each registers feeds that the script has built and not yet begun to read.
        self.idle_feed_finders: list[Callable[[], None]] = []
        # Real training runs untraced. Each of these turns an adapter's tracing on for a rerun.
        self.before_rerun: list[Callable[[BaseException], None]] = []
        self.records = not plan.real  # operations are being traced
        # Above zero while a framework runs its own step, which another adapter must leave alone.
        self.managed = 0
        self.inside_whole_layer = False
        self.probing = False  # a step is being run again only to be traced, and must not learn
        self.adapters: dict[str, Any] = {}  # for frameworks that are built on each other
        self._process = os.getpid()
        self._gaps: set[Gap] = set()
        self._sent_sources: set[str] = set()
        self._distinct_files = 0
        self.heartbeat = Heartbeat(self)

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    def join_as(self, rank: int) -> None:
        """A forked rank trains, unlike other forks, so it needs a journal of its own."""
        self.rank = rank
        if self.is_forked and isinstance(self.journal, Writer):
            self.journal.take_over()
            self._process, self.heartbeat = os.getpid(), Heartbeat(self)
            self._sent_sources.clear()

    @property
    def may_shorten(self) -> bool:
        """Whether a pass over data already seen may be cut short, from this batch on."""
        return self.rank is None and self._is_hurried

    def may_shorten_pass(self, feed: FeedState) -> bool:
        """The same at the start of a pass, where ranks can agree, as their collectives demand."""
        if self.rank is None:
            return self._is_hurried
        return self.journal.agree(f"{feed.info.built_at} {feed.epoch}", self._is_hurried)

    @property
    def _is_hurried(self) -> bool:
        owed = any(self.steps.count <= last for _, last in self.plan.compute)
        return self.stopping.hurried and self.plan.shorten and not owed and not self.ending

    def shortened(self) -> None:
        self.shortened_passes += 1
        self.steps.faithful = False

    def gap(self, gap: Gap) -> None:
        if gap not in self._gaps:
            self._gaps.add(gap)
            self.journal.write(gap)

    @contextmanager
    def bookkeeping(self, task: str) -> Iterator[None]:
        """dryfit's own work, which is not traced and whose bugs must not reach the script."""
        thread = self.recorder.thread
        before, thread.paused = thread.paused, True
        try:
            yield
        except Exception as error:
            show_if_debugging()
            self.gap(
                Gap(f"dryfit failed at {task} ({type(error).__name__}) and went on without it")
            )
        finally:
            thread.paused = before

    @contextmanager
    def recording(self) -> Iterator[None]:
        before, self.records = self.records, True
        try:
            yield
        finally:
            self.records = before

    def describer(self) -> Describer:
        return Describer(reads_values=not self.plan.real)

    @contextmanager
    def whole_layer(self) -> Iterator[None]:
        """Inside a built-in layer that is recorded, and blamed, as one operation."""
        before, self.inside_whole_layer = self.inside_whole_layer, True
        try:
            with self.recorder.paused():
                yield
        finally:
            self.inside_whole_layer = before

    def write_with_sources(self, record: object) -> None:
        with self.files.collecting():
            texts = read_sources(list(self.files.settings), self._sent_sources)
        if texts:
            self.journal.write(Sources(texts))
        self.journal.write(record)

    def deliver(
        self, feed: FeedState, value: Any, rows: Sequence[Row] = (), files: Sequence[str] = ()
    ) -> Delivery:
        """Note a batch on its way to the script."""
        unread = feed.unseen and feed.delivered < (feed.batches or 0)
        delivery = self.feeds.deliver(feed, value, rows, files)
        if self.plan.real:
            return delivery
        if unread or (feed.unseen and any(row.files for row in rows) and self._has_new_files()):
            self.stopping.saw_unread_data()
            if not feed.unseen:
                self.stopping.finished_reading()
        self.heartbeat.start()
        return delivery

    def batch_for(self, value: Any, fields: Sequence[Field]) -> Delivery:
        """The batch behind a step function's arguments, whether or not a feed was seen."""
        shapes = [field.shape for field in fields]
        delivery = self.recorder.unclaimed(arrays.arrays_in(value)) or self.feeds.unclaimed(shapes)
        if delivery is None:
            return loose_delivery(fields, self.files.take_recent())
        delivery.batch = dataclasses.replace(delivery.batch, fields=tuple(fields))
        return delivery

    def end_pass(self, feed: FeedState) -> None:
        if feed.unseen:
            self.stopping.finished_reading()
        feed.unseen = False
        step = self.steps.current
        if step is not None and step.delivery.feed is feed:
            step.over = step.delivery is self.feeds.latest

    def on_step(self, step: Step) -> None:
        self.stopping.saw_step()
        if any(step.moment.number == last for _, last in self.plan.compute):
            self.stopping.saw_novelty()
        # Files that a feed in sight has read are accounted for by that feed.
        feed = step.delivery.feed
        has_no_end = feed is None or feed.info.length is None
        if self._has_new_files() and has_no_end and step.moment.number:
            self.stopping.saw_unread_data()
        self.heartbeat.start()

    def resume(self) -> None:
        """A notebook goes on after a crash. What was said of that one is not kept."""
        self.steps.finish()
        self.feeds.forget()
        self._sent_sources.clear()
        self._gaps.clear()
        self.ending = False

    def _has_new_files(self) -> bool:
        before, self._distinct_files = self._distinct_files, self.files.distinct
        return self._distinct_files > before


def _rank_from_launcher() -> int | None:
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "1")
    return int(rank) if rank.isdigit() and size != "1" else None
