"""Follow a running script, and stop it when there is nothing more to learn."""

from __future__ import annotations

import time
from contextlib import suppress

from dryfit.checking import retry
from dryfit.checking.forecast import Forecast
from dryfit.checking.interruption import Interruption
from dryfit.checking.run_record import Dossier
from dryfit.diagnosis.runs import diagnose
from dryfit.evidence import messages
from dryfit.evidence.journal import Reader
from dryfit.evidence.run import Failure
from dryfit.launch.child import Child
from dryfit.report.live import Live

_POLL_SECONDS = 0.05
_LONG_WAIT = 60.0
# A search for offenders that ends within this needs no early word of the finding.
_BEFORE_ANNOUNCING = 0.7
# A fault in the model gets this much of a look at the data, in case a sample is to blame after all.
_BRIEF_SEARCH = 3.0
_STANDSTILL = 2.0
_STALLED_SEARCH = 30.0  # a search that reads no sample for this long has hung
# For exit handlers, and for threads that the script left running.
_AFTER_FAILURE, _AFTER_SUCCESS = 3.0, 30.0


def follow(child: Child, live: Live, interruption: Interruption, seconds: float | None) -> Dossier:
    dossier = Dossier(Reader(child.evidence_folder))
    watch = _Watch(dossier, live, seconds)
    while (status := child.wait(_POLL_SECONDS)) is None:
        dossier.update()
        if interruption.reason or watch.is_over():
            child.stop()
            break
    dossier.update()
    dossier.status = status
    return dossier


class _Watch:
    def __init__(self, dossier: Dossier, live: Live, seconds: float | None) -> None:
        self._dossier, self._live = dossier, live
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._failed_at: float | None = None
        self._announced = self._closing = self._advised = False
        self._forecast = Forecast()
        self._steps, self._stepped_at = 0, time.monotonic()
        self._samples, self._read_at = 0, time.monotonic()

    def is_over(self) -> bool:
        dossier, now = self._dossier, time.monotonic()
        lead, progress = dossier.lead, dossier.progress
        failure = lead.failure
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
        if (left or 0) > _LONG_WAIT and self._forecast.waits_for_data and not self._advised:
            self._advised = True
            self._live.loading_is_slow(left or 0)
        if progress.steps != self._steps:
            self._steps, self._stepped_at = progress.steps, now
        dossier.stood_still = now - self._stepped_at > _STANDSTILL
        if dossier.all_ranks_expired or (failure and lead.is_rank and lead.closed):
            return True
        if lead.closed and not self._closing:
            self._closing = True
            self._deadline = now + (_AFTER_FAILURE if failure else _AFTER_SUCCESS)
        if failure is not None and self._failed_at is None:
            self._failed_at, self._deadline = now, self._deadline if self._closing else None
        if failure is not None and not self._announced and not self._closing:
            if now - (self._failed_at or now) > _BEFORE_ANNOUNCING:
                self._announced = True
                with suppress(Exception):  # the final diagnosis will report its own trouble
                    self._announce(failure)
        if failure is None or progress.samples != self._samples:
            self._samples, self._read_at = progress.samples, now
        elif now - self._read_at > _STALLED_SEARCH:
            return True
        late = self._deadline is not None and now > self._deadline
        return late or (dossier.was_stopped_by_rule and dossier.trainer is not dossier.main)

    def _announce(self, failure: Failure) -> None:
        case = self._dossier.case(failure)
        candidate = diagnose.explain(case)
        in_data = failure.stage in ("sample", "batching")
        if not retry.is_trusted(failure, candidate) and not in_data:
            self._deadline = time.monotonic()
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
            self._deadline = time.monotonic() + _BRIEF_SEARCH
