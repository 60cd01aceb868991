"""Sentences on what the guard held back, written by any process of a run."""

from __future__ import annotations

import contextlib
import os

_MOST = 20  # from one process: an upload in a loop must not flood the report
_given: set[tuple[str, str]] = set()


def add(shared: str, sentence: str) -> None:
    if sum(folder == shared for folder, _ in _given) >= _MOST:
        sentence = "More was held back than is listed here."
    if (shared, sentence) in _given:
        return
    _given.add((shared, sentence))
    line = sentence.replace("\n", " ").encode(errors="replace") + b"\n"
    with contextlib.suppress(OSError), open(os.path.join(shared, "notes"), "ab") as file:
        file.write(line)


def read(shared: str) -> list[str]:
    try:
        with open(os.path.join(shared, "notes"), encoding="utf-8", errors="replace") as file:
            return file.read().splitlines()
    except OSError:
        return []


def no_room(folder: str) -> str:
    disk = os.path.dirname(os.path.dirname(folder))
    return (
        f"There was no room left in {disk} for the guard's copies of what the script wrote;"
        " point TMPDIR at a larger disk."
    )
