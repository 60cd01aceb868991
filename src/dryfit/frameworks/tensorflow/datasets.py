"""Follow tf.data: the passes that a script makes, and the generators behind them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from dryfit.evidence import messages
from dryfit.evidence.graph import Op, Stack
from dryfit.frameworks.tensorflow import private, replicas
from dryfit.frameworks.tensorflow.pipelines import Walk, batching_stage, rebatched, stages
from dryfit.frameworks.tensorflow.signatures import first_misfit
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import FeedState, SampleReader
from dryfit.tracing.data.sources import Source
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_BATCHING_ERROR = re.compile(r"Cannot batch|to the batch|pad to a smaller|same rank as the padded")
_BATCHES_FOR_KERAS_TO_INFER = 2
# Code that builds pipelines of its own around the user's. Some of those cannot be read alone.
_ADAPTING = re.compile(r"data_adapter|python/distribute/|multi_device_iterator")


def install(session: Session, _: Any) -> None:
    follow(session, Datasets(session))


def follow(session: Session, datasets: Datasets) -> None:
    session.adapters["tf.data"] = datasets
    session.patches.wrap(private.DatasetV2, "__init__", datasets.note_construction)
    session.patches.wrap(private.DatasetV2, "from_generator", datasets.wrap_generator)
    session.patches.wrap(private.DatasetV2, "__iter__", datasets.begin_pass)
    session.patches.wrap(private.OwnedIterator, "__next__", datasets.next_batch)
    session.patches.wrap(private.DistributedDataset, "__iter__", datasets.begin_pass)
    session.patches.wrap(private.DistributedIterator, "__next__", datasets.next_batch)
    session.idle_feed_finders.append(datasets.register_idle)


@dataclass
class Pass:
    feed: FeedState
    repeated: bool  # the same line has made a whole pass before
    site: tuple[FeedState, Stack]


class Datasets:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._built_at: SideTable[Stack] = SideTable()
        self._generators: SideTable[Callable[[], Iterator[Any]]] = SideTable()
        self._numbers: SideTable[int] = SideTable()
        self._count = itertools.count(1)
        self._passes: SideTable[Pass] = SideTable()
        self._whole: set[tuple[FeedState, Stack]] = set()
        # What first went wrong in a generator. TensorFlow reports it later, as text.
        self._mishap: Exception | Op | None = None

    def note_construction(self, original: Any, dataset: Any, /, *args: Any, **kwargs: Any) -> None:
        """Padding and `drop_remainder` are set where the pipeline was built."""
        original(dataset, *args, **kwargs)
        adapting = (
            _ADAPTING.search(slashed(frame.f_code.co_filename)) for frame, _ in frames.callers()
        )
        if not self._session.ending and not any(adapting):
            self._built_at.set(dataset, frames.user_stack())

    def register_idle(self) -> None:
        """A validation set that the run never reached may hold offenders too."""
        used = {id(stage) for anchor, _ in self._numbers.items() for stage in stages(anchor)}
        for dataset, _ in self._built_at.items():
            if batching_stage(dataset) is dataset and id(dataset) not in used:
                if not tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)):
                    self.feed(dataset)

    def wrap_generator(self, original: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The generator runs on TensorFlow's threads, where its exceptions are lost."""
        if not callable(generator):
            return original(generator, *args, **kwargs)
        at, inferred = frames.user_stack(), frames.is_called_from("keras")
        signature: list[Any] = []

        def watched(*given: Any) -> Iterator[Any]:
            try:
                for value in generator(*given):
                    self._check(value, signature[0], at, inferred)
                    yield value
            except Exception as error:
                self._mishap = self._mishap or error
                raise

        dataset = original(watched, *args, **kwargs)
        signature.append(dataset.element_spec)
        arguments = kwargs.get("args") or ()
        self._generators.set(
            dataset, lambda: iter(generator(*(tf.constant(value).numpy() for value in arguments)))
        )
        return dataset

    def _check(self, value: Any, signature: Any, at: Stack, inferred: bool) -> None:
        with self._session.bookkeeping("checking a generator's signature"):
            batches = _BATCHES_FOR_KERAS_TO_INFER * inferred
            if self._mishap is None and (call := first_misfit(value, signature, batches)):
                op = self._session.recorder.op(call)
                self._mishap = dataclasses.replace(op, at=at, library=None)

    def feed(self, dataset: Any) -> FeedState:
        dataset = private.undistributed(dataset)
        batching = batching_stage(dataset)
        anchor = dataset if batching is None else batching
        number = self._numbers.get(anchor) or self._numbers.set(anchor, next(self._count))
        size = None if batching is None else private.batch_size_of(batching)
        samples = None if batching is None else _distinct(private.upstream(batching)[0])
        batches = int(dataset.cardinality())
        if batches == tf.data.INFINITE_CARDINALITY:  # a pass ends where the data starts to repeat
            batches = -(-samples // size) if samples and size else -1
        feed = self._session.feeds.find(
            "tf.data",
            self._built_at.get(anchor) or (),
            batches=batches if batches >= 0 else None,
            length=samples,
            batch_size=size,
            dataset=("tf.data", number),
        )
        feed.restarts, feed.batched = True, batching is not None
        feed.finite = not any(map(self._generators.get, stages(dataset)))
        feed.read_rest = self._reader(dataset, feed)
        if self._session.reruns:
            feed.source = Source(
                lambda _: Walk(self._session, self._generators.get).items(dataset),
                functools.partial(rebatched, dataset),
                supplying=functools.partial(self._supplying, dataset, feed),
            )
        return feed

    @contextmanager
    def _supplying(self, dataset: Any, feed: FeedState, draw: Callable[[], Any]) -> Iterator[None]:
        def start(original: Any, own: Any) -> Any:
            is_own = own.element_spec == dataset.element_spec  # the loop's line may build it anew
            return (draw() for _ in itertools.count()) if is_own else original(own)

        def advance(original: Any, iterator: Any) -> Any:
            current = self._passes.get(iterator)
            return draw() if current and current.feed is feed else original(iterator)

        with self._session.patches.briefly():
            self._session.patches.wrap(private.DatasetV2, "__iter__", start)
            self._session.patches.wrap(private.OwnedIterator, "__next__", advance)
            yield

    def _reader(self, dataset: Any, feed: FeedState) -> SampleReader:
        return lambda: Walk(self._session, self._generators.get).rows(dataset, feed)

    whole = staticmethod(replicas.whole)

    def explain(self, error: Exception, feed: FeedState) -> None:
        """Note on an iterator's error what the pipeline was doing."""
        note, mishap, self._mishap = note_on(error), self._mishap, None
        note.delivery = self._session.feeds.undelivered(feed)
        batching = _BATCHING_ERROR.search(messages.gist(str(error)))
        note.stage = "batching" if batching else "sample"
        if batching:
            note.op = Op("batch", "batch", at=feed.info.built_at)
        elif isinstance(mishap, Op):
            note.op = mishap
        else:
            note.twin = mishap

    def begin_pass(self, original: Any, dataset: Any) -> Any:
        session = self._session
        in_main = threading.current_thread() is threading.main_thread()
        busy = session.ending or session.steps.managed or session.recorder.thread.paused
        with session.recorder.paused():  # a strategy starts passes of its own in there
            iterator = original(dataset)
        if busy or not in_main or not tf.executing_eagerly() or frames.is_called_from("keras", 12):
            return iterator
        with session.bookkeeping("following a tf.data pipeline"):
            feed = self.feed(dataset)
            feed.begin_pass()
            site = (feed, frames.user_stack())
            self._passes.set(iterator, Pass(feed, site in self._whole, site))
        return iterator

    def next_batch(self, original: Any, iterator: Any) -> Any:
        current, session = self._passes.get(iterator), self._session
        if current is None or session.probing or not tf.executing_eagerly():
            return original(iterator)
        feed = current.feed
        if current.repeated and feed.position and session.shortens_pass(feed):
            session.steps.mark_pass_shortened()
            raise StopIteration
        try:
            with session.recorder.paused():
                value = original(iterator)
        except StopIteration:
            self._whole.add(current.site)
            session.end_pass(feed)
            raise
        except Exception as error:
            with session.bookkeeping("describing a tf.data error"):
                self.explain(error, feed)
            raise
        with session.bookkeeping("describing a batch"):
            session.recorder.label(value, session.deliver(feed, replicas.whole(value)))
        return value


def _distinct(dataset: Any) -> int | None:
    """How many elements it has before any endless repeat."""
    counts = (int(stage.cardinality()) for stage in stages(dataset))
    count = next((n for n in counts if n != tf.data.INFINITE_CARDINALITY), -1)
    return count if count >= 0 else None
