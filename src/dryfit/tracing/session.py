"""The gathering of evidence in one interpreter. Adapters share this and nothing else."""

from __future__ import annotations

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, ClassVar

from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Tensor
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.plan import Clock, Plan
from dryfit.evidence.run import Gap, Progress
from dryfit.patching.patches import Patches
from dryfit.tracing.data.feeds import Delivery, Feeds, FeedState, loose_delivery
from dryfit.tracing.data.non_finite import NonFiniteWatch
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.data.stray_ids import StrayIdSearch
from dryfit.tracing.failure.failures import Failures
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.output import Output
from dryfit.tracing.policy.batch_tests import BatchTests
from dryfit.tracing.policy.step_policy import StepPolicy
from dryfit.tracing.policy.stopping_rule import StoppingRule
from dryfit.tracing.steps import Step, Steps


class Session(ABC):
    """What both modes do. The subclasses are `Rehearsing` and `Watching`."""

    replays: ClassVar[bool]  # a step may be skipped, or fed in another way than the script asked
    reruns: ClassVar[bool]  # dryfit may call the script's code when the script does not

    def __init__(
        self,
        journal: Writer | MemoryJournal,
        plan: Plan,
        files: OpenedFiles,
        feeds: Feeds,
        recorder: Recorder,
        now: Clock = time.monotonic,
    ) -> None:
        self.plan, self.now = plan, now
        self.files, self.feeds, self.recorder = files, feeds, recorder
        self.patches = Patches()
        self.output = Output(journal, files, recorder)
        self.bookkeeping, self.gap = self.output.bookkeeping, self.output.gap
        self.stopping = StoppingRule(plan.budget, now)
        self.steps = Steps(self.output, recorder, plan, now, self._step_begun, self._step_ended)
        self.failures = Failures(self.output, recorder, self.steps, files, plan.budget)
        self.stray_ids = StrayIdSearch()
        self.non_finite = NonFiniteWatch(self.output)
        self.ending = False
        self.probing = False  # a step is being run again only to be traced, and must not learn
        # Each registers feeds that the script has built and not yet begun to read.
        self.idle_feed_finders: list[Callable[[], None]] = []
        # Each notes on an error that no tracer saw what its frames, innermost first, still show.
        self.crash_readers: list[Callable[[BaseException, list[FrameType]], None]] = []
        # Each may name something that went unchecked, once the script has ended without an error.
        self.closing_gaps: list[Callable[[], Gap | None]] = []
        self.share_calls: Callable[[], None] = lambda: None  # see `FunctionCalls.share`
        self.adapters: dict[str, Any] = {}  # for frameworks that are built on each other

    def end(self, error: BaseException | None) -> bool:
        """Write down how the script ended. False means that replay may be to blame."""
        self.ending = True
        is_clean_exit = isinstance(error, SystemExit) and error.code in (0, None)
        return self._end(None if is_clean_exit else error)

    @abstractmethod
    def _end(self, error: BaseException | None) -> bool: ...

    @abstractmethod
    def probe(self, rerun: Callable[[], object], error: BaseException | None = None) -> None:
        """Run a step again to trace it, if this mode may. Its failure becomes `error`'s twin."""

    @abstractmethod
    def shortens_pass(self, feed: FeedState, *, at_start: bool = False) -> bool:
        """Whether a pass over data already seen may be cut short, from this batch on."""

    def new_policy(self) -> StepPolicy:
        budget = self.plan.budget
        tests = BatchTests(self.recorder, self.stray_ids, budget)
        return StepPolicy(self.steps, self.recorder, self.stopping, budget, self.output, tests)

    def deliver(
        self, feed: FeedState, value: Any, rows: Sequence[Row] = (), files: Sequence[str] = ()
    ) -> Delivery:
        """Note a batch on its way to the script."""
        return self.feeds.deliver(feed, value, rows, files)

    def look_at(self, delivery: Delivery, value: Any, key: str = "batch") -> None:
        """For NaN and infinity. In real training each look would wait for the device."""
        if self.replays and not self.ending:
            with self.bookkeeping("looking for NaN"):
                self.non_finite.look(delivery, value, key)

    def batch_for(self, value: Any, fields: Sequence[Field]) -> Delivery:
        """The batch behind a step function's arguments, whether or not a feed was seen."""
        shapes = [field.shape for field in fields]
        delivery = self.recorder.unclaimed(arrays.arrays_in(value)) or self.feeds.unclaimed(shapes)
        if delivery is None:
            delivery = loose_delivery(fields, self.files.take_recent())
            self.look_at(delivery, value)
        delivery.batch = dataclasses.replace(delivery.batch, fields=tuple(fields))
        return delivery

    def end_pass(self, feed: FeedState) -> None:
        if feed.unseen:
            self.stopping.finished_reading()
        feed.unseen = False
        step = self.steps.current
        if step is not None and step.delivery.feed is feed:
            step.over = step.delivery is self.feeds.latest

    def progress(self) -> Progress:
        steps = self.steps
        return Progress(
            steps=steps.count,
            computed=steps.computed,
            training_steps=steps.training,
            compute_seconds=steps.compute_seconds,
            step_work=steps.step_work,
            samples=self.feeds.samples,
            unread=self.feeds.unread(),
            uncomputed_shapes=len(steps.uncomputed_shapes),
            shortened_passes=steps.shortened_passes,
            data=self.feeds.sample_log.tallies(),
            rank=self.output.rank,
        )

    def _step_begun(self, step: Step) -> None:
        self.files.training = True
        self.files.take_recent()

    @abstractmethod
    def _step_ended(self, step: Step, outputs: Sequence[Tensor]) -> None: ...
