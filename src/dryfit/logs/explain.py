"""Explain a log: from its text to the outcome."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator

from dryfit.diagnosis.logs.diagnose import guessed_finding
from dryfit.evidence.log import Crash
from dryfit.findings import Coverage, Report, Verdict
from dryfit.logs import reading
from dryfit.logs.crashes import Log
from dryfit.logs.frames import is_command
from dryfit.report.outcome import Outcome
from dryfit.wording import counted

_CELL = re.compile(r"^(?:Cell|Input) In|ipython-input|ipykernel_\d|^<command-")


def run_explain(chunks: Iterable[str]) -> Outcome:
    log = Log()
    log.read(reading.blocks(chunks))
    gaps = list(_gaps(log))
    # One with no traceback was caught and printed, or only quoted.
    crashes = sorted(log.crashes, key=lambda crash: not crash.frames)
    findings = tuple(guessed_finding(crash, _command(crash), gaps) for crash in crashes)
    verdict: Verdict = "faulty" if findings else "inconclusive"
    return Outcome(Report(verdict, findings, Coverage(not_covered=tuple(gaps))), _sources(crashes))


def _gaps(log: Log) -> Iterator[str]:
    if log.crashes:
        yield "the code and the data: only the log was read, so the causes are guesses"
    if log.left_out:
        yield f"{counted(log.left_out, 'more shape error')} in the log"
    if log.other is not None:
        name, message = log.other
        text = f"{name}: {message[:200]}".rstrip(": ")
        if "device-side assert" in message:
            yield f"what lies behind {text}; a run on the CPU shows the real error"
        else:
            yield f"an error that is not known to be about shapes: {text}"
    elif not log.crashes:
        yield "everything: the text holds no error that dryfit can read"


def _command(crash: Crash) -> str:
    """The check that would rehearse the same run. The log does not show its arguments."""
    frames = crash.frames
    if any(_CELL.search(frame.file) or "IPython" in frame.file for frame in frames):
        return "dryfit check NOTEBOOK.ipynb"
    if any(frame.function == "_run_module_as_main" for frame in frames[:1]):
        return "dryfit check -m MODULE"
    for frame in frames:
        is_script = frame.owner == "user" and frame.file.endswith(".py")
        if frame.function == "<module>" and (is_script or is_command(frame.file)):
            is_safe = frame.file.isprintable() and "`" not in frame.file
            script = f"./{frame.file}" if frame.file.startswith("-") else frame.file
            return f"dryfit check {shlex.quote(script) if is_safe else 'SCRIPT'}"
    return "dryfit check SCRIPT"


def _sources(crashes: Iterable[Crash]) -> dict[str, str]:
    """Of each file, only the lines that the log quotes are known."""
    quoted: dict[str, dict[int, str]] = {}
    for site in filter(None, (crash.site for crash in crashes)):
        quoted.setdefault(site.file, {})[site.line] = site.code
    return {
        file: "\n".join(lines.get(number, "") for number in range(1, max(lines) + 1))
        for file, lines in quoted.items()
    }
