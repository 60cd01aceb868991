"""Start the script so that all of its processes can be ended, even if the supervisor is killed."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from dryfit.guard.config import RunConfig
from dryfit.launch.interpreters import RECEIVED, script_command, script_environment
from dryfit.system import descendants, files, locks, processes


def keeper_command(function: str, *args: object) -> list[str]:
    return _isolated(f"from dryfit.launch import keeper; keeper.{function}()", *args)


def _isolated(code: str, *args: object) -> list[str]:
    """A Python that imports none of the user's code, since it runs outside the guard."""
    psutil = importlib.util.find_spec("psutil")
    path = [str(Path(__file__).parents[2])]
    if psutil and psutil.origin:
        path.append(str(Path(psutil.origin).parents[1]))
    code = f"import sys; sys.path += {path!r}; {code}"
    return [sys.executable, "-I", "-S", "-c", code, *map(str, args)]


class UnderKeeper:
    """The script is a child of the keeper, which the supervisor talks to over a socket."""

    def __init__(self, run: RunConfig, lock: int, **streams: Any) -> None:
        self._folder = run.folder
        self._lifeline, theirs = socket.socketpair()
        self.wakers = [self._lifeline.fileno()]  # readable once the script has ended
        with theirs:
            # Where the disk has no locks, the socket stands in for the one that the keeper holds.
            kept = (theirs.fileno(), theirs.fileno() if lock == locks.NO_LOCK else lock)
            words = keeper_command("main", run.folder, *kept)
            self.process = subprocess.Popen(words, pass_fds=kept, **streams)

    def poll(self) -> int | None:
        """The script's status, once it and all that it started have ended. It is given once."""
        if not files.readable(self.wakers, 0):
            return None
        try:
            reply = self._lifeline.recv(32)
        except ConnectionError:
            reply = b""
        with contextlib.suppress(OSError):
            self._lifeline.send(RECEIVED)
        self.process.wait()
        if not reply:  # the keeper was killed before it could do this
            descendants.end_all(self._folder)
        return int(reply) if reply else -processes.KILL

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.send(b"!")
            files.readable(self.wakers, None)

    def close(self) -> None:
        self._lifeline.close()


class WithCleaner:
    """Without `fork`, the script is the supervisor's own child.

    A second child, the cleaner, waits on a pipe from the supervisor. If that closes with nothing
    sent, the supervisor has died, so it ends the script's processes and undoes the run.
    """

    def __init__(self, run: RunConfig, **streams: Any) -> None:
        self._folder, self._was_stopped = run.folder, False
        self.wakers: list[int] = []
        code = "from dryfit.guard.scratch import clear; sys.stdin.read() or clear(sys.argv[1])"
        self._cleaner = subprocess.Popen(
            _isolated(code, os.path.dirname(run.folder)),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **processes.APART,
        )
        self.process = subprocess.Popen(script_command(), env=script_environment(run), **streams)

    def poll(self) -> int | None:
        if (status := self.process.poll()) is None:
            return None
        descendants.end_all(self._folder)
        return -processes.KILL if self._was_stopped else status

    def stop(self) -> None:
        self._was_stopped = True
        # On Windows, a script that clears its environment loses the run's mark.
        descendants.end_all(self._folder, self.process.pid if self.process.poll() is None else None)
        self.process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)

    def close(self) -> None:
        self._cleaner.communicate(b"dismissed")
