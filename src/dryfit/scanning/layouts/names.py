"""Compare file names, ignoring case and the encoding of accents."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Sequence


def folded(text: str) -> str:
    """Without the differences of case, and of how accents are composed."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).lower()


def shared_start(items: Sequence[Sequence[str]]) -> int:
    """How many characters, or parts of a path, they all start with."""
    return len(os.path.commonprefix(items))  # type: ignore[arg-type]  # noqa: RUF071


def nearness(first: str, second: str) -> int:
    return first[: shared_start([first, second])].count("/")


def shared_ends(stems: list[str]) -> tuple[str, str]:
    """The words that all the names start with, and those that they end with."""
    first = stems[0]
    start = re.match(r"\D*", first[: shared_start(stems)])
    end = re.search(r"[_. -].*", first[len(first) - shared_start([s[::-1] for s in stems]) :])
    return start[0] if start else "", end[0] if end else ""
