"""Descriptors of files and pipes."""

from __future__ import annotations

import os
import select
import stat
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

# Windows changes line endings unless told not to. Elsewhere, opening a FIFO would wait.
READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


def open_to_append(path: str) -> int:
    """Each write lands whole at the end of the file, even while other processes append to it."""
    if sys.platform == "win32":
        from dryfit.system import windows

        return windows.open_to_append(path)
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    """As `os.pread`, but two threads must not share the descriptor."""
    if hasattr(os, "pread"):
        return bytes(os.pread(descriptor, count, offset))
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    os.lseek(descriptor, offset, os.SEEK_SET)
    try:
        return os.read(descriptor, count)
    finally:
        os.lseek(descriptor, position, os.SEEK_SET)


def readable(pipes: Sequence[int], seconds: float | None) -> list[int]:
    """Wait until some of the pipes have data or are closed, and return those."""
    if sys.platform == "win32":  # it can wait only for sockets
        from dryfit.system import windows

        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while not (ready := [*filter(windows.is_readable, pipes)]) and time.monotonic() < deadline:
            time.sleep(0.002)
        return ready
    if not hasattr(select, "poll"):
        return select.select(pipes, [], [], seconds)[0]
    events = select.poll()  # unlike `select`, it takes descriptors above 1023
    for pipe in pipes:
        events.register(pipe, select.POLLIN)
    return [pipe for pipe, _ in events.poll(seconds and seconds * 1000)]


def remove(path: str) -> None:
    """Windows refuses while a file is read-only, or while a killed process still has it open."""
    for pause in (0, 0.02, 0.1, 0.4) if os.name == "nt" else ():
        with suppress(PermissionError):
            return os.unlink(path)
        os.chmod(path, os.lstat(path).st_mode | stat.S_IWRITE)
        time.sleep(pause)
    return os.unlink(path)


def free_bytes(folder: str) -> int:
    import shutil  # slow to import, and the script's interpreters do not need it

    try:
        return shutil.disk_usage(folder).free
    except AttributeError:  # this Python cannot tell
        return sys.maxsize


def is_own(status: os.stat_result) -> bool:
    """Whether a file is this user's. Windows gives each user a temporary folder of their own."""
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()
