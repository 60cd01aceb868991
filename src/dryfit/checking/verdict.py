"""Reach the verdict."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from dryfit.checking import coverage, hardware
from dryfit.checking.judgement import Judgement
from dryfit.checking.run_record import RunRecord
from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence import cells
from dryfit.evidence.graph import Place
from dryfit.evidence.run import Failure
from dryfit.findings import Coverage, Report, Verdict
from dryfit.report.outcome import Outcome
from dryfit.source import comments
from dryfit.system import processes

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_NO_MODEL = "the model: no training step was seen"
# What an untrained model's numbers can raise, as opposed to a missing file or name.
_ERRORS_OF_VALUES = frozenset(
    "AssertionError FloatingPointError IndexError OverflowError RuntimeError SystemExit "
    "ValueError ZeroDivisionError".split()
)


@dataclass(frozen=True)
class Ended:
    """How the last attempt ended, in the supervisor's eyes."""

    interruption: str | None
    signalled: bool  # Ctrl-C reaches the script too, so how it ended then means nothing
    # An earlier attempt's failure, which replay may have caused.
    doubted: Failure | None
    was_shortened: bool


def conclude(
    record: RunRecord, judgement: Judgement, ended: Ended, guard: str, ignored: Collection[str]
) -> Outcome:
    findings, progress, case = judgement.findings(ignored), record.progress, record.case()
    verdict, reason, shown = _verdict(record, judgement, ended)
    failure, has_finished = record.failure, verdict == "fits" or reason == _NO_MODEL
    could_compute = verdict in ("fits", "partial") and not hardware.lacks_weights(record)
    left_out = [
        *([reason] if reason else []),
        *hardware.left_out(record, verdict, judgement.plan),
        *(coverage.stood_in(progress) if could_compute else ()),
        *coverage.left_out(progress, ended=has_finished),
        *coverage.unreached(case, () if has_finished else failure.at if failure else progress.at),
        *record.gaps,
        *judgement.troubles,
        *record.guard_notes,
    ]
    if any(finding.severity == "error" for finding in findings):
        verdict = "faulty"
    covered = Coverage(
        progress.steps, progress.computed, progress.samples, guard, tuple(dict.fromkeys(left_out))
    )
    report = Report(
        verdict,
        findings,
        covered,
        coverage.data_summary(progress),
        error=record.error_of(failure or ended.doubted) if verdict == "inconclusive" else None,
        memory=hardware.forecast(record),
    )
    unread = progress.unread != 0 or not progress.steps or progress.samples == 0
    return Outcome(
        report,
        case.sources,
        _with_cells(shown, case),
        cut_short=bool(ended.interruption) and unread,
        remarks=tuple(_idle_comments(case)),
        pictures=record.pictures,
    )


def _with_cells(traceback: str, case: Case) -> str:
    def relabel(frame: re.Match[str]) -> str:
        cell, line = cells.spot_of(case.project.files.get(frame[1], ""), int(frame[2]))
        return frame[0] if cell is None else f'File "{frame[1]}", cell {cell}, line {line}'

    return _FRAME.sub(relabel, traceback)


def _idle_comments(case: Case) -> Iterator[str]:
    """A misspelt cause would otherwise ignore nothing, in silence."""
    for file, text in case.project.files.items():
        for line, name in comments.ignored_in(text):
            if name not in CAUSES:
                problem = f"no such cause: {name}" if name else "write `ignore[CAUSE]`"
                yield (
                    f"{case.where(Place(file, line))}: the ignore comment has no effect: "
                    f"{problem}; `dryfit causes` lists them"
                )


def _verdict(record: RunRecord, judgement: Judgement, ended: Ended) -> tuple[Verdict, str, str]:
    """The verdict but for swallowed errors, what it leaves uncovered, and a traceback to show."""
    failure, ending = record.failure, record.main.ending
    if judgement.crash is not None:
        return "faulty", "the steps after the fault", ""
    if ended.signalled:
        return "partial", f"the rest of the run: {ended.interruption}", ""
    if failure is not None and (judgement.doubt is None or judgement.doubt[0] is not failure):
        return (
            "inconclusive",
            _failed(record, failure),
            "" if failure.error == "SystemExit" else failure.traceback,
        )
    exited_cleanly = record.status == 0 and not record.was_stopped_by_rule  # as by `os._exit`
    if failure is None and (ending.how == "finished" if ending else exited_cleanly):
        if (lost := record.lost_trainer) is not None:
            return "inconclusive", _died(record, lost.status, lost.process), ""
        if not record.progress.steps:
            return "partial", _NO_MODEL, ""
        return "fits", "", ""
    if ended.interruption:
        return "partial", f"the rest of the run: {ended.interruption}", ""
    if (doubted := failure or ended.doubted) is not None:
        return _in_doubt(record, doubted, ended)
    if record.status is not None and not record.was_stopped_by_rule:
        return "inconclusive", _died(record, record.status), ""
    if record.is_deadlocked:
        return "partial", "the rest of the run: the ranks were waiting for each other", ""
    return "partial", "the rest of the run: it had stopped meeting anything new", ""


def _failed(record: RunRecord, failure: Failure) -> str:
    where = f" at {record.case().where(failure.at[0])}" if failure.at else ""
    if failure.error == "SystemExit":
        status = record.status if record.lead is record.main else failure.message
        return f"the rest of the run: the script exited with status {status}{where}"
    return (
        f"the rest of the run: the script failed{where} with {failure.error}, "
        f"which is no shape fault: {failure.message[:200]}"
    )


def _in_doubt(record: RunRecord, failure: Failure, ended: Ended) -> tuple[Verdict, str, str]:
    """Real training would take too long to reach the point where replay met a failure."""
    where = record.case().where(failure.at[0]) if failure.at else "the end of training"
    needs_values = failure.error in _ERRORS_OF_VALUES or failure.op is not None
    if ended.was_shortened or needs_values:
        return (
            "partial",
            f"{where} and beyond, which did not pass without real training; `--full` settles it",
            "",
        )
    text = (
        f"the rest of the run: {where} failed with {failure.error}, "
        "perhaps only because the model was not trained; `--full` settles it"
    )
    return "inconclusive", text, failure.traceback


def _died(record: RunRecord, status: int, child: str | None = None) -> str:
    at = record.processes[child or record.trainer_name].progress.at
    who = "a process that trained" if child else "the script"
    where = f", last seen at {record.case().where(at[0])}" if at else ""
    if (name := processes.crash_name(status)) is None:
        return f"the rest of the run: {who} exited with status {status}{where}"
    # The guard also kills a script, when the disk is nearly full, and says so itself.
    hint = (
        ", as when memory runs out" if -status == processes.KILL and not record.guard_notes else ""
    )
    return f"the rest of the run: {who} was killed by {name}{hint}{where}"
