"""What an adapter offers so that a feed's samples can be had one by one, and batched at will."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from dryfit.evidence.data import Row
from dryfit.tracing.graph import arrays


class Unfed(BaseException):
    """A trial could not be made as the script would have. None of its handlers may catch this."""


class Item(NamedTuple):
    """A sample with its row. It has no value where the row has an error."""

    row: Row
    value: Any = None


@dataclass
class Source:
    # The samples at some positions. Where there are no `positions`, it gives all from the start.
    read: Callable[[Sequence[int]], Iterator[Item]]
    collate: Callable[[list[Any]], Any]
    positions: Callable[[], list[int]] | None = None
    # Inside this, the feed gives the script whatever batch the function returns.
    supplying: Callable[[Callable[[], Any]], AbstractContextManager[object]] | None = None
    owner: Any = None  # the script's data set, which may hold the records behind the samples
    whole: Any = None  # all samples as one batch, where they are rows of arrays in memory
    start: int = 0  # the position of the first of those rows


def mapped(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies a function to the leaves of containers that are built alike."""
    if isinstance(first, Mapping):
        return {key: mapped(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, (tuple, list)):
        parts = [mapped(function, *leaves) for leaves in zip(first, *others, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)
    return None if first is None else function(first, *others)


def stacked(stack: Callable[[Any], Any], samples: list[Any]) -> Any:
    """For a feed whose own batching cannot be called, and may have padded them."""
    try:
        return mapped(lambda *leaves: stack(leaves), *samples)
    except Exception as error:
        raise Unfed from error


def row_of(batch: Any, n: int) -> Any:
    return mapped(lambda leaf: leaf[n] if arrays.is_array(leaf) else leaf, batch)
