"""The mode of real training: change nothing, and after a crash read what is left.

The state at exit must be what plain Python leaves. So none of the script's code is ever run
again, and no tensor's values are read until it has failed.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Sequence

from dryfit.evidence import messages
from dryfit.evidence.graph import Tensor
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.plan import Plan, timer
from dryfit.evidence.run import Closed, Ending, Failure
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import FeedState
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.data.read_remaining import DataSearch
from dryfit.tracing.data.recent_feeds import RecentFeeds
from dryfit.tracing.failure.error_notes import chain, joined_frames
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.session import Session
from dryfit.tracing.steps import Step


class Watching(Session):
    replays = reruns = False
    feeds: RecentFeeds

    def __init__(self, journal: Writer | MemoryJournal, plan: Plan) -> None:
        files, recorder = OpenedFiles(counts=False), Recorder(active=False)
        super().__init__(journal, plan, files, RecentFeeds(journal), recorder)

    def probe(self, rerun: Callable[[], object], error: BaseException | None = None) -> None:
        return None

    def shortens_pass(self, feed: FeedState, *, at_start: bool = False) -> bool:
        return False

    def _step_ended(self, step: Step, outputs: Sequence[Tensor]) -> None:
        """Silent faults are not looked for."""

    def resume(self) -> None:
        """A notebook goes on after a crash. What was said of that one is not kept."""
        self.steps.finish()
        self.feeds.forget()
        self.output.forget()
        self.ending = False

    def _end(self, error: BaseException | None) -> bool:
        ended_at, journal = time.time(), self.output.journal
        if error is None:
            journal.write(self.progress())
            journal.write(Ending("finished", None, ended_at))
        else:
            with self.patches.briefly():
                failure = self._investigate(error)
            frames.hide_own(error)
            journal.write(self.progress())
            self.output.write_with_sources(Ending("raised", failure, ended_at))
        journal.write(Closed())
        return True

    def _investigate(self, error: BaseException) -> Failure:
        links = list(chain(error))
        root, stack = links[-1], [frame for frame, _, _ in joined_frames(links)]
        is_suspect = isinstance(root, Exception) and not messages.rules_out_shapes(
            type(root).__name__, messages.gist(str(root))
        )
        for read_crash in self.crash_readers if is_suspect else ():
            with self.bookkeeping("reading the crash"):
                read_crash(error, stack)
        failure = self.failures.capture_last(error, self.steps.current)
        with self.bookkeeping("naming the samples"):
            if failure.batch is not None:
                failure = dataclasses.replace(failure, batch=self.feeds.completed(failure.batch))
            self.feeds.enter_recent()
            if is_suspect:
                self._search(failure)
        self.feeds.sample_log.flush()
        return failure

    def _search(self, failure: Failure) -> None:
        """Only a feed that can be read without the script's code has offered to be."""
        info, budget = failure.batch and failure.batch.feed, self.plan.budget
        search = DataSearch(self.feeds, self.files, budget, self.now)
        for feed in self.feeds.states.values():
            if feed.info == info and not feed.itemised:
                is_read = search.read(feed, timer(budget.search_after_crash, self.now))
                if is_read and feed.counted == feed.info.length:
                    self.feeds.sample_log.mark_complete(feed.info.dataset)
