"""Folder listings that show what the script deleted and rewrote."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from typing import Any

from dryfit.guard.portable.files import Files, fail
from dryfit.patching.patches import Function


def list_names(files: Files, original: Function, path: Any = ".") -> Any:
    folder = _changed_folder(files, path)
    if folder is None:
        return original(path)
    names = files.names_in(folder)
    return list(map(os.fsencode, names)) if isinstance(path, bytes) else names


def list_entries(files: Files, original: Function, path: Any = ".") -> Any:
    folder = _changed_folder(files, path)
    if folder is None:
        return original(path)
    prefix = "" if isinstance(path, int) else os.fspath("." if path is None else path)
    return _Entries(_Entry(prefix, folder, name) for name in files.names_in(folder))


def _changed_folder(files: Files, path: Any) -> str | None:
    if not files.has_changes():
        return None
    name = path if isinstance(path, int) else os.fsdecode("." if path is None else path)
    folder = files.resolve(name)
    if files.journal.state(folder) == "hidden":
        fail(errno.ENOENT, str(name))
    relinked = isinstance(name, str) and not files.agrees(name, folder)
    return (
        folder
        if relinked or folder in files.journal.changed or folder in files.journal.private
        else None
    )


class _Entry:
    """An `os.DirEntry` that asks the guarded `os.stat`."""

    def __init__(self, prefix: Any, folder: str, name: str) -> None:
        self.name = os.fsencode(name) if isinstance(prefix, bytes) else name
        self.path = os.path.join(prefix, self.name)
        self._path = os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISDIR(self._mode(follow_symlinks))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISREG(self._mode(follow_symlinks))

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self._mode(False))

    def is_junction(self) -> bool:
        return False

    def _mode(self, follow: bool) -> int:
        try:
            return self.stat(follow_symlinks=follow).st_mode
        except FileNotFoundError:
            return 0


class _Entries:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
