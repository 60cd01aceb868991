"""Counts and shapes, written the same way in every message."""

from __future__ import annotations

from collections.abc import Iterable


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shape_text(shape: Iterable[int | None]) -> str:
    return f"[{', '.join(map(size_text, shape))}]"


def size_text(size: int | None) -> str:
    """An unknown size is None in a report, and -1 in the evidence."""
    return "?" if size in (None, -1) else str(size)


def bytes_text(count: int) -> str:
    """In decimal units, to three figures."""
    size = float(count)
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"
