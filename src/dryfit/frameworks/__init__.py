"""Start and end the gathering of evidence in this interpreter."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager

from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.plan import REAL_RUN, Plan
from dryfit.frameworks import hooks
from dryfit.tracing import ending
from dryfit.tracing.session import Session

_sessions: list[Session] = []  # at most one; `end` is called with no handle on it


def begin(evidence_folder: str, *, main: bool) -> None:
    """Start gathering evidence. `main` is false in interpreters that the script starts."""
    with open(os.path.join(evidence_folder, "plan.json"), encoding="utf-8") as file:
        plan = Plan.from_json(file.read())
    session = Session(Writer(evidence_folder, main=main), plan)
    _sessions.append(session)
    hooks.install(session, main=main)
    if not main:
        atexit.register(end_if_it_trained)


def end(error: BaseException | None) -> bool:
    """Record how the script ended. False means that the error may be the rehearsal's doing."""
    return ending.end(_sessions[0], error) if _sessions and not _sessions[0].is_forked else True


def end_if_it_trained() -> None:
    """For the processes that the script starts, most of which only load data."""
    if _sessions and _sessions[0].steps.count and not _sessions[0].ending:
        end(None)


@contextmanager
def watching(journal: MemoryJournal) -> Iterator[Session | None]:
    """Watch real training inside the block. None where dryfit is at work here already."""
    if _sessions:
        yield None
        return
    session = Session(journal, REAL_RUN)
    _sessions.append(session)
    try:
        hooks.attach(session)
        yield session
    finally:
        session.ending = True  # for wrapped functions that the program has kept
        session.patches.undo()
        _sessions.remove(session)
