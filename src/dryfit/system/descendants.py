"""Find and end every process of a run, including those that left their parent."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

RUN_VARIABLE = "DRYFIT_RUN"  # the run's folder; it also marks every process of the run
_PATIENCE = 10.0  # a process stuck in a driver cannot be killed, and must not hang the check


def end_all(folder: str, ancestor: int | None = None) -> None:
    """Kill what descends from `ancestor`, or carries the mark of the run in `folder`."""
    deadline = time.monotonic() + _PATIENCE
    while (found := _find(folder, ancestor)) and time.monotonic() < deadline:
        for pid in found:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)


def _find(folder: str, ancestor: int | None) -> set[int]:
    mark = os.fsencode(f"{RUN_VARIABLE}={folder}")
    table = list(_from_proc(mark) if sys.platform == "linux" else _from_ps(mark))
    found = {pid for pid, parent, marked in table if marked or parent == ancestor}
    while more := {pid for pid, parent, _ in table if parent in found} - found:
        found |= more
    return found - {os.getpid()}


def _from_proc(mark: bytes) -> Iterator[tuple[int, int, bool]]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = _read(f"/proc/{name}/stat").rpartition(b")")[2].split()
        # A zombie that has other threads still runs, and may still write.
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):
            yield int(name), int(fields[1]), _is_marked(name, mark)


def _is_marked(pid: str, mark: bytes) -> bool:
    return mark in _read(f"/proc/{pid}/environ").split(b"\0")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _from_ps(mark: bytes) -> Iterator[tuple[int, int, bool]]:
    import subprocess

    words = ["ps", "-AEww", "-o", "pid=,ppid=,stat=,command="]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env={"PATH": os.defpath}) as lister:
        lines = lister.communicate()[0].splitlines()
    for pid, parent, state, *rest in map(bytes.split, lines):
        if int(pid) != lister.pid and not state.startswith(b"Z"):
            yield int(pid), int(parent), mark + b" " in b" ".join([*rest, b""])
