"""Collect the records of one file in a few bytes each."""

from __future__ import annotations

from array import array
from collections.abc import Callable, MutableSequence
from typing import Any

from dryfit.evidence.survey import Container, Item, PathColumn


class Records:
    def __init__(self, format: str, *, named: bool = False) -> None:
        self._format = format
        self._known: dict[Item, int] = {}
        self._codes = array("I")
        self._names: MutableSequence[Any] | None = array("q") if named else None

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

    def finish(self, *columns: PathColumn, keep: Callable[[Item], Item] | None = None) -> Container:
        """`keep` gives the part of each item that is to be kept."""
        items = list(map(keep, self._known) if keep else self._known)
        return Container(self._format, items, self._codes, self._names, columns)
