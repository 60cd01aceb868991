"""The supervisor's handle on one running script."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import dryfit
from dryfit.guard import notes, scratch
from dryfit.guard.config import RunConfig
from dryfit.launch.keeper import RECEIVED
from dryfit.launch.stdin import Input
from dryfit.system import descendants

_TICK = 0.1
_MOST_RESERVE = 512 << 20


def keeper_command(function: str, *args: object) -> list[str]:
    """Isolated, so that none of the user's code can run outside the guard."""
    code = (
        f"import sys; sys.path.append({str(Path(dryfit.__file__).parent.parent)!r});"
        f"from dryfit.launch import keeper; keeper.{function}()"
    )
    return [sys.executable, "-I", "-S", "-c", code, *map(str, args)]


class Child:
    """One run of the script. Made by `Launcher.start`."""

    def __init__(
        self, run: RunConfig, lock: int, stdin: Input, on_output: Callable[[bytes], None]
    ) -> None:
        self.evidence_folder = Path(run.evidence)
        self.run = run
        self._stdin = stdin
        self._on_output = on_output
        self._notes: list[str] = []
        self._status: int | None = None
        self._reserve = min(_MOST_RESERVE, scratch.free_bytes(run.folder) // 10)
        self._lifeline, theirs = socket.socketpair()
        self._output, output = os.pipe()
        try:
            self._keeper = subprocess.Popen(
                keeper_command("main", run.folder, theirs.fileno(), lock),
                stdin=stdin.rewind(),
                stdout=output,
                stderr=output,
                pass_fds=(theirs.fileno(), lock),
            )
        finally:
            theirs.close()
            os.close(output)
        os.set_blocking(self._output, False)
        if self._keeper.stdin:
            with self._keeper.stdin as pipe:
                stdin.feed(pipe.fileno())

    def wait(self, timeout: float) -> int | None:
        """Pass on the script's output for up to `timeout` seconds; its status once it has ended."""
        deadline = time.monotonic() + timeout
        while self._status is None:
            self._pump(max(0.0, min(_TICK, deadline - time.monotonic())))
            self._spare_the_disk()
            if time.monotonic() >= deadline:
                break
        return self._status

    def stop(self) -> None:
        """End the script and all that it started. Safe in a signal handler or another thread."""
        with contextlib.suppress(OSError, ValueError):
            self._lifeline.send(b"!")
            _ready({self._lifeline.fileno(): select.POLLIN}, None)

    def notes(self) -> tuple[str, ...]:
        """What the guard held back or refused."""
        return tuple(dict.fromkeys([*notes.read(self.run.shared), *self._notes]))

    def close(self) -> None:
        """Stop, and undo what the run wrote."""
        try:
            if self._status is None:
                self.stop()
                self._collect()
        finally:
            self._stdin.hang_up()
            self._lifeline.close()
            os.close(self._output)
            self._notes = [*self.notes(), *scratch.undo(self.run)]

    def _pump(self, timeout: float) -> None:
        feeding = self._stdin.awaited()
        awaited = {self._lifeline.fileno(): select.POLLIN, self._output: select.POLLIN}
        ready = _ready(awaited | dict([feeding] if feeding else []), timeout)
        if feeding and feeding[0] in ready:
            self._stdin.advance()
        if self._lifeline.fileno() in ready:
            self._collect()
        elif self._output in ready:
            self._pass_output()

    def _pass_output(self) -> bool:
        try:
            chunk = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return False
        if chunk:
            self._on_output(chunk)
        return bool(chunk)

    def _collect(self) -> None:
        try:
            reply = self._lifeline.recv(32)
        except ConnectionError:
            reply = b""
        with contextlib.suppress(OSError):
            self._lifeline.send(RECEIVED)
        self._keeper.wait()
        if not reply:  # the keeper was killed before it could do this
            descendants.end_all(self.run.folder)
        self._status = int(reply) if reply else -signal.SIGKILL
        while self._pass_output():
            pass

    def _spare_the_disk(self) -> None:
        """Stop before the disk is full, since a real training run may be writing to it."""
        if self._status is None and scratch.free_bytes(self.run.folder) < self._reserve:
            self._notes.append(notes.no_room(self.run.folder))
            self.stop()


def _ready(awaited: dict[int, int], timeout: float | None) -> set[int]:
    events = select.poll()
    for descriptor, event in awaited.items():
        events.register(descriptor, event)
    return {descriptor for descriptor, _ in events.poll(timeout and timeout * 1000)}
