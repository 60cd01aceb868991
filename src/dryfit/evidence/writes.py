"""What a check changed for real."""

from __future__ import annotations

from typing import NamedTuple


class RealWrites(NamedTuple):
    changed: tuple[str, ...] = ()  # paths and URLs
    unsearched: tuple[str, ...] = ()  # open folders that were too large to compare in full
    all_caught: bool = True  # false where native code could write unseen
