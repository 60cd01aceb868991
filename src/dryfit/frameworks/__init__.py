"""Start and end the gathering of evidence in this interpreter."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager

from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.plan import REAL_RUN, Plan
from dryfit.frameworks import hooks
from dryfit.tracing.rehearsing import Rehearsing
from dryfit.tracing.session import Session
from dryfit.tracing.watching import Watching

_sessions: list[Session] = []  # at most one; `end` is called with no handle on it


def begin(evidence_folder: str, *, main: bool, launched: bool = False) -> None:
    """Start gathering evidence.

    `main` is true in the first interpreter, and `launched` in one that a launcher starts.
    """
    with open(os.path.join(evidence_folder, "plan.json"), encoding="utf-8") as file:
        plan = Plan.from_json(file.read())
    journal = Writer(evidence_folder, main=main)
    if plan.real:
        _sessions.append(Watching(journal, plan))
        hooks.attach(_sessions[0], hooks.WATCHING)
    else:
        _sessions.append(Rehearsing(journal, plan))
        hooks.attach(_sessions[0], hooks.REHEARSING)
        hooks.prepare_rehearsal(_sessions[0], evidence_folder, main=main, launched=launched)
    if not main:
        atexit.register(end_if_it_trained)


def end(error: BaseException | None) -> bool:
    """Record how the script ended. False means that the error may be the rehearsal's doing."""
    return _sessions[0].end(error) if _sessions and not _sessions[0].output.is_forked else True


def end_if_it_trained() -> None:
    """For the processes that the script starts, most of which only load data."""
    for session in _sessions:
        session.share_calls()
    if any((s.steps.count or s.feeds.states) and not s.ending for s in _sessions):
        end(None)


@contextmanager
def watching(journal: MemoryJournal) -> Iterator[Watching | None]:
    """Watch real training inside the block. None where dryfit is at work here already."""
    if _sessions:
        yield None
        return
    session = Watching(journal, REAL_RUN)
    _sessions.append(session)
    try:
        hooks.attach(session, hooks.WATCHING)
        yield session
    finally:
        session.ending = True  # for wrapped functions that the program has kept
        session.patches.undo()
        _sessions.remove(session)
