"""Follow DataLoaders: their passes, batches and samples."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from dryfit.evidence.data import Row
from dryfit.evidence.graph import Stack
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.fetching import CollateProxy, Fetched, Fetching, underlying
from dryfit.system.paths import slashed
from dryfit.system.processes import CAN_FORK_LIBRARIES
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import FeedState
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_SEARCH_CHUNK = 32


def install(session: Session, _: Any) -> None:
    loaders = Loaders(session)
    session.patches.wrap(private.MapFetcher, "fetch", loaders.fetching.fetch)
    session.patches.wrap(private.StreamFetcher, "fetch", loaders.fetching.fetch)
    session.patches.wrap(private.LoaderIterator, "__init__", loaders.swap_collate)
    session.patches.wrap(private.LoaderIterator, "__next__", loaders.unwrap)
    session.patches.wrap(DataLoader, "__init__", loaders.note_construction)
    session.patches.wrap(DataLoader, "__iter__", loaders.begin_pass)
    session.patches.on_undo(loaders.release)
    session.idle_feed_finders.append(loaders.register_idle)


@dataclass
class Ends:
    """The first and last batch of a whole pass, to stand for later ones at the same place."""

    first: Fetched | None = None
    last: Fetched | None = None


@dataclass
class Pass:
    feed: FeedState
    ends: Ends
    latest: Fetched | None = None
    rest: Iterator[Fetched] | None = None  # set once the pass has been shortened

    def keep(self, fetched: Fetched) -> None:
        self.latest = _duplicate(fetched)
        self.ends.first = self.ends.first or self.latest
        if self.feed.position == self.feed.batches and self.rest is None:
            self.ends.last = self.latest


class Loaders:
    def __init__(self, session: Session) -> None:
        self.fetching = Fetching(session)
        self._session = session
        self._built_at: SideTable[Stack] = SideTable()
        self._datasets: SideTable[int] = SideTable()
        self._numbers = itertools.count(1)
        self._passes: SideTable[Pass] = SideTable()
        self._ends: dict[tuple[FeedState, Stack], Ends] = {}

    def note_construction(self, original: Any, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        """`drop_last` and `collate_fn` are changed where the loader was built."""
        original(loader, *args, **kwargs)
        if not frames.is_called_from("keras"):
            self._built_at.set(loader, frames.user_stack())

    def swap_collate(self, original: Any, iterator: Any, loader: Any) -> None:
        """Swaps the iterator's collate function, so the loader itself stays as it was built."""
        original(iterator, loader)
        own = type(iterator).__module__ == private.LoaderIterator.__module__
        if own and self._is_followed(loader):
            private.set_collate(
                iterator,
                CollateProxy(private.collate_of(iterator), self._session.feeds.new_describer()),
            )

    def _is_followed(self, loader: Any) -> bool:
        if not self._session.replays and not frames.is_called_from("keras", 12):
            # It may have been built before the watch began.
            self._built_at.set(loader, self._built_at.get(loader) or ())
        return self._built_at.get(loader) is not None and not self._session.ending

    def release(self) -> None:
        """Workers that outlive the patches go on sending `Fetched` batches."""
        for iterator, _ in self._passes.items():
            private.unwrap_batches(
                iterator, lambda got: _opened(got) if isinstance(got, Fetched) else got
            )

    def begin_pass(self, original: Any, loader: Any) -> Any:
        session, current = self._session, None
        if self._is_followed(loader):
            with session.bookkeeping("following a DataLoader"):
                feed = self._feed(loader)
                feed.begin_pass()
                callers = itertools.islice(frames.callers(), 8)
                feed.in_order = any(
                    "/accelerate/" in slashed(f.f_code.co_filename) for f, _ in callers
                )
                current = Pass(feed, self._ends.setdefault((feed, frames.user_stack()), Ends()))
        if current is None:
            return original(loader)
        if (
            current.ends.first
            and current.ends.last
            and session.shortens_pass(current.feed, at_start=True)
        ):
            session.steps.mark_pass_shortened()
            current.rest = iter([current.ends.first, current.ends.last])
            return _Shortened(self, current)
        with session.recorder.paused():
            iterator = original(loader)
        self._passes.set(iterator, current)
        return iterator

    def unwrap(self, original: Any, iterator: Any) -> Any:
        current, session = self._passes.get(iterator), self._session
        if current is None:
            fetched = original(iterator)
            return _opened(fetched) if isinstance(fetched, Fetched) else fetched
        has_more = current.rest is None and current.feed.position != current.feed.batches
        if (
            has_more
            and session.shortens_pass(current.feed)
            and current.ends.last
            and current.latest
        ):
            session.steps.mark_pass_shortened()
            current.rest = iter([current.ends.last])
        if current.rest is not None:
            return self.next_kept(current)
        try:
            with session.recorder.paused():
                fetched = original(iterator)
        except StopIteration:
            current.ends.last = current.ends.last or current.latest
            session.end_pass(current.feed)
            raise
        return self._deliver(current, fetched if isinstance(fetched, Fetched) else Fetched(fetched))

    def next_kept(self, current: Pass) -> Any:
        fetched = next(current.rest or iter(()), None)
        if fetched is None:
            self._session.end_pass(current.feed)
            raise StopIteration
        return self._deliver(current, _duplicate(fetched))

    def _deliver(self, current: Pass, fetched: Fetched) -> Any:
        session, feed = self._session, current.feed
        with session.bookkeeping("describing a batch"), private.untraced():
            if session.feeds.wants_samples(feed):
                session.feeds.enter(feed, fetched.rows, fetched.read_at)
            if fetched.error is None:
                delivery = session.deliver(feed, fetched.batch, fetched.rows)
                session.recorder.label(fetched.batch, delivery)
                if session.plan.shorten:
                    current.keep(fetched)
        try:
            return _opened(fetched)
        except Exception as error:
            note = note_on(error)
            note.stage, note.captured = fetched.stage, fetched.captured
            note.delivery = session.feeds.undelivered(feed, fetched.rows)
            feed.position += 1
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
        )
        feed.itemised = loader.batch_sampler is not None
        if feed.itemised and reruns:
            feed.restarts, feed.finite = streams, feed.batches is not None
            reread = self._reread_stream if streams else self._read_the_rest
            feed.read_rest = functools.partial(reread, feed, loader.dataset, loader.num_workers)
        return feed

    def register_idle(self) -> None:
        """A validation loader that the run never reached may hold offenders too."""
        for loader, _ in self._built_at.items():
            if hasattr(loader, "dataset"):
                self._feed(loader)

    def _read_the_rest(self, feed: FeedState, dataset: Any, workers: int) -> Iterator[Row]:
        base, positions = underlying(dataset, range(len(dataset)))
        sample_log, number = self._session.feeds.sample_log, feed.info.dataset
        unread = [p for p in positions if not sample_log.has(number, int(p))]
        reader = _RowReader(self.fetching, base, unread)
        many = workers if len(unread) > 10 * _SEARCH_CHUNK and CAN_FORK_LIBRARIES else 0
        context = "fork" if many else None
        loader = DataLoader(
            reader,
            _SEARCH_CHUNK,
            num_workers=many,
            collate_fn=list,
            multiprocessing_context=context,
        )
        with self._session.recorder.paused():
            for chunk in loader:
                yield from itertools.chain.from_iterable(chunk)

    def _reread_stream(self, _: FeedState, dataset: Any, __: int) -> Iterator[Row]:
        rows: list[Row] = []
        try:
            for _sample in self.fetching.stream(iter(dataset), CollateProxy(None), rows):
                yield rows.pop()
        except Exception:
            yield from rows
            raise


