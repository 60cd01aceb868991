"""What any process of a run has to tell the user: what was held back, and what was let through."""

from __future__ import annotations

import contextlib
import os

from dryfit.system import files

_MOST = 20  # from one process: an upload in a loop must not flood the report
_given: set[tuple[str, str]] = set()


def add(shared: str, sentence: str) -> None:
    _append(os.path.join(shared, "notes"), sentence, "More was held back than is listed here.")


def read(shared: str) -> list[str]:
    return _lines(os.path.join(shared, "notes"))


def really_wrote(shared: str, name: str) -> None:
    """Have the report name a URL or path that was changed for real."""
    _append(os.path.join(shared, "written"), name, "others")


def really_written(shared: str) -> list[str]:
    return _lines(os.path.join(shared, "written"))


def mark(shared: str, fact: str) -> None:
    """Leave word for the run's other processes, and for the supervisor."""
    with contextlib.suppress(OSError):
        os.close(files.open_to_append(os.path.join(shared, f"mark-{fact}")))


def is_marked(shared: str, fact: str) -> bool:
    return os.path.exists(os.path.join(shared, f"mark-{fact}"))


def no_room(folder: str) -> str:
    disk = os.path.dirname(os.path.dirname(folder))
    return (
        f"There was no room left in {disk} for the guard's copies of what the script wrote;"
        " point TMPDIR at a larger disk."
    )


def _append(path: str, text: str, once_full: str) -> None:
    if (path, text) not in _given and sum(other == path for other, _ in _given) >= _MOST:
        text = once_full
    if (path, text) in _given:
        return
    _given.add((path, text))
    with contextlib.suppress(OSError), open(files.open_to_append(path), "wb") as file:
        file.write(text.replace("\n", " ").encode(errors="replace") + b"\n")


def _lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().splitlines()
    except OSError:
        return []
