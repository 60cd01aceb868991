"""The part of a guard that Linux enforces. The script enters it, and the keeper serves it."""

from __future__ import annotations

import _thread
import contextlib
import os
import socket
import time

from dryfit.guard.config import RunConfig
from dryfit.system import linux

_SECONDS_BETWEEN_REFRESHES = 0.5
_MOST_DESCRIPTORS = 250  # that one message can carry


class KernelGuard:
    """Make it before the fork."""

    def __init__(self, run: RunConfig) -> None:
        self._run = run
        self._keeper_end, self._script_end = socket.socketpair()

    def enter(self) -> None:
        if self._run.guard == "overlay":
            from dryfit.guard import overlay

            descriptors = overlay.enter(self._run).handles[:_MOST_DESCRIPTORS]
        else:
            from dryfit.guard.portable import syscalls

            descriptors = [syscalls.catch()]
        socket.send_fds(self._script_end, [b"."], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def serve(self) -> None:
        """In a thread, since copying a large file must not keep the keeper from stopping a run."""
        self._script_end.close()
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        descriptors = socket.recv_fds(self._keeper_end, 1, _MOST_DESCRIPTORS)[1]
        try:
            if self._run.guard == "overlay":
                _refresh(descriptors)
            elif descriptors:
                from dryfit.guard.portable import syscalls

                syscalls.serve(self._run, descriptors[0])
        finally:  # with nobody listening, the script's writes fail and do not hang
            for descriptor in descriptors:
                os.close(descriptor)


def _refresh(handles: list[int]) -> None:
    """An overlay remembers that a name was missing, even after another process has made it."""
    while handles:
        time.sleep(_SECONDS_BETWEEN_REFRESHES)
        for handle in handles:
            with contextlib.suppress(OSError):
                linux.forget_lookups(handle)
