"""What a scan saw, as plain data for the renderers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from dryfit.findings import ShapeCount


@dataclass(frozen=True)
class KeyView:
    name: str  # "" where a file is one array
    shapes: Counter[tuple[int, ...]]
    dtypes: Counter[str]
    commonest: tuple[ShapeCount, ...]
    modes: tuple[tuple[str, int], ...]
    ids: tuple[int, ...]
    class_names: tuple[str, ...]
    roles: tuple[str, ...]  # in conversations
    longest: int  # the characters of its longest text
    turned: int

    @property
    def count(self) -> int:
        return self.dtypes.total()


@dataclass(frozen=True)
class GroupView:
    name: str
    files: int
    records: int | None
    unread: int  # of its samples, for a flaw or for any other reason
    formats: tuple[str, ...]
    keys: tuple[KeyView, ...]


@dataclass(frozen=True)
class Overview:
    layouts: tuple[str, ...] = ()
    groups: tuple[GroupView, ...] = ()
    containers: frozenset[str] = frozenset()  # the files that hold many samples
