"""Replace a built-in function with something that behaves like one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


class _Unbound:
    """Unlike a Python function, it does not turn into a method when a class holds it."""

    __name__: str

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


def stand_in(module: Any, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
    replacement = _Unbound(call)
    functools.update_wrapper(replacement, getattr(module, name))
    replacement.__module__, replacement.__name__ = module.__name__, name
    return replacement


def constructed_by(native: type, construct: Callable[..., Any]) -> type:
    """For a native class, whose constructor cannot be wrapped. It still serves in `isinstance`."""

    class Kind(type):
        def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
            return construct(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, native)

    return Kind(native.__name__, (), {"__module__": native.__module__, "__doc__": native.__doc__})
