"""`dryfit run`: become the script, and report beside it."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dryfit.errors import ScriptSyntaxError, UsageError
from dryfit.evidence.journal import Reader
from dryfit.evidence.plan import REAL_RUN
from dryfit.evidence.run import Ending
from dryfit.launch import real_run
from dryfit.launch.command import resolve
from dryfit.system import processes


def run(words: Sequence[str], module: bool, destinations: Sequence[Path]) -> NoReturn:
    given = [*["-m"] * module, *words]
    try:
        command = resolve(words[0], words[1:], module=module)
    except ScriptSyntaxError:  # Python says so in its own way, with its own status
        sys.exit(processes.run_in_foreground([sys.executable, *given]))
    if command.kind == "notebook":
        raise UsageError(f"{words[0]} is a notebook; put `%load_ext dryfit` in its first cell")

    def report(evidence: str) -> None:
        records = (record for _, record in Reader(Path(evidence)).news())
        if not destinations and not any(isinstance(r, Ending) and r.failure for r in records):
            return  # spares a run that went well the import of the rules
        from dryfit.checking.run_record import RunRecord
        from dryfit.watching import crash_report

        check = shlex.join(["dryfit", "check", *given])
        crash_report.deliver(
            crash_report.conclude(RunRecord(Reader(Path(evidence))), check), destinations
        )

    real_run.start(command, REAL_RUN.to_json(), report)
