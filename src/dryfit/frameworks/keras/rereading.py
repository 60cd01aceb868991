"""Take the samples of what was handed to `fit` one by one, and put them to a step again."""

from __future__ import annotations

import copy
import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from dryfit.evidence.data import Row
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import FeedState, failed_row, rows_of_batch
from dryfit.tracing.data.sources import Item, Source, Unfed, mapped, row_of, stacked
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session


def of_arrays(x: Any, y: Any, length: int) -> Source:
    start, whole = _start_of(x), (x, y)
    values = functools.cache(lambda: mapped(sys.modules["numpy"].asarray, whole))

    def read(positions: Sequence[int]) -> Iterator[Item]:
        return (Item(Row(at, (), ()), row_of(values(), at - start)) for at in positions)

    return Source(read, _stack, lambda: [*range(start, start + length)], whole=whole, start=start)


def _start_of(x: Any) -> int:
    """`validation_split` takes the last rows of the script's arrays."""
    for frame, _ in itertools.islice(frames.callers(), 16):
        if frame.f_code.co_name == "fit" and frame.f_locals.get("validation_split"):
            names = frame.f_locals
            if names.get("val_x") is x and (rest := arrays.arrays_in(names.get("x"))):
                return len(rest[0])
    return 0


def of_batches(session: Session, feed: FeedState, batches: Any) -> Source:
    """For a PyDataset or a Sequence."""

    def read(_: Sequence[int]) -> Iterator[Item]:
        start = 0
        for number in range(getattr(batches, "num_batches", None) or len(batches)):
            items: list[Item] = []
            with suppress(Exception), session.files.collecting() as files:
                batch = batches[number]
                rows = rows_of_batch(feed.describer, batch, files, start)
                items += (Item(row, row_of(batch, n)) for n, row in enumerate(rows))
            start += max(len(items), feed.usual_size or 0)
            yield from items

    return Source(read, _stack)


def one_by_one(session: Session, feed: FeedState, batches: Any, number: int) -> list[Row]:
    """The rows of a batch that cannot be made, from a copy whose batch size is 1, if that tells."""
    size, rows = feed.usual_size or getattr(batches, "batch_size", 0), list[Row]()
    names = [n for n, value in vars(batches).items() if type(value) is int and value == size]
    names = [name for name in names if re.search("batch|^bs$", name, re.IGNORECASE)]
    single = copy.copy(batches)
    vars(single).update(dict.fromkeys(names, 1))
    for position in range(number * size, (number + 1) * size) if names else ():
        with session.files.collecting() as files:
            try:
                rows += rows_of_batch(feed.describer, single[position], files, position)
            except Exception as error:
                rows.append(failed_row(position, files, error))
    if number == len(batches) - 1:  # it may be short
        rows = [row for row in rows if (row.position or 0) < len(single)]
    return rows if len(rows) <= size and 0 < 2 * sum(bool(r.error) for r in rows) < size else []


def rerun(session: Session, on_batch: Callable[[Any], object], data: Any) -> Callable[[Any], None]:
    """`data` is a batch as Keras hands it to the step, which the new one is made to resemble."""

    def converted(like: Any, new: Any) -> Any:
        return sys.modules["keras"].ops.convert_to_tensor(new, arrays.dtype_of(like))

    def run(batch: Any) -> None:
        try:
            given = tuple(part for part in batch if part is not None)
            tensors = mapped(converted, tuple(data)[: len(given)], given)
        except Exception as error:
            raise Unfed from error
        with session.steps.managing(), session.recorder.paused():
            on_batch(tensors)

    return run


def _stack(samples: list[Any]) -> Any:
    return stacked(sys.modules["numpy"].stack, samples)
