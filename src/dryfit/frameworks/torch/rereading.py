"""Read a DataLoader's samples again after a failure, with workers set up as the script's were."""

from __future__ import annotations

import io
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, default_convert, get_worker_info

from dryfit.evidence.data import Row
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.fetching import CollateProxy, Fetched, Fetching, underlying
from dryfit.system.processes import CAN_FORK_LIBRARIES
from dryfit.tracing.data.feeds import FeedState, failed_row
from dryfit.tracing.data.sources import Item, Source
from dryfit.tracing.session import Session

_CHUNK = 32
_WORTH_WORKERS = 10 * _CHUNK


class Rereader:
    def __init__(self, session: Session, fetching: Fetching, feed: FeedState, loader: Any) -> None:
        self._session, self._fetching, self._feed = session, fetching, feed
        self._dataset, self._collate = loader.dataset, loader.collate_fn or default_convert
        self._workers, self._set_up = loader.num_workers, loader.worker_init_fn
        self._context = loader.multiprocessing_context
        self._streams = isinstance(self._dataset, IterableDataset)

    def source(self) -> Source:
        def collate(samples: list[Any]) -> Any:
            return self._collate(samples if self._feed.batched else samples[0])

        positions = None if self._streams else self._positions
        owner = underlying(self._dataset, [])[0]
        return Source(self._items, collate, positions, self._supplying, owner)

    def rest(self) -> Iterator[Row]:
        """A stream starts over."""
        has_read, number = self._session.feeds.sample_log.has, self._feed.info.dataset
        unread = [] if self._streams else [p for p in self._positions() if not has_read(number, p)]
        row = None
        for row, _ in self._items(unread, with_values=False):
            yield row
        if self._streams and row is not None and row.error:
            raise RuntimeError("the stream has died")

    def _positions(self) -> list[int]:
        return [*map(int, underlying(self._dataset, range(len(self._dataset)))[1])]

    def _items(self, positions: Sequence[int], *, with_values: bool = True) -> Iterator[Item]:
        if not (self._streams or positions):
            return
        task = _Task(with_values, underlying(self._dataset, [])[0], self._set_up)
        # A stream may share itself out among its workers, and a data set may open its store in one.
        is_needed = self._streams or self._set_up is not None or self._fails_here(task)
        is_worth_it = len(positions) > _WORTH_WORKERS and CAN_FORK_LIBRARIES
        if not self._workers or not (is_needed or is_worth_it):
            found = task.read(self._fetching, positions)
        else:
            found = self._in_workers(task, positions)
        while True:
            with self._session.recorder.paused():
                item = next(found, None)
            if item is None:
                return
            yield item

    def _fails_here(self, task: _Task) -> bool:
        """Whether samples that loaded in the script's workers fail to in this process."""
        log, number = self._session.feeds.sample_log, self._feed.info.dataset
        if not self._workers:
            return False
        failed = {row.position for row in log.failed(number)}
        loaded = (p for p in self._positions() if log.has(number, p) and p not in failed)
        return any(
            item.row.error for item in task.read(self._fetching, [*itertools.islice(loaded, 1)])
        )

    def _in_workers(self, task: _Task, positions: Sequence[int]) -> Iterator[Item]:
        context = self._context or ("fork" if CAN_FORK_LIBRARIES else None)
        reader: Any = (
            _Stream(task, self._dataset)
            if self._streams
            else _Chunks(task, self._dataset, positions)
        )
        loader = DataLoader(
            reader,
            batch_size=None,
            num_workers=self._workers,
            collate_fn=_packed,
            worker_init_fn=_set_up_worker,
            multiprocessing_context=context,
        )
        for packed in loader:
            yield from pickle.loads(packed)  # written by `_packed`, in dryfit's own workers

    def _is_like_own(self, dataset: Any) -> bool:
        """The loop's own line may build the data set."""
        own = self._dataset
        return dataset is own or (
            type(dataset) is type(own) and (self._streams or len(dataset) == len(own))
        )

    @contextmanager
    def _supplying(self, draw: Callable[[], Any]) -> Iterator[None]:
        def start(original: Any, loader: Any) -> Any:
            is_own = self._is_like_own(loader.dataset)
            return (draw() for _ in itertools.count()) if is_own else original(loader)

        def advance(original: Any, iterator: Any) -> Any:
            return draw() if private.dataset_of(iterator) is self._dataset else original(iterator)

        patches, learns = self._session.patches, self._feed.phase == "train"
        with patches.briefly(), torch.set_grad_enabled(learns or self._feed.phase is None):
            patches.wrap(DataLoader, "__iter__", start)
            patches.wrap(private.LoaderIterator, "__next__", advance)
            yield


@dataclass
class _Task:
    """What a worker is to do. It is pickled for one that is spawned."""

    with_values: bool
    dataset: Any
    set_up: Callable[[int], None] | None

    def read(self, fetching: Fetching, positions: Sequence[int]) -> Iterator[Item]:
        proxy, rows = CollateProxy(None), list[Row]()
        if isinstance(self.dataset, IterableDataset):
            with suppress(Exception):
                for sample in fetching.stream(iter(self.dataset), proxy, rows):
                    yield Item(rows.pop(), sample if self.with_values else None)
            yield from map(Item, rows)
            return
        for position in positions:
            fetched, sample = Fetched(), None
            try:
                sample = fetching.load(self.dataset, [position], proxy, fetched)[0]
            except Exception as error:
                fetched.rows = fetched.rows or [failed_row(position, (), error)]
            yield from (Item(row, sample if self.with_values else None) for row in fetched.rows)


@dataclass
class _Chunks:
    task: _Task
    dataset: Any
    positions: Sequence[int]

    def __len__(self) -> int:
        return -(-len(self.positions) // _CHUNK)

    def __getitem__(self, number: int) -> list[Item]:
        chunk = self.positions[number * _CHUNK : (number + 1) * _CHUNK]
        return [*self.task.read(Fetching.installed, chunk)]


@dataclass
class _Stream(IterableDataset):  # type: ignore[misc]
    task: _Task
    dataset: Any

    def __iter__(self) -> Iterator[list[Item]]:
        items = self.task.read(Fetching.installed, ())
        while chunk := list(itertools.islice(items, _CHUNK)):
            yield chunk


def _set_up_worker(worker: int) -> None:
    """The script's code looks for its own data set in the worker's info."""
    info = get_worker_info()
    reader = info.dataset
    object.__setattr__(info, "dataset", reader.dataset)
    if reader.task.set_up is not None:
        reader.task.set_up(worker)


class _Packer(pickle.Pickler):
    """PyTorch would keep a file open for each tensor, and would send a view's whole storage."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor or value.layout is not torch.strided:
            return NotImplemented
        return value.detach().clone().__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _packed(items: list[Item]) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer, pickle.HIGHEST_PROTOCOL).dump(items)
    return buffer.getvalue()
