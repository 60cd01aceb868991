"""Gather the evidence on a crash of real training, which was not traced while it ran."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

from dryfit.evidence import messages
from dryfit.evidence.run import Closed, Ending, Failure
from dryfit.tracing import frames
from dryfit.tracing.data import read_remaining
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.failure.rerun_sandbox import harmlessly

if TYPE_CHECKING:
    from dryfit.tracing.session import Session

SECONDS_TO_RERUN = 5.0


def record_end(session: Session, error: BaseException | None) -> None:
    """`error` is None if the script ended well."""
    ended_at, failure = time.time(), None
    if error is not None:
        session.heartbeat.report()  # opens the journal, which a rerun would refuse to do
        with session.patches.briefly():
            failure = _investigate(session, error)
        _hide_own_frames(error)
    session.heartbeat.report()
    ending = Ending("raised" if failure else "finished", failure, ended_at)
    (session.write_with_sources if failure else session.journal.write)(ending)
    session.journal.write(Closed())


def _investigate(session: Session, error: BaseException) -> Failure:
    root = list(chain(error))[-1]
    message = messages.gist(str(root))
    is_suspect = isinstance(root, Exception) and not messages.rules_out_shapes(
        type(root).__name__, message
    )
    if is_suspect:
        with session.bookkeeping("tracing the failed step"):
            for prepare in session.before_rerun:
                prepare(error)
            _rerun(session, error)
    failure = session.failures.capture_last(error, session.steps.current)
    session.feeds.enter_recent()
    info = failure.batch.feed if failure.batch else None
    feed = next((s for s in session.feeds.states.values() if s.info == info), None)
    if is_suspect and feed is not None and not feed.itemised:
        with session.bookkeeping("naming the samples"):
            search = functools.partial(read_remaining.read_all, session, feed)
            harmlessly(search, session.plan.budget.search_after_crash)
    session.feeds.sample_log.flush()
    if feed is not None and feed.restarts and feed.counted == feed.info.length:
        session.feeds.sample_log.mark_complete(feed.info.dataset)
    return failure


def _rerun(session: Session, error: BaseException) -> None:
    """The reruns come innermost first, and the outermost shows most."""
    deadline = time.monotonic() + SECONDS_TO_RERUN
    links = list(chain(error))
    offered = [(link, rerun) for link in links for rerun in reversed(note_on(link).reruns)]
    for link, rerun in offered:
        left = deadline - time.monotonic()
        if left > 0 and not any(note_on(other).twin for other in links if note_on(other).reruns):
            harmlessly(functools.partial(session.failures.probe, link, rerun), left)
    for link in links:
        note_on(link).reruns.clear()


def _hide_own_frames(error: BaseException) -> None:
    """The script's traceback is to look as it would under plain Python."""
    seen, pending = set(), [error]
    while pending:
        link = pending.pop()
        if id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = frames.without(link.__traceback__, frames.is_own)
            pending += filter(None, (link.__cause__, link.__context__))
