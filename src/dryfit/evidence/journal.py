"""One append-only file of evidence for each process, so that a crash loses none of it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dryfit.evidence import codec
from dryfit.evidence.data import Rows
from dryfit.system import files

_MAIN = "main.journal"


class Writer:
    """Appends this process's records. A forked child writes nothing through its copy."""

    def __init__(self, folder: str, *, main: bool) -> None:
        self._owner = os.getpid()
        self._folder = folder
        self._path = os.path.join(folder, _MAIN if main else f"{self._owner}.journal")
        self._descriptor: int | None = None

    def write(self, record: object) -> None:
        if os.getpid() != self._owner:
            return
        with suppress(OSError):  # a full disk must not fail the script
            if self._descriptor is None:
                self._descriptor = files.open_to_append(self._path)
            os.write(self._descriptor, f"{codec.encode(record)}\n".encode())

    def take_over(self) -> None:
        """Start a journal for this forked process."""
        self._owner, self._descriptor = os.getpid(), None
        self._path = os.path.join(self._folder, f"{self._owner}.journal")

    def agree(self, question: str, answer: bool) -> bool:
        """The answer of whichever process was asked first. Nobody waits."""
        path = os.path.join(self._folder, f"{zlib.crc32(question.encode())}.answer")
        with open(files.open_to_append(path), "wb", buffering=0) as answers:
            answers.write(bytes([answer]))
            return files.read_at(answers.fileno(), 1, 0) == bytes([True])


class Reader:
    """Follows the journals in a folder while they grow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def news(self) -> Iterator[tuple[str, Any]]:
        """Each process's name with its new records. Samples are left on disk until needed."""
        for path in sorted(self._folder.glob("*.journal")):
            for line in _whole_lines(path, self._offsets.get(path, 0)):
                self._offsets[path] = self._offsets.get(path, 0) + len(line)
                if not line.startswith(b"Rows\t"):
                    yield from ((path.stem, record) for record in _decoded(line))

    def rows(self, process: str) -> Iterator[Any]:
        """Every `Rows` record of one process."""
        for line in _whole_lines(self._folder / f"{process}.journal", 0):
            if line.startswith(b"Rows\t"):
                yield from _decoded(line)


class MemoryJournal:
    """Writer and reader in one, for a program that watches itself and must leave no file."""

    def __init__(self) -> None:
        self._records: list[Any] = []

    def write(self, record: object) -> None:
        self._records.append(record)

    def agree(self, question: str, answer: bool) -> bool:
        return answer

    def news(self) -> Iterator[tuple[str, Any]]:
        return (("main", record) for record in self._records if not isinstance(record, Rows))

    def rows(self, process: str) -> Iterator[Any]:
        return (record for record in self._records if isinstance(record, Rows))

    def clear(self) -> None:
        self._records.clear()


def _whole_lines(path: Path, offset: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        yield from (line for line in file if line.endswith(b"\n"))


def _decoded(line: bytes) -> Iterator[Any]:
    try:
        yield codec.decode(line.decode())
    except (ValueError, KeyError, TypeError):
        return  # a full disk cut the line short
