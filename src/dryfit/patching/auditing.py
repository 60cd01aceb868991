"""One audit hook for all of dryfit, since Python cannot remove a hook once it is added."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, tuple[Listener, ...]] = {}


def listen(events: Iterable[str], listener: Listener) -> Callable[[], None]:
    """Returns the function that stops it."""
    _add_hook()
    for event in events:
        _listeners[event] = (*_listeners.get(event, ()), listener)
    return functools.partial(_stop, listener)


def _stop(listener: Listener) -> None:
    for event, listeners in list(_listeners.items()):
        _listeners[event] = tuple(other for other in listeners if other != listener)


@functools.cache
def _add_hook() -> None:
    sys.addaudithook(_dispatch)


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
