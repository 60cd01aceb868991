"""Choose a guard, and run a command under it as often as needed."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dryfit.errors import UsageError
from dryfit.guard.caches import cache_folders
from dryfit.guard.config import RunConfig
from dryfit.guard.scratch import Scratch, remove_tree
from dryfit.launch.child import Child
from dryfit.launch.command import Command
from dryfit.launch.process_tree import keeper_command
from dryfit.launch.stdin import Input
from dryfit.system.processes import CAN_FORK

_PROBE_PATIENCE = 20.0  # a dead network mount never answers
_PORTABLE_CAVEATS = (
    "The portable guard is best effort: it covers Python and the common native writers,"
    " but shell commands and other native code can still change files.",
    "New files really exist until the check ends.",
)


class Launcher:
    """A context manager. Each `start` sees the user's files as they really are."""

    def __init__(
        self,
        command: Command,
        *,
        guard: str = "auto",
        allow_write: Sequence[str] = (),
        on_output: Callable[[bytes], None],
    ) -> None:
        if guard not in ("auto", "overlay", "portable"):
            raise UsageError(f"no such guard: {guard}; choose auto, overlay or portable")
        self.guard = guard
        self.caveats: tuple[str, ...] = ()
        self._command = command
        self._allowed = [_real(path) for path in map(str, allow_write) if "://" not in path]
        self._allowed_urls = [url for url in map(str, allow_write) if "://" in url]
        self._on_output = on_output
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Launcher:
        with contextlib.ExitStack() as cleanup:
            self._scratch = cleanup.enter_context(contextlib.closing(Scratch()))
            spool = os.path.join(self._scratch.path, "stdin")
            self._stdin = cleanup.enter_context(contextlib.closing(Input(spool)))
            self.guard, self.caveats = self._choose_guard()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def start(self, plan: str) -> Iterator[Child]:
        """Start the script. Leaving the block ends it and undoes what it wrote."""
        run = self._new_run(self.guard)
        Path(run.evidence, "plan.json").write_text(plan, encoding="utf-8")
        child = Child(run, self._scratch.lock, self._stdin, self._on_output)
        with contextlib.closing(child):
            yield child

    def _new_run(self, guard: str) -> RunConfig:
        run = RunConfig(
            folder=tempfile.mkdtemp(prefix="run-", dir=self._scratch.path),
            guard=guard,
            kind=self._command.kind,
            target=self._command.target,
            args=list(self._command.args),
            allowed=self._allowed,
            allowed_urls=self._allowed_urls,
            caches=cache_folders(),
            likely=self._likely_outputs(),
        )
        for folder in (run.evidence, run.shared, run.layers):
            os.mkdir(folder)
        run.save()
        return run

    def _likely_outputs(self) -> list[str]:
        """Looking at these also wakes the automounter, which the guarded view cannot do."""
        named = [word.rpartition("=")[2] for word in self._command.args]
        named += [value for value in os.environ.values() if value.startswith("/")]
        usual = [".", "~", "/var/tmp", tempfile.gettempdir(), self._command.file or "."]
        return sorted({_real(path) for path in (*usual, *named, *self._allowed)})

    def _choose_guard(self) -> tuple[str, tuple[str, ...]]:
        if self.guard == "portable":
            return "portable", _PORTABLE_CAVEATS
        try:
            return "overlay", self._try_overlay()
        except OSError as error:
            problem = f"overlay guard is not available here ({error.strerror})"
            if self.guard == "overlay":
                raise UsageError(f"the {problem}") from None
            return "portable", (f"The {problem}.", *_PORTABLE_CAVEATS)

    def _try_overlay(self) -> tuple[str, ...]:
        """Set the guard up once with nothing in it. Returns its caveats, or raises OSError."""
        if sys.platform != "linux" or not CAN_FORK:
            raise OSError(0, "it needs Linux")
        run = self._new_run("overlay")
        try:
            words = keeper_command("probe", run.folder)
            done = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_PATIENCE
            )
        except subprocess.TimeoutExpired:
            raise OSError(0, "a mounted file system does not answer") from None
        finally:
            remove_tree(run.folder)
        if done.returncode:
            last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(0, last_line or f"its trial ended with status {done.returncode}")
        outcome = json.loads(done.stdout)
        if "reason" in outcome:
            raise OSError(0, outcome["reason"])
        caveats = _read_only_caveat(outcome["read_only"])
        if not outcome["shared_folder"]:
            return caveats
        if self.guard == "auto":
            raise OSError(0, "the working folder belongs to another user or group")
        return (*caveats, "Writing to files and folders of another user or group will fail.")


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _read_only_caveat(paths: list[str]) -> tuple[str, ...]:
    if not paths:
        return ()
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return (f"Read-only during the check, as no overlay fits: {', '.join(paths[:3])}{more}.",)
