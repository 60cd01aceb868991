"""Choose a guard, and run a command under it as often as needed."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from dryfit.errors import UsageError
from dryfit.evidence.writes import RealWrites
from dryfit.guard.caches import find_caches, is_of_packages
from dryfit.guard.config import RunConfig
from dryfit.guard.edited import make_copies
from dryfit.guard.portable.other_runs import find_other_run
from dryfit.guard.real_writes import OpenPlaces
from dryfit.guard.scratch import Scratch, remove_tree
from dryfit.launch.child import Child
from dryfit.launch.command import Command
from dryfit.launch.process_tree import keeper_command
from dryfit.launch.stdin import Input
from dryfit.system.processes import CAN_FORK

_PROBE_PATIENCE = 20.0  # a dead network mount never answers
_BEST_EFFORT = (
    "The portable guard is best effort here: it covers Python and the common native writers,"
    " but shell commands and other native code can still change files."
)
_NEW_FILES_EXIST = "The script's new files really exist until the check ends."
# For the tests, which must also see the portable guard as it is on macOS and Windows.
_PATCHES_ONLY = "DRYFIT_PATCHES_ONLY"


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
        self._caches = find_caches()
        self._catches_native_writes = self._hides_new_files = False
        self._written: list[str] = []
        self._edited: Mapping[str, bytes] = {}
        self._ran_pip = False
        self._on_output = on_output
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Launcher:
        with contextlib.ExitStack() as cleanup:
            self._scratch = cleanup.enter_context(contextlib.closing(Scratch()))
            spool = os.path.join(self._scratch.path, "stdin")
            self._stdin = cleanup.enter_context(contextlib.closing(Input(spool)))
            asked = self.guard
            self.guard, self.caveats = self._choose_guard()
            self._refuse_an_unguarded_shell(asked)
            self._open_places = OpenPlaces(self._config("", self.guard))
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
        try:
            yield child
        finally:
            child.close()
            self._written += child.written
            self._ran_pip |= child.ran_pip

    def start_trials(self, edited: Mapping[str, bytes], args: Sequence[str]) -> None:
        """From now on, the script sees this content at these real paths, and gets these arguments.

        An edit may be wrong, so nothing that it makes is kept, and its output is not shown.
        """
        self._edited = edited
        self._command = dataclasses.replace(self._command, args=tuple(args))
        self._allowed, self._allowed_urls, self._on_output = [], [], lambda _: None

    def real_writes(self) -> RealWrites:
        """What the runs so far have changed for real."""
        changed, unsearched = self._open_places.compare()
        # uv's writes show at the top of its cache, which is always compared. pip's may lie deeper.
        unsearched = tuple(top for top in unsearched if self._ran_pip or not is_of_packages(top))
        written = tuple(dict.fromkeys((*changed, *self._written)))
        return RealWrites(written, unsearched, self._is_tight)

    @property
    def _is_tight(self) -> bool:
        return self.guard == "overlay" or self._catches_native_writes

    def _refuse_an_unguarded_shell(self, asked: str) -> None:
        if self._command.may_run_a_shell and asked == "auto" and not self._is_tight:
            raise UsageError(
                "the guard cannot hold back a shell command's writes on this machine. Give the "
                "Python script itself, or accept that with `--guard portable`."
            )

    def _config(self, folder: str, guard: str) -> RunConfig:
        return RunConfig(
            folder=folder,
            guard=guard,
            kind=self._command.kind,
            target=self._command.target,
            args=list(self._command.args),
            allowed=self._allowed,
            allowed_urls=self._allowed_urls,
            caches=self._caches.whole,
            mixed_caches=self._caches.mixed,
            likely=self._likely_outputs(),
            catches_native_writes=self._catches_native_writes,
            hides_new_files=self._hides_new_files,
            edited=list(self._edited),
        )

    def _new_run(self, guard: str) -> RunConfig:
        run = self._config(tempfile.mkdtemp(prefix="run-", dir=self._scratch.path), guard)
        for folder in (run.evidence, run.shared, run.layers):
            os.mkdir(folder)
        make_copies(run, self._edited)
        run.save()
        return run

    def _likely_outputs(self) -> list[str]:
        """Looking at these also wakes the automounter, which the guarded view cannot do."""
        named = [value for value in os.environ.values() if value.startswith("/")]
        usual = ["~", "/var/tmp", tempfile.gettempdir()]
        return sorted({*map(_real, (*usual, *named, *self._allowed)), *self._project_paths()})

    def _project_paths(self) -> list[str]:
        named = [word.rpartition("=")[2] for word in self._command.args]
        return [_real(path) for path in (".", os.path.dirname(self._command.file or ""), *named)]

    def _choose_guard(self) -> tuple[str, tuple[str, ...]]:
        if self.guard == "portable":
            return "portable", self._prepare_portable()
        try:
            found = self._try("overlay")
            if found["obstacles"] and self.guard == "auto":
                raise OSError(0, found["obstacles"][0])
        except OSError as error:
            problem = f"overlay guard is not available here: {error.strerror}"
            if self.guard == "overlay":
                raise UsageError(f"the {problem}") from None
            fallback = f"The {problem}. Using the portable guard."
            return "portable", (fallback, *self._prepare_portable())
        warnings = [f"The script's writes may fail: {text}." for text in found["obstacles"]]
        return "overlay", (*warnings, *found["caveats"])

    def _prepare_portable(self) -> tuple[str, ...]:
        """Returns its caveats."""
        with contextlib.suppress(OSError):
            if _PATCHES_ONLY not in os.environ:
                self._try("portable")
                self._catches_native_writes = True
        other = find_other_run(self._project_paths(), self._command.target)
        self._hides_new_files = other is not None
        hidden = (
            f"Another process is at work here and may be writing: {other}. The script's new files"
            " are kept in scratch, out of its sight, so some native readers will not find them."
        )
        caveats = () if self._catches_native_writes else (_BEST_EFFORT,)
        return (*caveats, hidden if other else _NEW_FILES_EXIST)

    def _try(self, guard: str) -> dict[str, list[str]]:
        """Set a guard's kernel part up once, with nothing in it. Raises OSError if that fails."""
        if sys.platform != "linux" or not CAN_FORK:
            raise OSError(0, "it needs Linux")
        run = self._new_run(guard)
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
        found: dict[str, list[str]] = json.loads(done.stdout)
        if "reason" in found:
            raise OSError(0, found["reason"])
        return found


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
