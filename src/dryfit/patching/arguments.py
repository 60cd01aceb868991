"""Read and change the arguments of a wrapped call."""

from __future__ import annotations

from typing import Any


class Argument:
    """One parameter of a wrapped function, however the caller chose to pass it."""

    def __init__(self, position: int, keyword: str) -> None:
        self._position, self._keyword = position, keyword

    def get(self, args: list[Any], kwargs: dict[str, Any], default: Any = None) -> Any:
        if self._position < len(args):
            return args[self._position]
        return kwargs.get(self._keyword, default)

    def set(self, args: list[Any], kwargs: dict[str, Any], value: Any) -> None:
        if self._position < len(args):
            args[self._position] = value
        else:
            kwargs[self._keyword] = value
