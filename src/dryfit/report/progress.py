"""The progress line of a check or a scan. It is drawn only on a terminal, and erased at the end."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from typing import TextIO

from dryfit.report.text import encodable

_DIM, _ERASE_LINE = "\x1b[2m{}\x1b[0m", "\r\x1b[2K"
if os.name == "nt":  # its classic console prints escape codes as text
    _DIM, _ERASE_LINE = "{}", f"\r{' ' * (shutil.get_terminal_size().columns - 1)}\r"
_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 24


class StatusLine:
    """A last line that is drawn over and over, and gives way to anything else that is written."""

    def __init__(self, stream: TextIO) -> None:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._stream, self._animated = stream, stream.isatty() and not plain
        self._drawn_at: float | None = None

    def is_due(self) -> bool:
        is_stale = self._drawn_at is None or time.monotonic() - self._drawn_at >= _REDRAW_SECONDS
        return self._animated and is_stale

    def draw(self, text: str) -> None:
        if self._animated:
            line = f"dryfit: {text}"[: shutil.get_terminal_size().columns - 1]
            self.write(_DIM.format(line))
            self._drawn_at = time.monotonic()

    def write(self, text: str) -> None:
        erase, self._drawn_at = "" if self._drawn_at is None else _ERASE_LINE, None
        with suppress(OSError):  # a closed pipe must not cost the report
            self._stream.write(erase + encodable(text, self._stream))
            self._stream.flush()


class ProgressBar:
    def __init__(self, stream: TextIO) -> None:
        self._line = StatusLine(stream)
        self._started: float | None = None

    def say(self, doing: str) -> None:
        self._line.draw(doing)

    def advance(self, done: int, total: int) -> None:
        is_first = self._started is None
        self._started = self._started or time.monotonic()
        if total and (is_first or self._line.is_due()):
            spent = time.monotonic() - self._started
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
            left = f", {spent * (total - done) / done:.0f} s left" if done and spent > 1 else ""
            self._line.draw(f"[{bar}] {done:,} of {total:,} files{left}")

    def close(self) -> None:
        self._line.write("")
