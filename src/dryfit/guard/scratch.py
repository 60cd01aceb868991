"""The folder that holds one check's evidence and copies, and its removal."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
import sys
import tempfile
from typing import NamedTuple

from dryfit.errors import UsageError
from dryfit.guard import config, notes
from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.undo import undo_writes
from dryfit.system import descendants, files, locks

_PREFIX = "dryfit-scratch-"
_LEAST_ROOM = 4 << 20
_IN_MEMORY = ("tmpfs", "ramfs")


class Scratch:
    """Locked for as long as the check lives, so that a later check can tell when it is dead."""

    def __init__(self) -> None:
        parent = _choose_parent()
        _sweep(parent)
        try:
            if files.free_bytes(parent) < _LEAST_ROOM:
                raise OSError(0, "no room left")
            self.path = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
        except OSError as error:
            problem = f"cannot keep the guard's copies in {parent}: {error.strerror}"
            raise UsageError(f"{problem}; point TMPDIR at another disk") from None
        self.lock = locks.claim(self.path)

    def close(self) -> None:
        remove_tree(self.path)
        locks.release(self.lock)


def _choose_parent() -> str:
    usual = os.path.realpath(tempfile.gettempdir())
    if "TMPDIR" not in os.environ and _is_in_memory(usual) and os.access("/var/tmp", os.W_OK):
        return os.path.realpath("/var/tmp")
    return usual


def _is_in_memory(folder: str) -> bool:
    if sys.platform != "linux":
        return False
    from dryfit.system import linux

    mounts = linux.mount_table()
    point = max((path for path in mounts if is_within(folder, path)), key=len, default=None)
    return point is not None and mounts[point].filesystem in _IN_MEMORY


def _sweep(parent: str) -> None:
    """Clear up after checks that were killed."""
    for path in glob.glob(os.path.join(glob.escape(parent), f"{_PREFIX}*")):
        with contextlib.suppress(OSError):
            locks.if_abandoned(path, clear)


def clear(path: str) -> None:
    """Finish what the dead supervisor of the scratch folder `path` left undone."""
    for folder in glob.glob(os.path.join(glob.escape(path), "run-*")):
        descendants.end_all(folder)
        with contextlib.suppress(OSError, ValueError):
            undo(config.load(folder))
    remove_tree(path)


class Undone(NamedTuple):
    notes: list[str]
    written: list[str]  # the URLs and the files that the notes name as really written


def undo(run: RunConfig) -> Undone:
    """Drop all that a finished run wrote, except its evidence."""
    try:
        undo_writes(run)
        return Undone(notes.read(run.shared), notes.really_written(run.shared))
    finally:
        remove_tree(run.layers)
        remove_tree(run.shared)


def remove_tree(path: str) -> None:
    """Like `shutil.rmtree`, but also through locked folders and read-only files."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            os.chmod(path, stat.S_IRWXU)
            for name in os.listdir(path):
                remove_tree(os.path.join(path, name))
            shutil.rmtree(path, ignore_errors=True)
        else:
            files.remove(path)
