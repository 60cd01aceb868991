"""The mode of a check: trace everything, replay what is known, and stop when nothing is new."""

from __future__ import annotations

import _thread
import dataclasses
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from dryfit.evidence import messages
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Stack, Tensor
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.plan import Clock, Plan
from dryfit.evidence.run import Closed, Ending, Failure, Progress
from dryfit.tracing import child_exits, frames
from dryfit.tracing.data.feeds import Delivery, Feeds, FeedState
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.data.read_remaining import DataSearch
from dryfit.tracing.data.sliced_data import batches_in_sight
from dryfit.tracing.experiment.trials import Trials
from dryfit.tracing.failure.dead_loops import DeadLoops
from dryfit.tracing.failure.error_notes import chain, joined_frames, note_on
from dryfit.tracing.failure.silent_faults import SilentFaults
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.policy.stopping_rule import work_of_loading, work_of_step
from dryfit.tracing.session import Session
from dryfit.tracing.steps import Step

_MOST_PROBES = 10  # of one type of error, in a script that catches them
_MOST_SLICED_LOOPS = 50
_FIRST_STEPS = 4


class Rehearsing(Session):
    replays = reruns = True

    def __init__(
        self, journal: Writer | MemoryJournal, plan: Plan, now: Clock = time.monotonic
    ) -> None:
        recorder = Recorder()
        super().__init__(journal, plan, OpenedFiles(), Feeds(journal), recorder, now)
        self._silent = SilentFaults(self.output, recorder, self.steps, self.failures, plan.budget)
        recorder.on_limit = self._silent.check_ids
        self._dead_loops = DeadLoops()
        self._dead_loops.watch(self.patches)
        child_exits.watch(self.patches, journal.write)
        self.failures.on_error = self._saw_error
        self._probes: Counter[type] = Counter()
        self._distinct_files = self._operators = 0
        self._slices_left: Counter[Stack] = Counter()  # by the place that calls the model
        self._sliced = 0.0  # the work that has gone on those
        self._stopper = threading.Lock()
        self._beating_in: int | None = None  # a process id, since a fork loses its threads
        self._trials: Trials | None = None  # while samples are being tried
        self._at_end: Progress | None = None  # trials are not the script's steps

    def probe(self, rerun: Callable[[], object], error: BaseException | None = None) -> None:
        self._probes[type(error)] += 1
        if error is not None and self._probes[type(error)] > _MOST_PROBES:
            return
        self.probing = True
        try:
            with self.recorder.paused(False), self.steps.managing():
                rerun()
        except Exception as twin:
            twin.__context__ = None if twin.__context__ is error else twin.__context__
            if error is not None and _may_be_twin(twin):
                note_on(error).twin = twin
        finally:
            self.probing = False

    def shortens_pass(self, feed: FeedState, *, at_start: bool = False) -> bool:
        owed = any(self.steps.count <= last for _, last in self.plan.compute)
        hurried = self.stopping.hurried and self.plan.shorten and not owed and not self.ending
        if self.output.rank is None:
            return hurried
        # Their collectives demand that ranks agree, which they can only at the start of a pass.
        return at_start and self.output.journal.agree(f"{feed.info.built_at} {feed.epoch}", hurried)

    def deliver(
        self, feed: FeedState, value: Any, rows: Sequence[Row] = (), files: Sequence[str] = ()
    ) -> Delivery:
        unread, is_first_pass = feed.brings_unread_data(len(rows)), feed.unseen
        delivery = super().deliver(feed, value, rows, files)
        if is_first_pass:
            feed.recent.append(delivery)
            self.look_at(delivery, value)
        if unread or (feed.unseen and any(row.files for row in rows) and self._has_new_files()):
            self.stopping.saw_unread_data()
            if not feed.unseen:
                self.stopping.finished_reading()
        # Shortened passes get a discount, so that a long schedule still reaches its end.
        self.stopping.count(work_of_loading(delivery.batch) / (2 if self.stopping.hurried else 1))
        self._start_heartbeat()
        return delivery

    def _step_begun(self, step: Step) -> None:
        if self._at_end is not None:
            if self._trials is not None:
                self._trials.saw_step()
            return
        super()._step_begun(step)
        if step.delivery.stains or self.non_finite.is_busy:
            with self.bookkeeping("testing a batch with NaN"):
                self.non_finite.begin(step)
        self.output.claim_journal()
        self._dead_loops.saw_step(step)
        feed, fields = step.delivery.feed, step.delivery.batch.fields
        if feed is not None and feed.novelty.judge(fields) == "new":
            feed.novelty.learn(fields)
            step.novel = True
        self.stopping.saw_step()
        if any(step.moment.number == last for _, last in self.plan.compute):
            self.stopping.saw_novelty()
        # Files that a feed in sight has read are accounted for by that feed.
        has_no_end = feed is None or feed.info.length is None
        has_new_files = self._has_new_files() and has_no_end and step.moment.number
        if has_new_files or (feed is None and self._is_in_first_sliced_epoch(step)):
            self.stopping.saw_unread_data()
        if self.steps.count <= _FIRST_STEPS:  # a child may be gone before the first heartbeat
            with suppress(RuntimeError):
                self._report()
        self._start_heartbeat()
        self._stop_if_expired()

    def _is_in_first_sliced_epoch(self, step: Step) -> bool:
        batch = step.delivery.batch
        if batch.given_at not in self._slices_left and len(self._slices_left) < _MOST_SLICED_LOOPS:
            with self.bookkeeping("measuring an epoch"):
                shape = next((field.shape for field in batch.fields if field.shape), None)
                self._slices_left[batch.given_at] = batches_in_sight(shape) if shape else 0
        # One batch is no epoch, and the estimate may be far too high.
        if self._slices_left[batch.given_at] <= 1 or self._sliced > self.plan.budget.sliced_epoch:
            return False
        self._slices_left[batch.given_at] -= 1
        self._sliced += work_of_step(self._operators)
        return True

    def _step_ended(self, step: Step, outputs: Sequence[Tensor]) -> None:
        if self._at_end is not None:
            return
        if step.forced:
            with self.bookkeeping("testing a batch with NaN"):
                self.non_finite.end(step)
        # Only some steps are traced. A longer one may hold work that was done between two steps.
        if step.computed and outputs:
            self._operators = min(self._operators or len(outputs), len(outputs))
        self.stopping.count(work_of_step(0 if step.replayed else self._operators))
        if not self.ending:
            if step.error is not None:
                self._dead_loops.saw_error(step.error)
            if (error := self._dead_loops.after_step(step)) is not None:
                self.steps.current = step
                self.end(error)
                _exit_outright(1)
        self._silent.check_step(step, outputs)

    def _saw_error(self, error: BaseException) -> None:
        if note_on(error).delivery is not None:  # a fork may fail on its very first batch
            self.output.claim_journal()
        self._dead_loops.saw_error(error)

    def _error_that_ended_training(self) -> BaseException | None:
        with self.bookkeeping("looking for an error that ended training"):
            if (step := self.steps.current) is not None and step.error is not None:
                self._dead_loops.saw_error(step.error)
            return self._dead_loops.at_end()
        return None

    def _has_new_files(self) -> bool:
        before, self._distinct_files = self._distinct_files, self.files.distinct
        return self._distinct_files > before

    def _start_heartbeat(self) -> None:
        if self._beating_in != os.getpid() and not self.output.is_forked:
            self._beating_in = os.getpid()
            # Not a `threading.Thread`, which the script could see and wait for.
            _thread.start_new_thread(self._beat, ())

    def _beat(self) -> None:
        while True:
            time.sleep(self.plan.budget.heartbeat)
            self.stopping.tick()
            # The script may be changing the tables that are read here; the next beat will do.
            with suppress(RuntimeError, OSError):
                self._report()
                self._stop_if_expired()

    def _stop_if_expired(self) -> None:
        # A rank may be waiting for another, so the supervisor stops those.
        if self.stopping.expired and not self.ending and self.output.rank is None:
            with self._stopper:
                self._stop()

    def _report(self) -> None:
        main = sys._current_frames().get(threading.main_thread().ident or 0)
        now, trials = self.progress(), self._trials
        self.output.journal.write(
            dataclasses.replace(
                self._at_end or now,
                samples=now.samples,
                unread=now.unread,
                data=now.data,
                trials=trials.count if trials else None,
                aborted=dict(self._silent.aborted),
                at=frames.user_stack(main) if main and not self.ending else (),
                expired=self.stopping.expired,
                waiting=main is not None and frames.is_in_a_collective(main),
            )
        )

    def _stop(self) -> None:
        if (error := self._error_that_ended_training()) is not None:
            self.end(error)  # the script may be waiting for a thread that has died
            _exit_outright(1)
        self.feeds.sample_log.flush()
        self._report()
        if self.non_finite.harm is not None:  # the script still runs, so its data is left alone
            self.output.write_with_sources(self.non_finite.found(complete=False)[0])
        self._write_closing_gaps()
        self.output.write_with_sources(Ending("stopped"))
        _exit_outright(0)

    def _write_closing_gaps(self) -> None:
        for find in self.closing_gaps:
            with self.bookkeeping("listing what went unchecked"), self.files.collecting():
                if (gap := find()) is not None:
                    self.gap(gap)

    def _end(self, error: BaseException | None) -> bool:
        if error is None or isinstance(error, SystemExit):
            error = self._error_that_ended_training() or error
        with self.patches.briefly():
            if isinstance(error, Exception):
                self._read_crash(error)
            failure = self._close_last_step(error)
        self.feeds.sample_log.flush()
        self._at_end, self._trials = self.progress(), Trials(self.steps, self.recorder)
        self._report()
        if failure is None:
            self._write_closing_gaps()
        how: Any = "exited" if isinstance(error, SystemExit) else "raised"
        self.output.write_with_sources(Ending(how if failure else "finished", failure, time.time()))
        with self.bookkeeping("naming the samples"):
            self._name_samples(self._trials, error, failure)
        self._trials = None
        self.feeds.sample_log.flush()
        self._report()
        self.output.journal.write(Closed())
        if failure is not None and self.output.rank is not None:
            time.sleep(self.plan.budget.failed_rank)
        return failure is None or failure.faithful

    def _read_crash(self, error: Exception) -> None:
        if not messages.rules_out_shapes(type(error).__name__, messages.gist(str(error))):
            with self.bookkeeping("reading the crash"):
                stack = [frame for frame, _, _ in joined_frames(list(chain(error)))]
                for read in self.crash_readers:
                    read(error, stack)

    def _name_samples(
        self, trials: Trials, error: BaseException | None, failure: Failure | None
    ) -> None:
        self.recorder.on_limit = lambda _: None
        self.non_finite.close(frame for frame, _, _ in joined_frames([error] if error else []))
        has_non_finite = (self.non_finite.suspect if failure else self.non_finite.harm) is not None
        needs_search = self._needs_search(failure)
        if not (failure or has_non_finite or needs_search):
            return
        from dryfit.tracing.experiment.investigation import Investigation  # no sound run needs it

        investigation = Investigation(self, trials)
        self._start_heartbeat()
        if has_non_finite:  # for an early word of the finding
            self.output.journal.write(self.non_finite.found(complete=False)[0])
        if has_non_finite or needs_search or (failure and failure.batch):
            for register_idle_feeds in self.idle_feed_finders:
                register_idle_feeds()
        if failure and isinstance(error, (Exception, SystemExit)):
            with self.bookkeeping("trying the samples"):
                investigation.test(error, failure)
        if has_non_finite:
            with self.bookkeeping("searching the data for NaN"):
                investigation.find_non_finite()
        self._trials = None
        if needs_search:
            read_all = self._read_the_rest(failure)
            if failure is not None:
                investigation.explain_rows(failure, complete=read_all)

    def _read_the_rest(self, failure: Failure | None) -> bool:
        search = DataSearch(self.feeds, self.files, self.plan.budget, self.now)
        self.stray_ids.begin(failure)
        read_all = search.read_all(failure.batch.feed if failure and failure.batch else None)
        for rows in self.stray_ids.finish(read_all=read_all):
            self.output.journal.write(rows)
        return read_all

    def _close_last_step(self, error: BaseException | None) -> Failure | None:
        step, failure = self.steps.current, None
        if error is not None:
            if step is not None and step.error not in (None, *chain(error)):
                self.steps.finish()
                step = None
            failure = self.failures.capture_last(error, step)
        with self.bookkeeping("closing the last step"):
            if failure is None or failure.stage != "step":
                self.steps.finish()
        return failure

    def _needs_search(self, failure: Failure | None) -> bool:
        if failure is None:
            return bool(self.steps.overflows or self._silent.reported)
        about_data = failure.stage in ("sample", "batching") or failure.op is not None
        return failure.settled and (about_data or messages.mentions_shapes(failure.message))


def _exit_outright(status: int) -> NoReturn:
    """A script could catch any exception, and its clean-up is not wanted."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(status)


def _may_be_twin(error: Exception) -> bool:
    """A rerun outside the script's own contexts can fail for reasons of its own."""
    message = messages.gist(str(error))
    is_other = messages.rules_out_shapes(type(error).__name__, message)
    return not is_other and "replica context" not in message
