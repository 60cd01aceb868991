"""After a fault, read the rest of the data so that every offender can be named."""

from __future__ import annotations

from collections.abc import Callable

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Feed
from dryfit.evidence.plan import Budget, Clock
from dryfit.tracing.data.feeds import Feeds, FeedState
from dryfit.tracing.data.opened_files import OpenedFiles

# A stream that gives this many known samples in a row has come round to its start.
_REPEATS = 300


class DataSearch:
    def __init__(self, feeds: Feeds, files: OpenedFiles, budget: Budget, now: Clock) -> None:
        self._feeds, self._files, self._budget, self._now = feeds, files, budget, now

    def read_all(self, first: Feed | None) -> bool:
        """Whether every feed that can be read again was read to its end."""
        feeds = sorted(self._feeds.states.values(), key=lambda feed: feed.info != first)
        unfinished: set[int] = set()
        for feed in feeds:
            if not self.read(feed):
                unfinished.add(feed.info.dataset)
            self._feeds.sample_log.flush()
        for dataset in {feed.info.dataset for feed in feeds} - unfinished:
            self._feeds.sample_log.mark_complete(dataset)
        return not any(feed.read_rest and feed.info.dataset in unfinished for feed in feeds)

    def read(self, feed: FeedState, is_late: Callable[[], bool] = lambda: False) -> bool:
        """Whether every sample of the feed has now been read."""
        if feed.itemised and not feed.unseen and not feed.restarts:
            return True
        if feed.read_rest is None:
            if feed.source is not None and feed.source.whole is not None:
                self._feeds.count_whole(feed)
            return False
        if feed.restarts:
            self._feeds.restart(feed)
        files, news, repeats = self._files.distinct, self._now(), 0
        try:
            for found in feed.read_rest():
                rows = found if isinstance(found, RowBlock) else [found]
                repeats = 0 if self._feeds.enter(feed, rows, self._files.read_at) else repeats + 1
                if is_late():
                    return False
                if not feed.finite:
                    if repeats > _REPEATS:
                        break
                    if self._files.distinct > files or feed.counted <= feed.delivered:
                        files, news = self._files.distinct, self._now()
                    elif self._now() - news > self._budget.endless_stream:
                        return False
        except Exception:  # a generator cannot go on after an error
            return False
        feed.unseen = False
        return True
