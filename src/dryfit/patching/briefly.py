"""Give an attribute another value inside a `with` block."""

from __future__ import annotations


class Briefly:
    """A class, since a generator's context costs several times more, and steps enter dozens."""

    __slots__ = ("_name", "_owner", "_value")

    def __init__(self, owner: object, name: str, value: object) -> None:
        self._owner, self._name, self._value = owner, name, value

    def __enter__(self) -> None:
        value, self._value = self._value, getattr(self._owner, self._name)
        setattr(self._owner, self._name, value)

    def __exit__(self, *_: object) -> None:
        setattr(self._owner, self._name, self._value)
