"""Facts about the script's objects, kept off the objects, which get pickled and copied."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Like `id`, which is slow here: each call to it goes through the audit hook.
identity = object.__hash__


class SideTable(Generic[T]):
    """A weak mapping by identity: models and tensors give `==` and `hash` other meanings."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[weakref.ref[Any], T]] = {}

    def get(self, owner: object) -> T | None:
        found = self._items.get(identity(owner))
        return found[1] if found is not None and found[0]() is owner else None

    def set(self, owner: object, value: T) -> T:
        key, items = identity(owner), self._items
        try:
            reference = weakref.ref(owner, lambda _: items.pop(key, None))
        except TypeError:
            return value  # lists and NumPy scalars take no weak reference, and go unrecorded
        items[key] = (reference, value)
        return value

    def items(self) -> Iterator[tuple[Any, T]]:
        for reference, value in list(self._items.values()):
            if (owner := reference()) is not None:
                yield owner, value
