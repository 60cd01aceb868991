"""Follow whatever is handed to `fit`, `evaluate` or `predict`."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dryfit.evidence.attributes import Join
from dryfit.evidence.data import Field, Row
from dryfit.frameworks.keras import rereading
from dryfit.tracing import frames
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.data.feeds import FeedState, failed_row, files_by_row, rows_of_batch
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_DEFAULT_BATCH_SIZE = 32


@dataclass
class Feeding:
    """One call's data, from its first batch to its last epoch."""

    feed: FeedState
    arrays: dict[str, Any] = field(default_factory=dict)  # where the data is plain arrays
    has_whole_pass: bool = False


class Feedings:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._numbers: SideTable[int] = SideTable()
        self._count = itertools.count(1)
        self._describer = session.feeds.new_describer()
        self._followed: SideTable[FeedState] = SideTable()
        self._wrapped: SideTable[bool] = SideTable()

    def begin(self, x: Any, y: Any, batch_size: int | None) -> tuple[Feeding, Any]:
        """The feeding, and what to hand Keras in place of `x`."""
        if hasattr(x, "element_spec") and hasattr(x, "cardinality"):
            return Feeding(self._session.adapters["tf.data"].feed(x)), x
        given = {key: a for key, a in arrays.leaves((x, y)) if arrays.is_array(a)}
        if given or hasattr(x, "iloc"):
            length = (
                len(x) if hasattr(x, "iloc") else (*arrays.shape_of(arrays.arrays_in(x)[0]), 0)[0]
            )
            size = batch_size or _DEFAULT_BATCH_SIZE
            feed = self._feed("arrays", None, length, size)
            feed.source = rereading.of_arrays(x, y, length) if self._session.reruns else None
            return Feeding(feed, given), x
        if inspect.isgenerator(x):
            feed = self._feed("generator", x)
            proxy = _GeneratorProxy(self._session, feed, x, self._describer)
            feed.itemised, feed.read_rest = True, proxy.rest
            return Feeding(feed), proxy.batches()
        feed = self._feed(type(x).__name__, x)
        if hasattr(x, "collate_fn"):
            feed.itemised, feed.read_rest = True, lambda: iter(())  # its own adapter counts it
        elif hasattr(x, "__getitem__") and self._session.reruns:
            feed.restarts = feed.finite = True
            feed.read_rest = functools.partial(self._read_all, feed, x)
            feed.source = rereading.of_batches(self._session, feed, x)
        elif frames.is_users(getattr(type(x), "__getitem__", None)):
            feed.itemised = True
            self._followed.set(x, feed)
            if self._wrapped.get(type(x)) is None:
                self._wrapped.set(type(x), True)
                self._session.patches.wrap(type(x), "__getitem__", self._get_batch)
        return Feeding(feed), x

    def explain(self, error: Exception, feeding: Feeding) -> None:
        """Note on an error that it arose while a batch was being made."""
        session = self._session
        with session.bookkeeping("describing a data error"):
            if "tf.data" in session.adapters and type(error).__module__.startswith("tensorflow"):
                session.adapters["tf.data"].explain(error, feeding.feed)
            note = note_on(error)
            note.stage = note.stage or "sample"
            note.delivery = note.delivery or session.feeds.undelivered(feeding.feed)

    def _feed(
        self, kind: str, owner: Any, length: int | None = None, size: int | None = None
    ) -> FeedState:
        number = None
        if owner is not None:
            number = self._numbers.get(owner) or self._numbers.set(owner, next(self._count))
        return self._session.feeds.find(
            kind,
            frames.user_stack(),
            batches=None,
            length=length,
            batch_size=size,
            dataset=number and ("keras", number),
        )

    def _get_batch(self, original: Any, batches: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A PyDataset that may not be read again has its samples noted as Keras reads them."""
        session, feed = self._session, self._followed.get(batches)
        if feed is None or session.files.is_collecting:
            return original(batches, *args, **kwargs)
        with session.files.collecting() as files:
            try:
                batch = original(batches, *args, **kwargs)
            except Exception as error:
                note_on(error).files = tuple(files)
                raise
        with session.bookkeeping("describing a PyDataset's batch"):
            rows = rows_of_batch(self._describer, batch, files, None)
            if not files and args and type(args[0]) is int:
                start = args[0] * max(len(rows), feed.usual_size or 0)
                rows = [row._replace(position=start + n) for n, row in enumerate(rows)]
            session.feeds.enter(feed, rows, session.files.read_at)
        return batch

    def _read_all(self, feed: FeedState, batches: Any) -> Iterator[Row]:
        """Every sample of a PyDataset or Sequence. One bad batch does not end the search."""
        count = getattr(batches, "num_batches", None) or len(batches)
        start = 0
        for number in range(count):
            with self._session.files.collecting() as files:
                try:
                    batch = batches[number]
                    rows = rows_of_batch(self._describer, batch, files, start)
                    self._session.stray_ids.batch(rows, batch)
                except Exception as error:
                    rows = _rows_of_error(self._session, error, files, start)
                    if rows[0].error:
                        rows = rereading.one_by_one(self._session, feed, batches, number) or [
                            rows[0]._replace(record=None if files else f"batch {number}")
                        ]
            start += max(len(rows), feed.usual_size or 0)
            yield from rows


class _GeneratorProxy:
    """Stands between a generator and Keras, since a generator cannot be read twice."""

    def __init__(
        self, session: Session, feed: FeedState, generator: Any, describer: Describer
    ) -> None:
        self._session, self._feed, self._describer = session, feed, describer
        self._generator = generator
        self._lock = threading.Lock()  # TensorFlow reads it from another thread
        self._position = 0
        self._has_failed = False

    def batches(self) -> Iterator[Any]:
        while (made := self._next()) is not None:
            batch, rows = made
            if self._session.feeds.wants_samples(self._feed) or self._session.ending:
                self._session.feeds.enter(self._feed, rows, self._session.files.read_at)
            yield batch

    def rest(self) -> Iterator[Row]:
        while (made := self._next()) is not None:
            yield from made[1]
        if self._has_failed:
            raise RuntimeError("the generator has died")

    def _next(self) -> tuple[Any, list[Row]] | None:
        session, rows = self._session, []
        with self._lock, session.files.collecting() as files, session.recorder.paused():
            try:
                batch = next(self._generator)
            except StopIteration:
                return None
            except Exception as error:
                self._has_failed = True
                note = note_on(error)
                note.stage, note.files = "sample", tuple(files)
                raise
            if session.feeds.wants_samples(self._feed) or session.ending:
                with session.bookkeeping("describing a generator's batch"):
                    # An endless generator repeats its samples, and only their files show it.
                    start = None if files else self._position
                    rows = rows_of_batch(self._describer, batch, files, start)
                    if session.replays:
                        number = self._feed.info.dataset
                        session.non_finite.note_rows(number, batch, rows.__getitem__, len(rows))
            self._position += len(rows)
        return batch, rows


def _rows_of_error(session: Session, error: Exception, files: list[str], start: int) -> list[Row]:
    """Where stacking failed, its operands are the samples; otherwise blame the last file."""
    note_on(error).files = tuple(files)
    op = session.failures.describe(list(chain(error))).op
    if op is None or not op.get(Join).stacks or not op.inputs:
        return [failed_row(None, files[-1:], error)]
    shares = files_by_row(files, len(op.inputs))
    return [
        Row(start + n, own, (Field("", tensor.shape, tensor.dtype),))
        for n, (tensor, own) in enumerate(zip(op.inputs, shares, strict=True))
    ]