class _RowReader:
    """A data set whose items are the rows of another's samples, and which never raises."""

    def __init__(self, fetching: Fetching, dataset: Any, positions: list[Any]) -> None:
        self._fetching = fetching
        self._dataset, self._positions, self._proxy = dataset, positions, CollateProxy(None)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: int) -> list[Row]:
        fetched = Fetched()
        with suppress(Exception):
            self._fetching.load(self._dataset, [self._positions[index]], self._proxy, fetched)
        return list(fetched.rows)


class _Shortened:
    """A pass that starts no workers and gives only the batches that were kept."""

    def __init__(self, loaders: Loaders, current: Pass) -> None:
        self._loaders, self._pass = loaders, current

    def __iter__(self) -> _Shortened:
        return self

    def __next__(self) -> Any:
        return self._loaders.next_kept(self._pass)

    def __len__(self) -> int:
        return self._pass.feed.batches or 0


def _opened(fetched: Fetched) -> Any:
    if isinstance(fetched.error, private.ExceptionWrapper):
        fetched.error.reraise()
    if fetched.error is not None:
        raise fetched.error
    return fetched.batch


def _duplicate(fetched: Fetched) -> Fetched:
    """Scripts pop keys from their batches, so a kept one needs its own container."""
    is_container = isinstance(fetched.batch, list) or hasattr(fetched.batch, "keys")
    return Fetched(copy.copy(fetched.batch) if is_container else fetched.batch, fetched.rows)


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
