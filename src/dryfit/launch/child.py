"""The supervisor's handle on one running script."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

from dryfit.guard import notes, scratch
from dryfit.guard.config import RunConfig
from dryfit.launch.process_tree import UnderKeeper, WithCleaner
from dryfit.launch.stdin import Input
from dryfit.system import files, processes

_TICK = 0.05
_MOST_RESERVE = 512 << 20


class Child:
    """One run of the script. Made by `Launcher.start`."""

    def __init__(
        self, run: RunConfig, lock: int, stdin: Input, on_output: Callable[[bytes], None]
    ) -> None:
        self.evidence_folder = Path(run.evidence)
        self.run = run
        self.written: list[str] = []  # for real; known once it is closed
        self.ran_pip = False  # likewise
        self._stdin = stdin
        self._on_output = on_output
        self._notes: list[str] = []
        self._status: int | None = None
        self._reserve = min(_MOST_RESERVE, files.free_bytes(run.folder) // 10)
        self._output, output = os.pipe()
        self._open_pipes = [self._output]
        streams = {"stdin": stdin.rewind(), "stdout": output, "stderr": output}
        try:
            self._tree = (
                UnderKeeper(run, lock, **streams)
                if processes.CAN_FORK
                else WithCleaner(run, **streams)
            )
        finally:
            os.close(output)
        if self._tree.process.stdin:
            stdin.feed(self._tree.process.stdin)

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
        self._tree.stop()

    def notes(self) -> tuple[str, ...]:
        """What the guard held back or refused."""
        return tuple(dict.fromkeys([*notes.read(self.run.shared), *self._notes]))

    def close(self) -> None:
        """Stop, and undo what the run wrote."""
        try:
            if self._status is None:
                self.stop()
                self._pump(0)
        finally:
            self._stdin.hang_up()
            os.close(self._output)
            self.ran_pip = notes.is_marked(self.run.shared, "pip")
            undone = scratch.undo(self.run)
            self._notes, self.written = [*undone.notes, *self._notes], undone.written
            self._tree.close()

    def _pump(self, timeout: float) -> None:
        files.readable([*self._open_pipes, *self._tree.wakers], timeout)
        self._status = self._tree.poll()
        while self._pass_output() and self._status is not None:
            pass

    def _pass_output(self) -> bool:
        if not files.readable(self._open_pipes, 0):
            return False
        if chunk := os.read(self._output, 1 << 16):
            self._on_output(chunk)
        else:
            self._open_pipes.clear()
        return bool(chunk)

    def _spare_the_disk(self) -> None:
        """Stop before the disk is full, since a real training run may be writing to it."""
        if self._status is None and files.free_bytes(self.run.folder) < self._reserve:
            self._notes.append(notes.no_room(self.run.folder))
            self.stop()
