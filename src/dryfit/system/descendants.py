"""Find and end every process of a run, including those that left their parent."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator

from dryfit.system.processes import KILL

RUN_VARIABLE = "DRYFIT_RUN"  # the run's folder; it also marks every process of the run
_PATIENCE = 10.0  # a process stuck in a driver cannot be killed, and must not hang the check


def end_all(folder: str, ancestor: int | None = None) -> None:
    """Kill what descends from `ancestor`, or carries the mark of the run in `folder`."""
    deadline = time.monotonic() + _PATIENCE
    find = _find_in_proc if sys.platform == "linux" else _find_with_psutil
    while (found := find(folder, ancestor) - {os.getpid()}) and time.monotonic() < deadline:
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, KILL)
        time.sleep(0.002)


def is_running(pid: int) -> bool:
    if sys.platform == "linux":
        return _parent_if_running(str(pid)) is not None
    import psutil

    return bool(psutil.pid_exists(pid))


def _find_in_proc(folder: str, ancestor: int | None) -> set[int]:
    """Importing psutil would add to the time of every check."""
    table = list(_from_proc(os.fsencode(f"{RUN_VARIABLE}={folder}")))
    found = {pid for pid, parent, marked in table if marked or parent == ancestor}
    while more := {pid for pid, parent, _ in table if parent in found} - found:
        found |= more
    return found


def _from_proc(mark: bytes) -> Iterator[tuple[int, int, bool]]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        if (parent := _parent_if_running(name)) is not None:
            yield int(name), parent, mark in _read(f"/proc/{name}/environ").split(b"\0")


def _parent_if_running(pid: str) -> int | None:
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    # A zombie that has other threads still runs, and may still write.
    return int(fields[1]) if fields and (fields[0] != b"Z" or int(fields[17]) > 1) else None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _find_with_psutil(folder: str, ancestor: int | None) -> set[int]:
    import psutil

    found, running = [], set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid == ancestor or process.environ().get(RUN_VARIABLE) == folder:
                found += [process, *process.children(recursive=True)]
    for process in found:
        with contextlib.suppress(psutil.Error, OSError):
            if process.status() != psutil.STATUS_ZOMBIE:
                running.add(process.pid)
    return running
