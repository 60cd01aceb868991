"""Run a script in a fork of this process, which has imported its framework once for all of them.

A fork has no guard, so it is only ever given a copy of a program.
"""

import contextlib
import functools
import io
import json
import os
import resource
import runpy
import shutil
import signal
import sys
import time
import types
from pathlib import Path
from unittest import mock

from dryfit.checking import check
from dryfit.evidence.writes import RealWrites
from dryfit.guard.config import RunConfig
from dryfit.launch import runner
from dryfit.report.live import Live
from dryfit.tracing import frames

HERE = str(Path(__file__).resolve().parent)
CRASHED = 3
ENOUGH_STEPS = 2


def _fork(work, folder):
    """In a process group of its own, so that its workers can be ended with it."""
    sys.stdout.flush()
    if process := os.fork():
        return process
    status = CRASHED
    try:
        os.setsid()
        os.chdir(folder)
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        sys.modules["__main__"] = types.ModuleType("__main__")
        work()
        status = 0
    except SystemExit as leaving:
        status = int(bool(leaving.code))
    finally:
        os._exit(status)


def _end(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process, signal.SIGKILL)


def crashes(folder, command, seconds, *, briefly, coverage=None):
    """Whether plain Python raises within some processor time, or a few PyTorch steps if `briefly`.

    The lines that ran and the files that were read are listed in `coverage`.
    """

    def work():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        if briefly and "torch" in sys.modules:
            from torch.optim.optimizer import register_optimizer_step_post_hook

            steps = iter(range(1, ENOUGH_STEPS))
            register_optimizer_step_post_hook(lambda *_: next(steps, None) or os._exit(0))
        if coverage:
            _cover(str(folder), coverage)
        sys.argv[:], sys.path[0] = command, str((folder / command[0]).parent)
        runpy.run_path(str(folder / command[0]), run_name="__main__")

    process = _fork(work, folder)
    status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    _end(process)
    return status == CRASHED


def _cover(folder, coverage):
    log = os.open(coverage, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)

    @functools.cache
    def note(file, line):
        os.write(log, f"{json.dumps([os.path.relpath(file, folder), line])}\n".encode())

    def trace(frame, *_):
        if frame.f_code.co_filename.startswith(folder):
            note(frame.f_code.co_filename, frame.f_lineno)
            return trace
        return None

    def audit(event, given):
        if event == "open" and isinstance(given[0], str) and "r" in (given[1] or ""):
            note(os.path.abspath(given[0]), 0)

    sys.addaudithook(audit)
    sys.settrace(trace)


class _Child:
    """What `dryfit check` asks of a running script. With no process, the run is over."""

    def __init__(self, evidence, process, status=None):
        self.evidence_folder, self._process, self.status = evidence, process, status

    def wait(self, timeout):
        if self.status is None and self._process:
            time.sleep(timeout)
            ended, status = os.waitpid(self._process, os.WNOHANG)
            self.status = os.waitstatus_to_exitcode(status) if ended else None
        return self.status

    def stop(self):
        if self._process:
            _end(self._process)

    def notes(self):
        return ()


class _Launcher(contextlib.nullcontext):
    """Keeps each attempt's journals, so that a later score only needs to diagnose them again."""

    guard, caveats, real_writes = "overlay", (), RealWrites

    def __init__(self, kept, command, **_):
        super().__init__(self)
        self._kept, self._script, self._arguments = kept, command.target, command.args
        self._edited, self._attempts = {}, 0

    def start_trials(self, edited, arguments):
        self._edited, self._arguments = edited, arguments

    @contextlib.contextmanager
    def start(self, plan):
        self._attempts += 1
        home = self._kept / str(self._attempts)
        run = RunConfig(str(home), "", "script", self._script, list(self._arguments))
        evidence, ended = Path(run.evidence), home / "status"
        if ended.exists():
            yield _Child(evidence, None, json.loads(ended.read_text()) or 0)
            return
        shutil.rmtree(home, ignore_errors=True)
        for folder in (evidence, Path(run.shared)):
            folder.mkdir(parents=True)
        (evidence / "plan.json").write_text(plan)
        with _restored(Path.cwd(), home / "before"):
            for path, content in self._edited.items():
                Path(path).write_bytes(content)
            child = _Child(evidence, _fork(functools.partial(_rehearse, run), Path.cwd()))
            try:
                yield child
                ended.write_text(json.dumps(child.status))
            finally:
                child.stop()


@contextlib.contextmanager
def _restored(folder, aside):
    folder.rename(aside)
    os.chdir(shutil.copytree(aside, folder))
    try:
        yield
    finally:
        shutil.rmtree(folder)
        os.chdir(aside.rename(folder))


def _rehearse(run):
    owner_of = frames.owner_of
    owner_of.cache_clear()
    frames.owner_of = functools.cache(lambda f: "runtime" if f.startswith(HERE) else owner_of(f))
    runner.prepare(run)()


@contextlib.contextmanager
def forking(folder, kept):
    """Inside, `check` and `fix` fork their script. Gives a `Live` that shows nothing."""
    launcher = functools.partial(_Launcher, kept)
    os.chdir(folder)
    with mock.patch.object(check, "Launcher", launcher):
        yield Live(io.StringIO(), io.StringIO())
    os.chdir(folder.parent)
