"""Let a client library carry on when a request that was held back gets only a made-up reply."""

from __future__ import annotations

import inspect
import threading
from typing import Any

from dryfit.patching.patches import Function, wrap


class _Count(threading.local):
    made_up = 0


_count = _Count()


def made_one_up() -> None:
    _count.made_up += 1


def tolerate_in(cls: type) -> list[str]:
    """Make each public method return None if it fails on such a reply. Returns their names."""
    names = [n for n, each in vars(cls).items() if inspect.isfunction(each) and n[0] != "_"]
    for name in names:
        wrap(cls, name, _tolerate)
    return names


def _tolerate(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    before = _count.made_up
    try:
        return original(*args, **kwargs)
    except Exception:
        if _count.made_up == before:
            raise
        return None
