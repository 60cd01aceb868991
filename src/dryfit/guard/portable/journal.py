"""What a run has made, copied and hidden. All its processes append to one file and follow it."""

from __future__ import annotations

import _thread
import errno
import json
import os
import stat
from os import lstat, write  # bound before the guard patches `os`
from typing import Any

from dryfit.system import files, processes

Stamp = list[int]


def stamp_of(path: str) -> Stamp | None:
    """Changes when anyone writes or replaces the file, or replaces the folder."""
    try:
        status = lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return [status.st_ino]
    return [status.st_ino, status.st_size, status.st_mtime_ns]


class Journal:
    def __init__(self, shared: str) -> None:
        self.made: dict[str, Stamp | None] = {}  # real files and folders, as we last left them
        self.writers: dict[str, int] = {}  # how often each is open, and so still changing
        self.temporary: set[str] = set()  # made folders whose whole content is ours
        self.private: set[str] = set()  # new folders that exist only in scratch
        self.renamed: dict[str, str] = {}  # the new names of files that were moved while open
        self.changed: dict[str, dict[str, str]] = {}  # folder, then name: "copied" or "hidden"
        self.used: set[str] = set()  # where the script wrote, or made sure of a folder
        self._file = files.open_to_append(os.path.join(shared, "journal"))
        self._position = 0
        self._renew_lock()

    def close(self) -> None:
        os.close(self._file)

    def follow_into_forks(self) -> None:
        processes.after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = _thread.RLock()

    def record(self, event: str, path: str, detail: Stamp | str | None = None) -> None:
        line = json.dumps([event, path, detail]).encode() + b"\n"
        with self._lock:  # without `pread`, a write would move the position under a reader
            if write(self._file, line) < len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        self.catch_up()

    def catch_up(self) -> None:
        with self._lock:
            while text := files.read_at(self._file, 1 << 15, self._position).rpartition(b"\n")[0]:
                self._position += len(text) + 1
                for line in text.split(b"\n"):
                    try:
                        self._apply(*json.loads(line))
                    except ValueError:  # torn by a full disk
                        continue

    def state(self, path: str) -> str | None:
        folder, _, name = path.rpartition(os.sep)
        return (self.changed.get(folder) or self.changed.get(folder + os.sep, {})).get(name)

    def is_ours(self, path: str) -> bool:
        if path not in self.made:
            return False
        return self.writers.get(path, 0) > 0 or self.made[path] == stamp_of(path)

    def _apply(self, event: str, path: str, detail: Any) -> None:
        folder, name = os.path.split(path)
        self.used.add(folder)
        if event == "used":
            self.used.add(path)
        elif event in ("copied", "hidden", "private"):
            self.changed.setdefault(folder, {})[name] = "hidden" if event == "hidden" else "copied"
            (self.private.add if event == "private" else self.private.discard)(path)
        elif event == "shown":
            self.changed.get(folder, {}).pop(name, None)
        elif event == "renamed":
            self.renamed[path] = detail
        elif event == "removed":
            self.made.pop(path, None)
            self.writers.pop(path, None)
            self.temporary.discard(path)
        elif event != "closed" or path in self.made:
            self.made[path] = detail
            self.renamed.pop(path, None)
            writers = self.writers.get(path, 0)
            self.writers[path] = {"opened": writers + 1, "closed": max(writers - 1, 0)}.get(
                event, 0
            )
            if event == "temporary":
                self.temporary.add(path)
