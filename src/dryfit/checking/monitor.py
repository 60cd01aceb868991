"""Follow a running script, and stop it when there is nothing more to learn."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from dryfit.checking import hardware, retry
from dryfit.checking.forecast import Forecast
from dryfit.checking.interruption import Interruption
from dryfit.checking.run_record import RunRecord
from dryfit.diagnosis.runs import diagnose
from dryfit.evidence import messages
from dryfit.evidence.journal import Reader
from dryfit.evidence.plan import Budget, Clock
from dryfit.evidence.run import Failure, Notice, Tested
from dryfit.launch.child import Child
from dryfit.report.live import Live


def follow(
    child: Child,
    live: Live,
    interruption: Interruption,
    budget: Budget,
    seconds: float | None,
    is_enough: Callable[[RunRecord], bool],
) -> RunRecord:
    record = RunRecord(Reader(child.evidence_folder))
    monitor = Monitor(record, live, budget, seconds)
    while (status := child.wait(budget.poll)) is None:
        record.update()
        if interruption.reason or is_enough(record) or monitor.is_over():
            child.stop()
            break
    record.update()
    record.status = status
    return record


class Monitor:
    """Shows one attempt's progress, and says when to stop it: after `seconds` at the latest."""

    def __init__(
        self,
        record: RunRecord,
        live: Live,
        budget: Budget,
        seconds: float | None,
        now: Clock = time.monotonic,
    ) -> None:
        self._record, self._live, self._budget, self._now = record, live, budget, now
        self._deadline = None if seconds is None else now() + seconds
        self._is_a_retry = seconds is not None
        self._failed_at: float | None = None
        self._announced = self._closing = self._advised = False
        self._said: set[str] = set()
        self._forecast = Forecast(budget)
        self._steps, self._stepped_at = 0, now()
        self._read: object = None
        self._read_at = now()

    def is_over(self) -> bool:
        record, budget, now = self._record, self._budget, self._now()
        lead, progress = record.lead, record.progress
        failure = lead.failure
        for process in record.processes.values():
            for text in {notice.text for notice in process.all(Notice)} - self._said:
                self._said.add(text)
                self._live.say(text)
        self._forecast.note(now, progress)
        left = self._forecast.seconds_left
        self._live.progress(
            progress.steps,
            progress.computed,
            progress.samples,
            progress.unread,
            left,
            searching=failure is not None,
        )
        is_slow = (left or 0) > budget.long_wait and self._forecast.waits_for_data
        if is_slow and not self._advised and not hardware.lacks_weights(record):
            self._advised = True
            self._live.loading_is_slow(left or 0)
        if progress.steps != self._steps:
            self._steps, self._stepped_at = progress.steps, now
        record.stood_still = now - self._stepped_at > budget.standstill
        if record.all_ranks_expired or (failure and lead.is_rank and lead.closed):
            return True
        if lead.closed and not self._closing:
            self._closing = True
            self._deadline = now + (budget.after_failure if failure else budget.after_success)
        if failure is not None and self._failed_at is None:
            self._failed_at, self._deadline = now, self._deadline if self._closing else None
        # What the trials of samples find may change the diagnosis.
        is_open = progress.trials is not None and not (
            failure and failure.settled and lead.all(Tested)
        )
        if failure is not None and not (self._announced or self._closing or is_open):
            if now - (self._failed_at or now) > budget.before_announcing:
                self._announced = True
                with suppress(Exception):  # the final diagnosis will report its own trouble
                    self._announce(failure)
        if failure is None or (progress.samples, progress.trials) != self._read:
            self._read, self._read_at = (progress.samples, progress.trials), now
        elif now - self._read_at > budget.stalled_search:
            return True
        late = self._deadline is not None and now > self._deadline
        if self._is_a_retry and failure is None and not self._closing:
            late |= progress.computed * progress.step_work > budget.retry
        return late or (record.was_stopped_by_rule and record.trainer is not record.main)

    def _announce(self, failure: Failure) -> None:
        case = self._record.case(failure)
        candidate = diagnose.explain(case)
        in_data = failure.stage in ("sample", "batching")
        if not retry.is_trusted(failure, candidate) and not in_data:
            self._deadline = self._now()
            return
        where = f"{case.where(case.raised_at)}: " if case.raised_at else ""
        if candidate is not None and (candidate.diagnosis.samples or not in_data):
            self._live.found(f"error[{candidate.cause.name}]: {where}{candidate.diagnosis.message}")
        elif messages.mentions_shapes(failure.message) and case.may_be_about_shapes:
            self._live.found(f"error: {where}{failure.message}")
        blames_samples = candidate is not None and (
            candidate.cause.needs_all_samples or candidate.diagnosis.samples
        )
        if not in_data and not blames_samples:
            self._deadline = self._now() + self._budget.brief_search
