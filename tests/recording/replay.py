"""Run dryfit's own check on a recording. Only the script's process is stood in for."""

import contextlib
import difflib
import io
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from running import Result

from dryfit.checking import check, monitor
from dryfit.evidence import codec
from dryfit.evidence.writes import RealWrites
from dryfit.fixing.proposals import changes_for, edited_text
from dryfit.report import as_json
from dryfit.report.live import Live
from dryfit.report.terminal import show_report
from recording.store import AGAIN


class _RecordedLauncher(contextlib.nullcontext):
    guard, caveats, real_writes = "overlay", (), RealWrites

    def __init__(self, recording, scratch):
        super().__init__(self)
        self.attempts, self._scratch = list(recording.attempts), scratch

    @contextlib.contextmanager
    def start(self, plan):
        assert self.attempts, f"dryfit now wants more attempts than were recorded; {AGAIN}"
        attempt = self.attempts.pop(0)
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        for name, lines in attempt.journals.items():
            (folder / f"{name}.journal").write_bytes("\n".join([*lines, ""]).encode())
        yield SimpleNamespace(
            evidence_folder=folder,
            wait=lambda timeout: attempt.status,
            stop=lambda: None,
            notes=lambda: tuple(attempt.notes),
        )


def _strict_decode(line, decode=codec.decode):
    """dryfit skips a line that it cannot read, as a full disk may have cut it short."""
    try:
        return decode(line)
    except (ValueError, KeyError, TypeError) as error:
        raise OutdatedJournal(f"{error!r} in {line[:80]}; {AGAIN}") from error


class OutdatedJournal(BaseException):
    """Not an Exception, which dryfit would catch and put in the report."""


def replay(recording):
    """The outcome of the check."""
    with tempfile.TemporaryDirectory() as scratch:
        launcher, live = _RecordedLauncher(recording, scratch), Live(io.StringIO(), io.StringIO())
        with (
            mock.patch.object(check, "resolve"),
            mock.patch.object(check, "Launcher", return_value=launcher),
            mock.patch.object(monitor.Monitor, "is_over", return_value=True),  # no more will come
            mock.patch.object(codec, "decode", _strict_decode),
        ):
            outcome = check.run_check(["train.py"], False, check.Options(), live)
    assert not launcher.attempts, f"dryfit now wants fewer attempts than were recorded; {AGAIN}"
    return outcome


def first_edit(recording):
    """What `dryfit fix` would try first: the lines that it adds, and whether it is safe."""
    found, rehearse = [], check.rehearse

    def spy(*args, **kwargs):  # the journals must still exist
        rehearsal = rehearse(*args, **kwargs)
        found.extend(changes_for(rehearsal.causes[rehearsal.outcome.report.findings[0]]))
        return rehearsal

    with mock.patch.object(check, "rehearse", spy):
        replay(recording)
    if not found:
        return None
    (case, _, _), change = found[0]
    file = change.replacements[0].at.file
    texts = case.project.files[file], edited_text(change, case, file)
    lines = difflib.ndiff(*(text.split("\n") for text in texts))
    return [line[1:].strip() for line in lines if line[0] == "+"], not change.assumes


def as_text(outcome):
    stream = io.StringIO()
    show_report(outcome, stream)
    return stream.getvalue()


def as_result(outcome, source):
    report = json.loads(as_json.render(outcome))
    return Result(outcome.status(), as_text(outcome), outcome.traceback, report, source).sound()
