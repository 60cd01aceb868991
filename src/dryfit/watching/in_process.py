"""Watch training from inside the program that does it."""

from __future__ import annotations

import os
import random
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

from dryfit import frameworks
from dryfit.errors import show_if_debugging
from dryfit.evidence.journal import MemoryJournal
from dryfit.findings import Report
from dryfit.report.phrases import cause_text
from dryfit.report.text import tell
from dryfit.tracing.watching import Watching


class Watch:
    """A context manager. It explains a shape error that leaves its block, and lets it go on."""

    def __init__(self, destinations: Sequence[Path] = (), command: str | None = None) -> None:
        self._destinations, self._command = destinations, command
        self._journal = MemoryJournal()
        self._cleanup = ExitStack()
        self._session: Watching | None = None

    def __enter__(self) -> None:
        self._session = self._cleanup.enter_context(frameworks.watching(self._journal))

    def __exit__(self, kind: object, error: BaseException | None, at: TracebackType | None) -> None:
        with self._cleanup:
            report = self.explain(error) if error is not None or self._destinations else None
        # The traceback is printed after the report, and may push it off the screen.
        for finding in report.findings if report and hasattr(error, "add_note") else ():
            note = f"dryfit: {cause_text(finding)}: {finding.message}; its report is above"
            error.add_note(note)  # type: ignore[union-attr]

    def explain(self, error: BaseException | None) -> Report | None:
        """Report on how the program has ended, and go on watching."""
        session = self._session
        if session is None or session.output.is_forked:
            return None
        generator = random.getstate()  # Rich draws from it as it is imported
        try:
            from dryfit.checking.run_record import RunRecord
            from dryfit.watching import crash_report

            session.end(error)
            outcome = crash_report.conclude(RunRecord(self._journal), self._command or _own_check())
            crash_report.deliver(outcome, self._destinations)
        except Exception as bug:  # it must not take the place of the program's own error
            show_if_debugging()
            tell([f"could not explain this error ({bug!r})"])
            return None
        finally:
            random.setstate(generator)
            self._journal.clear()
            session.resume()
        return outcome.report


def _own_check() -> str:
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    script = ["-m", spec.name.removesuffix(".__main__")] if spec else sys.argv[:1]
    is_file = bool(spec) or os.path.isfile("".join(script))
    return (
        shlex.join(["dryfit", "check", *script, *sys.argv[1:]])
        if is_file
        else "dryfit check SCRIPT"
    )
