"""Claim a folder, so that another process can tell when its owner has died."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

from dryfit.system import descendants, files

NO_LOCK = -1


def claim(folder: str) -> int:
    """Returns a descriptor. The claim lasts while any process has it open.

    Where there is no `flock`, it returns `NO_LOCK`, and the claim lasts as long as this process.
    """
    lock = NO_LOCK
    with suppress(OSError):  # on a disk without locks it stays unmarked, so it is never abandoned
        if (lock := _lock(folder)) == NO_LOCK:
            os.makedirs(os.path.join(folder, "owner", str(os.getpid())))
        else:
            os.mkdir(os.path.join(folder, "locked"))
    return lock


def release(lock: int) -> None:
    if lock != NO_LOCK:
        os.close(lock)


def if_abandoned(folder: str, action: Callable[[str], None]) -> None:
    """Act on a folder that a dead process of this user had claimed. May raise OSError."""
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or not files.is_own(status):
        return
    if os.path.exists(os.path.join(folder, "locked")):
        if (lock := _lock(folder)) != NO_LOCK:
            try:
                action(folder)
            finally:
                os.close(lock)
    elif owners := [*filter(str.isdigit, os.listdir(os.path.join(folder, "owner")))]:
        if not descendants.is_running(int(owners[0])):
            action(folder)


def _lock(folder: str) -> int:
    """Raises OSError if another process holds it."""
    if sys.platform != "win32":
        with suppress(ImportError):
            import fcntl

            lock = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(lock)
                raise
            return lock
    return NO_LOCK
