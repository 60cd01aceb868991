"""After a fault, read the rest of the data so that every offender can be named."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Feed
from dryfit.tracing.data.feeds import FeedState

if TYPE_CHECKING:
    from dryfit.tracing.session import Session

# A stream that gives this many known samples in a row has come round to its start.
_REPEATS = 300


def read_remaining(session: Session, first: Feed | None) -> None:
    for register_idle_feeds in session.idle_feed_finders:
        register_idle_feeds()
    feeds = sorted(session.feeds.states.values(), key=lambda feed: feed.info != first)
    unfinished: set[int] = set()
    for feed in feeds:
        if not read_all(session, feed):
            unfinished.add(feed.info.dataset)
        session.feeds.sample_log.flush()
    for dataset in {feed.info.dataset for feed in feeds} - unfinished:
        session.feeds.sample_log.mark_complete(dataset)


def read_all(session: Session, feed: FeedState) -> bool:
    if feed.itemised and not feed.unseen and not feed.restarts:
        return True
    if feed.read_rest is None:
        return False
    if feed.restarts:
        session.feeds.restart(feed)
    files, news, repeats = session.files.distinct, session.now(), 0
    try:
        for found in feed.read_rest():
            rows = found if isinstance(found, RowBlock) else [found]
            repeats = 0 if session.feeds.enter(feed, rows, session.files.read_at) else repeats + 1
            if not feed.finite:
                if repeats > _REPEATS:
                    break
                if session.files.distinct > files or feed.counted <= feed.delivered:
                    files, news = session.files.distinct, session.now()
                elif session.now() - news > session.plan.budget.endless_stream:
                    return False
    except Exception:  # a generator cannot go on after an error
        return False
    feed.unseen = False
    return True
