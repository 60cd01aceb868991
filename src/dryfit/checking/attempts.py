"""Run attempts until one leaves no doubt.

The rules and Rich are slow to import, so that is left until the script has been started.
"""

from __future__ import annotations

import dataclasses
import importlib
import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from dryfit.checking.interruption import Interruption
from dryfit.errors import show_if_debugging
from dryfit.evidence.plan import EVERY_STEP, Budget, Plan
from dryfit.findings import Coverage, Finding, Report
from dryfit.launch.launcher import Launcher
from dryfit.report.live import Live
from dryfit.report.outcome import Outcome

if TYPE_CHECKING:
    from dryfit.checking.run_record import RunRecord
    from dryfit.diagnosis.runs.diagnose import Candidate
    from dryfit.evidence.run import Failure

_WHILE_THE_SCRIPT_STARTS = ("dryfit.checking.verdict", "dryfit.report.terminal")
_MOST_ATTEMPTS = 4
_HANG = 2.5  # times what another attempt should take


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    """An outcome, with the evidence that a fix needs."""

    outcome: Outcome
    causes: Mapping[Finding, Candidate] = dataclasses.field(default_factory=dict)
    failure: Failure | None = None  # also one that stayed in doubt


def rehearse(
    launcher: Launcher,
    live: Live,
    interruption: Interruption,
    *,
    full: bool,
    seed: int,
    device_memory: int | None,
    ignore: Sequence[str],
    pictures: bool,
    is_known: Callable[[Failure], object] = lambda _: False,
) -> Rehearsal:
    """A failure that `is_known` ends it at once, with no search for samples and no second try."""

    def is_enough(record: RunRecord) -> bool:
        return record.lead.failure is not None and bool(is_known(record.lead.failure))

    plan = _first_plan(full, seed, device_memory)
    doubted, shortened, allowance, started = None, False, None, time.monotonic()
    for remaining in reversed(range(_MOST_ATTEMPTS)):
        record = _attempt(launcher, plan, live, interruption, allowance, is_enough, pictures)
        from dryfit.checking import hardware, retry
        from dryfit.checking.judgement import Judgement
        from dryfit.checking.verdict import Ended, conclude

        may_go_on = remaining and not interruption.reason and not is_enough(record)
        can_compute = not hardware.lacks_weights(record)
        if may_go_on and can_compute and record.is_deadlocked and not plan.computes_all:
            # Their weights differ, so ranks can take different branches, as real ones would not.
            plan = dataclasses.replace(plan, shorten=False, compute=EVERY_STEP)
            live.say("the ranks were waiting for each other; running them again in step")
            continue
        try:
            judgement = Judgement(record, plan)
            is_unexplained = may_go_on and judgement.crash is None
            if is_unexplained and (with_gpu := hardware.plan_with_a_gpu(record, plan)):
                plan = with_gpu
                live.say("the script may need a GPU; running it again with a stand-in")
                continue
            progress, doubt = record.trainer.progress, judgement.doubt
            following = retry.next_plan(plan, *doubt, progress) if doubt else None
            following = following if can_compute or progress.shortened_passes else None
            if doubt is None or following is None or not may_go_on:
                ended = Ended(interruption.reason, interruption.signalled, doubted, shortened)
                outcome = conclude(record, judgement, ended, launcher.guard, ignore)
                unsettled: Failure | None = None if outcome.report.verdict == "fits" else doubted
                return Rehearsal(outcome, judgement.causes, record.failure or unsettled)
        except Exception as error:
            return Rehearsal(_own_bug(record, launcher.guard, error))
        doubted, shortened, plan = doubt[0], bool(progress.shortened_passes), following
        allowance = allowance or _HANG * (time.monotonic() - started + plan.budget.retry)
        live.say("running the script again, with more of its steps computed")
    raise AssertionError("the last attempt always concludes")


def _attempt(
    launcher: Launcher,
    plan: Plan,
    live: Live,
    interruption: Interruption,
    seconds: float | None,
    is_enough: Callable[[RunRecord], bool],
    pictures: bool,
) -> RunRecord:
    with launcher.start(plan.to_json()) as child:
        for module in _WHILE_THE_SCRIPT_STARTS:
            importlib.import_module(module)
        from dryfit.checking.monitor import follow

        record = follow(child, live, interruption, plan.budget, seconds, is_enough)
        if pictures:  # now, before the guard drops the files that the script made
            from dryfit.checking.pictures import take_pictures

            record.pictures = take_pictures(record, plan, child.run)
    record.guard_notes = child.notes()
    return record


def _first_plan(full: bool, seed: int, device_memory: int | None) -> Plan:
    budget = Budget(**json.loads(os.environ.get("DRYFIT_BUDGET", "{}")))  # private, for the tests
    if full:  # this is a real run, which may take as long as it takes
        budget = dataclasses.replace(budget, grace=math.inf)
    plan = Plan(full=full, shorten=not full, budget=budget, seed=seed)
    # A forecast for a device should follow the path that the script would take on it.
    return dataclasses.replace(plan, gpu=device_memory is not None, device_memory=device_memory)


def _own_bug(record: RunRecord, guard: str, error: Exception) -> Outcome:
    """Whatever went wrong in dryfit, the user still sees what went wrong in the script."""
    show_if_debugging()
    progress, failure = record.trainer.progress, record.failure
    reason = f"the diagnosis: dryfit itself failed with {error!r}"
    covered = Coverage(progress.steps, progress.computed, progress.samples, guard, (reason,))
    report = Report("inconclusive", coverage=covered, error=record.error_of(failure))
    return Outcome(report, traceback=failure.traceback if failure else "")
