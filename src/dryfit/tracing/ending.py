"""Write down how the script ended."""

from __future__ import annotations

import time
from typing import Any

from dryfit.evidence import messages
from dryfit.evidence.run import Closed, Ending, Failure
from dryfit.tracing.data.read_remaining import read_remaining
from dryfit.tracing.failure import real_crash
from dryfit.tracing.failure.error_notes import chain
from dryfit.tracing.session import Session


def end(session: Session, error: BaseException | None) -> bool:
    """False means that replay may be to blame."""
    session.ending = True
    if isinstance(error, SystemExit) and error.code in (0, None):
        error = None
    if session.plan.real:
        real_crash.record_end(session, error)
        return True
    failure = _close_last_step(session, error)
    session.feeds.sample_log.flush()
    session.heartbeat.report()
    how: Any = "exited" if isinstance(error, SystemExit) else "raised"
    session.write_with_sources(Ending(how if failure else "finished", failure, time.time()))
    if _needs_search(session, failure):
        session.heartbeat.start()
        with session.bookkeeping("reading the rest of the data"):
            read_remaining(session, failure.batch.feed if failure and failure.batch else None)
        session.heartbeat.report()
    session.journal.write(Closed())
    if failure is not None and session.rank is not None:
        time.sleep(session.plan.budget.failed_rank)
    return failure is None or failure.faithful


def _close_last_step(session: Session, error: BaseException | None) -> Failure | None:
    step, failure = session.steps.current, None
    if error is not None:
        if step is not None and step.error not in (None, *chain(error)):
            session.steps.finish()
            step = None
        failure = session.failures.capture_last(error, step)
    with session.bookkeeping("closing the last step"):
        if failure is None or failure.stage != "step":
            session.steps.finish()
    return failure


def _needs_search(session: Session, failure: Failure | None) -> bool:
    if failure is None:
        return bool(session.steps.overflows or session.failures.reported)
    about_data = failure.stage in ("sample", "batching") or failure.op is not None
    return failure.settled and (about_data or messages.mentions_shapes(failure.message))
