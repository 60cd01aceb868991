"""A scan's progress bar. It is drawn only on a terminal, and erased at the end."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from typing import TextIO

_ERASE_LINE = "\r\x1b[2K"
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24


class ProgressBar:
    def __init__(self, stream: TextIO) -> None:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._stream = stream if stream.isatty() and not plain else None
        self._started: float | None = None
        self._drawn_at = 0.0

    def say(self, doing: str) -> None:
        self._draw(f"dryfit: {doing}")

    def advance(self, done: int, total: int) -> None:
        now = time.monotonic()
        self._started = self._started or now
        if now - self._drawn_at < _REDRAW_SECONDS or not total:
            return
        self._drawn_at, spent = now, now - self._started
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
        left = f", {spent * (total - done) / done:.0f} s left" if done and spent > 1 else ""
        self._draw(f"dryfit: [{bar}] {done:,} of {total:,} files{left}")

    def close(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._stream is not None:
            with suppress(OSError):
                self._stream.write(_ERASE_LINE + line[: shutil.get_terminal_size().columns - 1])
                self._stream.flush()
