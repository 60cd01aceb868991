"""From the evidence of a real run to its report."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryfit.checking import coverage, log_reading
from dryfit.checking.run_record import RunRecord
from dryfit.diagnosis.runs import datasets, diagnose, offenders
from dryfit.diagnosis.runs.case import Case
from dryfit.errors import UsageError
from dryfit.findings import Coverage, Finding, Report, Verdict, When
from dryfit.report import files, phrases
from dryfit.report.outcome import Outcome
from dryfit.report.text import tell
from dryfit.wording import shape_text

_MOST_NAMED = 32


def conclude(record: RunRecord, command: str) -> Outcome:
    """`command` is the check that would find the rest."""
    record.update()
    failure, progress, case = record.failure, record.progress, record.case(record.failure)
    finding = _finding(case, command) if failure else None
    verdict: Verdict = "inconclusive"
    if finding is not None:
        verdict, gap = "faulty", f"the rest of the data and of the run: `{command}` checks them"
    elif failure is not None:
        gap = f"the rest of the run: it failed with {failure.error}, which is no shape fault"
    elif record.main.ending is None:
        gap = "the rest of the run: the script was killed, or left without Python's clean-up"
    else:
        verdict, gap = "fits", f"faults that raise nothing: `{command}` looks for those"
    gaps = tuple(dict.fromkeys((gap, *record.gaps, *case.troubles)))
    covered = Coverage(progress.steps, progress.steps, progress.samples, None, gaps)
    data = coverage.data_summary(progress)
    error = None if finding else record.error_of(failure)
    report = Report(verdict, (finding,) if finding else (), covered, data, error=error)
    return Outcome(report, case.sources)


def deliver(outcome: Outcome, destinations: Iterable[Path]) -> None:
    """A run that met no shape fault gets no word from dryfit."""
    try:
        files.write(outcome, destinations)
    except UsageError as error:
        tell([str(error)])
    if outcome.report.findings:
        from dryfit.report.crash import show_crash  # Rich is slow to import

        show_crash(outcome.report, outcome.sources, sys.stderr)


def _finding(case: Case, command: str) -> Finding | None:
    candidate = diagnose.explain(case)
    notes = [*_about_the_batch(case)]
    proven = candidate and diagnose.finding_of(candidate, "error", notes)
    # With none of the samples in sight, odd data cannot be told from ragged.
    is_blind = proven and proven.cause == "ragged-batch" and not offenders.in_stacking(case)
    if proven and proven.cause != "shape-mismatch" and not is_blind:
        return proven
    guessed = log_reading.guess(case, command)
    if guessed is None or guessed.cause == "shape-mismatch":
        return proven or guessed
    moment = case.failure.moment
    return dataclasses.replace(
        guessed,
        notes=(*guessed.notes, *notes),
        raised_at=case.location(case.raised_at) if case.raised_at else None,
        when=When(moment.phase, moment.epoch, moment.step, moment.rank),
        operands=(proven.operands if proven else ()) or guessed.operands,
        samples=proven.samples if proven else (),
    )


def _about_the_batch(case: Case) -> Iterator[str]:
    batch = case.batch
    samples = (datasets.sample(row, "") for row in batch.rows)
    shown = (dataclasses.replace(s, files=(*map(case.path, s.files[:1]),)) for s in samples)
    if names := [*filter(None, map(phrases.sample_name, shown))]:
        yield f"the failing batch held {_listed(names)}"
    elif batch.files and case.failure.moment.number:
        yield f"opened since the step before: {_listed([*map(case.path, batch.files)])}"
    if shapes := [
        f"{field.key} {shape_text(field.shape)}" for field in batch.fields if field.shape
    ]:
        yield f"the step was given {_listed(shapes)}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
