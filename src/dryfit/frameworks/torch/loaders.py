"""Follow DataLoaders: their passes, batches and samples.

The hooks are on the iterator, which subclasses and wrappers of DataLoader leave in place.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from dryfit.evidence.graph import Stack
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.fetching import CollateProxy, Fetched, Fetching, underlying
from dryfit.frameworks.torch.rereading import Rereader
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import FeedState
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, _: Any) -> None:
    loaders = Loaders(session)
    session.patches.wrap(private.MapFetcher, "fetch", loaders.fetching.fetch)
    session.patches.wrap(private.StreamFetcher, "fetch", loaders.fetching.fetch)
    session.patches.wrap(private.LoaderIterator, "__init__", loaders.start)
    session.patches.wrap(private.LoaderIterator, private.RESTART, loaders.restart)
    session.patches.wrap(private.LoaderIterator, "__next__", loaders.unwrap)
    if session.plan.shorten:
        session.patches.wrap(private.LoaderIterator, private.NEXT_INDEX, loaders.next_index)
    session.patches.wrap(DataLoader, "__setattr__", loaders.note_construction)
    session.patches.on_undo(loaders.release)
    session.idle_feed_finders.append(loaders.register_idle)


@dataclass
class Pass:
    feed: FeedState
    site: tuple[FeedState, Stack]
    streams: bool
    drawn: int = 0  # batches of indices, which workers take ahead of the script
    given: int = 0
    hurried: bool = False
    shortened: bool = False


class Loaders:
    def __init__(self, session: Session) -> None:
        self.fetching = Fetching(session)
        self._session = session
        self._built_at: SideTable[Stack] = SideTable()
        self._datasets: SideTable[int] = SideTable()
        self._numbers = itertools.count(1)
        self._passes: SideTable[Pass] = SideTable()
        self._latest: SideTable[Pass] = SideTable()  # of each loader
        self._whole: dict[tuple[FeedState, Stack], int] = {}  # the batches in a whole pass

    def note_construction(self, original: Any, loader: Any, name: str, value: Any) -> None:
        """A subclass may not call `DataLoader.__init__`, but it must set the data set."""
        original(loader, name, value)
        if name == "dataset" and not frames.is_called_from("keras", 10):
            self._built_at.set(loader, frames.user_stack())

    def start(self, original: Any, iterator: Any, loader: Any) -> None:
        """Swaps the iterator's collate function, so the loader itself stays as it was built."""
        with self._session.recorder.paused():
            original(iterator, loader)
        if not self._is_followed(loader):
            return
        if private.hands_batches_on(iterator):
            describer = self._session.feeds.new_describer()
            private.set_collate(iterator, CollateProxy(private.collate_of(iterator), describer))
        self._begin_pass(iterator, loader)
        current = self._passes.get(iterator)
        if current and current.hurried and not current.streams:
            private.start_one_worker_at_most(iterator)

    def restart(self, original: Any, iterator: Any, loader: Any, first_iter: bool = False) -> None:
        """Persistent workers keep one iterator for all passes."""
        with self._session.recorder.paused():
            original(iterator, loader, first_iter)
        if not first_iter and self._is_followed(loader):
            self._begin_pass(iterator, loader)

    def _is_followed(self, loader: Any) -> bool:
        if not self._session.replays and not frames.is_called_from("keras", 14):
            # It may have been built before the watch began.
            self._built_at.set(loader, self._built_at.get(loader) or ())
        return self._built_at.get(loader) is not None and not self._session.ending

    def release(self) -> None:
        """Workers that outlive the patches go on sending `Fetched` batches."""
        for iterator, _ in self._passes.items():
            private.unwrap_batches(
                iterator, lambda got: _opened(got) if isinstance(got, Fetched) else got
            )

    def _begin_pass(self, iterator: Any, loader: Any) -> None:
        session = self._session
        with session.bookkeeping("following a DataLoader"):
            feed = self._feed(loader)
            feed.begin_pass()
            callers = itertools.islice(frames.callers(), 14)
            feed.in_order = any("/accelerate/" in slashed(f.f_code.co_filename) for f, _ in callers)
            site = (feed, frames.user_stack())
            current = Pass(feed, site, isinstance(loader.dataset, IterableDataset))
            current.hurried = site in self._whole and session.shortens_pass(feed, at_start=True)
            self._latest.set(loader, self._passes.set(iterator, current))
            if session.plan.shorten and inspect.isgeneratorfunction(type(loader).__iter__):
                session.patches.wrap(type(loader), "__iter__", self._share_of_endless_iterator)

    def _share_of_endless_iterator(self, original: Any, loader: Any) -> Iterator[Any]:
        """Ultralytics and timm keep one iterator, and count off each pass in their `__iter__`."""
        kept = self._latest.get(loader)
        for count, batch in enumerate(original(loader), 1):
            yield batch
            if kept is None or kept is not self._latest.get(loader):
                continue
            if 2 <= count < self._whole.get(kept.site, 0) and self._is_hurried(kept):
                self._session.steps.mark_pass_shortened()
                kept.feed.begin_pass()
                kept.given = 0
                return

    def next_index(self, original: Any, iterator: Any) -> Any:
        """A shortened pass skips to its last batch, and loads that as any other."""
        index, current = original(iterator), self._passes.get(iterator)
        if current is None or current.streams:
            return index
        current.drawn += 1
        if current.drawn > 1 and self._is_hurried(current):
            # Some samplers never end, and some cannot say how long they are.
            most = current.feed.batches or 2 * self._whole[current.site]
            with suppress(StopIteration), self._session.recorder.paused():
                while current.drawn < most:
                    index = original(iterator)
                    current.drawn += 1
                    self._mark_shortened(current)
        return index

    def _is_hurried(self, current: Pass) -> bool:
        if not current.hurried and current.site in self._whole:
            current.hurried = self._session.shortens_pass(current.feed)
        return current.hurried

    def _mark_shortened(self, current: Pass) -> None:
        if not current.shortened:
            current.shortened = True
            self._session.steps.mark_pass_shortened()

    def unwrap(self, original: Any, iterator: Any) -> Any:
        current, session = self._passes.get(iterator), self._session
        if current is None:
            fetched = original(iterator)
            return _opened(fetched) if isinstance(fetched, Fetched) else fetched
        feed = current.feed
        try:
            if current.streams and self._cuts_stream(current):
                raise StopIteration
            with session.recorder.paused():
                fetched = original(iterator)
        except StopIteration:
            self._whole.setdefault(current.site, current.given)
            session.end_pass(feed)
            raise
        if feed.batches and current.given and not current.given % feed.batches:
            if not current.streams:  # one endless iterator serves every epoch
                feed.begin_pass()
        current.given += 1
        if current.given == feed.batches:
            self._whole.setdefault(current.site, current.given)
        return self._deliver(current, fetched if isinstance(fetched, Fetched) else Fetched(fetched))

    def _cuts_stream(self, current: Pass) -> bool:
        """A stream's last batch cannot be had without the rest, so it ends after its first two."""
        if 2 <= current.given < self._whole.get(current.site, 0) and self._is_hurried(current):
            self._mark_shortened(current)
        return current.shortened

    def _deliver(self, current: Pass, fetched: Fetched) -> Any:
        session, feed = self._session, current.feed
        with session.bookkeeping("describing a batch"), private.untraced():
            if not feed.batched and not fetched.rows:  # its sampler hands out whole batches
                feed.itemised, feed.batched, feed.read_rest = False, True, None
            if session.feeds.wants_samples(feed):
                session.feeds.enter(feed, fetched.rows, fetched.read_at)
            if fetched.error is None:
                delivery = session.deliver(feed, fetched.batch, fetched.rows)
                session.recorder.label(fetched.batch, delivery)
        try:
            return _opened(fetched)
        except Exception as error:
            note = note_on(error)
            note.stage, note.captured = fetched.stage, fetched.captured
            note.phase = None if feed.phase or torch.is_grad_enabled() else "validation"
            note.delivery = session.feeds.undelivered(feed, fetched.rows)
            feed.position += 1
            session.failures.on_error(error)
            raise

    def _feed(self, loader: Any) -> FeedState:
        dataset = underlying(loader.dataset, [])[0]
        streams = isinstance(dataset, IterableDataset)
        number = self._datasets.get(dataset) or self._datasets.set(dataset, next(self._numbers))
        size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
        # A stream or a sampler may count by iterating, which would change real training.
        reruns = self._session.reruns
        may_ask = reruns or not streams
        feed = self._session.feeds.find(
            "DataLoader",
            self._built_at.get(loader) or (),
            batches=_length(loader)
            if may_ask and (reruns or _has_plain_samplers(loader))
            else None,
            length=_length(loader.dataset) if may_ask else None,
            batch_size=size,
            dataset=number if self._datasets.get(dataset) else id(dataset),
            owner=dataset,
        )
        if not feed.delivered:
            feed.batched = loader.batch_sampler is not None or streams
            feed.itemised = loader.batch_sampler is not None or not streams
        if feed.itemised and reruns:
            again = Rereader(self._session, self.fetching, feed, loader)
            feed.restarts, feed.finite = streams, feed.batches is not None
            feed.read_rest, feed.source, feed.rows_with_batches = again.rest, again.source(), True
        return feed

    def register_idle(self) -> None:
        """A validation loader that the run never reached may hold offenders too."""
        for loader, _ in self._built_at.items():
            if hasattr(loader, "collate_fn"):
                self._feed(loader)


def _opened(fetched: Fetched) -> Any:
    if isinstance(fetched.error, private.ExceptionWrapper):
        fetched.error.reraise()
    if fetched.error is not None:
        raise fetched.error
    return fetched.batch


def _has_plain_samplers(loader: Any) -> bool:
    samplers = (
        loader.sampler,
        loader.batch_sampler,
        getattr(loader.batch_sampler, "sampler", None),
    )
    return all(s is None or type(s).__module__.startswith("torch.") for s in samplers)


def _length(sized: Any) -> int | None:
    try:
        # Not len(loader): on a stream that arms a warning which the script would not have seen.
        if isinstance(sized, DataLoader) and isinstance(sized.dataset, IterableDataset):
            return -(-len(sized.dataset) // (sized.batch_size or 1))
        return len(sized)
    except (TypeError, NotImplementedError):
        return None
