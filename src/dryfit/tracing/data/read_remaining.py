"""After a fault, read the rest of the data so that every offender can be named."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Feed
from dryfit.tracing.data.feeds import Source

if TYPE_CHECKING:
    from dryfit.tracing.session import Session

# A stream that gives this many known samples in a row has come round to its start.
_REPEATS = 300


def take_census(session: Session, first: Feed | None) -> None:
    for register_idle_feeds in session.before_census:
        register_idle_feeds()
    sources = sorted(session.feeds.sources.values(), key=lambda source: source.feed != first)
    unfinished: set[int] = set()
    for source in sources:
        if not read_all(session, source):
            unfinished.add(source.feed.dataset)
        session.feeds.ledger.flush()
    for dataset in {source.feed.dataset for source in sources} - unfinished:
        session.feeds.ledger.mark_complete(dataset)


def read_all(session: Session, source: Source) -> bool:
    if source.itemised and not source.unseen and not source.restarts:
        return True
    if source.census is None:
        return False
    if source.restarts:
        session.feeds.restart(source)
    files, news, repeats = session.files.distinct, session.now(), 0
    try:
        for found in source.census():
            rows = found if isinstance(found, RowBlock) else [found]
            repeats = 0 if session.feeds.enter(source, rows, session.files.read_at) else repeats + 1
            if not source.finite:
                if repeats > _REPEATS:
                    break
                if session.files.distinct > files or source.counted <= source.delivered:
                    files, news = session.files.distinct, session.now()
                elif session.now() - news > session.plan.budget.endless_stream:
                    return False
    except Exception:  # a generator cannot go on after an error
        return False
    source.unseen = False
    return True
