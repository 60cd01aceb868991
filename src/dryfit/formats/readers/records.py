"""Collect the records of one file in a few bytes each."""

from __future__ import annotations

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, MutableSequence, Sequence
from itertools import count, repeat
from typing import Any

from dryfit.evidence.survey import Container, Item, Lengths, PathColumn

_MOST_LONGEST = 200


class Records:
    def __init__(self, format: str, *, named: bool = False) -> None:
        self._format = format
        self._known: dict[Item, int] = {}
        self._codes = array("I")
        self._names: MutableSequence[Any] | None = array("q") if named else None
        self._lengths: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self.skipped: dict[str, None] = {}  # the keys that were not looked at

    def __len__(self) -> int:
        return len(self._codes)

    def add(self, item: Item, name: object = None) -> None:
        self._codes.append(self._known.setdefault(item, len(self._known)))
        if self._names is not None:
            try:
                self._names.append(name)
            except (TypeError, OverflowError):  # not all are plain numbers
                self._names = list(self._names)
                self._names.append(name)

    def measure(self, key: str, lengths: Iterable[int]) -> None:
        """Note the lengths of the next records. In their items, they would make all differ."""
        known = self._lengths[key]
        if len(known) < len(self._codes):
            known.extend(repeat(0, len(self._codes) - len(known)))
        if len(known) == len(self._codes):  # or one record has this key twice
            known.extend(lengths)

    def finish(self, *columns: PathColumn, keep: Callable[[Item], Item] | None = None) -> Container:
        """`keep` gives the part of each item that is to be kept."""
        items = list(map(keep, self._known) if keep else self._known)
        lengths = {key: _summed_up(each) for key, each in self._lengths.items()}
        return Container(
            self._format, items, self._codes, self._names, columns, lengths, tuple(self.skipped)
        )


def _summed_up(lengths: Sequence[int]) -> Lengths:
    counts: Counter[int] = Counter()
    for length, times in Counter(lengths).items():
        if length:
            counts[length - length % 10 ** max(len(str(length)) - 2, 0)] += times
    return Lengths(counts, heapq.nlargest(_MOST_LONGEST, zip(lengths, count())))
