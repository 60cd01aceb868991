"""Find out what a check really changed, in the places that the guard leaves open."""

from __future__ import annotations

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.guard.config import RunConfig

# Entries that are looked at, nearest the top first. A package cache can hold millions.
_MOST_IN_A_CACHE, _MOST_IN_AN_ALLOWED_FOLDER = 3_000, 30_000
_MOST_NAMED = 3


class _Listing(NamedTuple):
    stamps: dict[str, tuple[int, ...]]
    complete: bool


class OpenPlaces:
    """The allowed paths and the caches, as they were when this was made."""

    def __init__(self, run: RunConfig) -> None:
        self._run = run
        self._before = dict(self._listings())

    def compare(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What has changed since, and the folders that are too large to compare in full."""
        after, changed, unsearched = dict(self._listings()), list[str](), list[str]()
        nothing = _Listing({}, True)
        for top in sorted(self._before.keys() | after.keys()):
            old, new = self._before.get(top, nothing), after.get(top, nothing)
            paths = {path for path, _ in old.stamps.items() ^ new.stamps.items()}
            # A folder changes with the names in it, and those say more.
            named = sorted(paths - set(map(os.path.dirname, paths)))
            is_exact = old.complete and new.complete and len(named) <= _MOST_NAMED
            if named:
                changed += (
                    named if is_exact else [os.path.commonpath(named) if new.complete else top]
                )
            elif not new.complete:
                unsearched.append(top)
        return tuple(changed), tuple(unsearched)

    def _listings(self) -> Iterator[tuple[str, _Listing]]:
        for top in (*self._run.caches, *self._run.entries_of_mixed_caches()):
            yield top, _listing(top, _MOST_IN_A_CACHE)
        for top in self._run.allowed:
            yield top, _listing(top, _MOST_IN_AN_ALLOWED_FOLDER)


def _listing(top: str, most: int) -> _Listing:
    stamps: dict[str, tuple[int, ...]] = {}
    waiting, complete = deque([top]), True
    while waiting:
        path = waiting.popleft()
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            stamps[path] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if stat.S_ISDIR(status.st_mode):
                room = most - len(stamps) - len(waiting)
                with os.scandir(path) as entries:
                    inner = [entry.path for entry, _ in zip(entries, range(room + 1), strict=False)]
                complete &= len(inner) <= room
                waiting += sorted(inner)[: max(room, 0)]
    return _Listing(stamps, complete)
