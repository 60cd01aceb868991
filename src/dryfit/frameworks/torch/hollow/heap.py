"""Hand the heap's free pages back to the system, where the C library is glibc.

Hollow tensors of ever new sizes spread the heap out. They touch no page, but the real tensors
between them do, and glibc keeps each such page. That can come to more than training needs.
"""

from __future__ import annotations

import ctypes
import sys

_SECONDS_BETWEEN_TRIMS = 1.0  # a page that is used again has to be fetched again


class Heap:
    def __init__(self) -> None:
        library = ctypes.CDLL(None) if sys.platform == "linux" else None
        self._trim = getattr(library, "malloc_trim", None)
        self._trimmed_at = 0.0

    def trim_if_due(self, now: float) -> None:
        if self._trim and now - self._trimmed_at > _SECONDS_BETWEEN_TRIMS:
            self._trimmed_at = now
            self._trim(ctypes.c_size_t(0))
