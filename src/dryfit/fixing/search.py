"""Try edits, fault after fault, until the script passes or nothing is left to try."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from dryfit.checking.attempts import Rehearsal
from dryfit.diagnosis.runs.diagnose import Candidate
from dryfit.evidence.run import Failure
from dryfit.findings import Finding
from dryfit.fixing.change import Change
from dryfit.fixing.documents import NotEditable
from dryfit.fixing.draft import Draft
from dryfit.fixing.proposals import changes_for, described
from dryfit.fixing.trials import Fault, Round, Trial

MOST_TRIALS = 24
_MOST_FOR_A_FAULT = 6
# With more rounds that may only mend each other's faults, any script could be bent until it ran.
_MOST_DOUBTS = 2

# It gives None if the user or the time limit stopped it.
Rehearse = Callable[[Draft, Callable[[Failure], object]], Rehearsal | None]


class Search:
    """It ends, since the trials are counted and no draft is tried twice."""

    def __init__(self, first: Trial, rehearse: Rehearse, say: Callable[[str], None]) -> None:
        self.proven = first  # the last trial that passed, or else the first
        self.furthest = first  # the same, or one that got beyond it and then met a fault
        self.tried: defaultdict[Fault, list[str]] = defaultdict(list)  # to no avail
        self.count = 0
        self.was_stopped = False
        self._is_blocked = False
        self._rehearse, self._say = rehearse, say
        self._seen: set[object] = {_identity(first.draft)}

    def run(self) -> None:
        """Errors are mended together, since none is proven until the script passes."""
        given_up: set[Fault] = set()
        while finding := next(
            (f for f, k in self.proven.faults.items() if k not in given_up), None
        ):
            given_up.add(self.proven.faults[finding])
            if passed := self._mend(self.proven, finding):
                self.proven = self.furthest = passed
            elif finding.severity == "error":
                return

    def _mend(self, before: Trial, finding: Finding, doubts: int = 0) -> Trial | None:
        """A trial that passes, which may take more rounds after this one."""
        doubtful = []
        for trial in self._trials(before, finding):
            if (obstacle := trial.obstacle(self.proven)) is None:
                return trial
            is_new = obstacle.severity == "warning" and not before.has(trial.faults[obstacle])
            got_further = trial.got_further and not is_new
            if got_further and len(trial.rounds) > len(self.furthest.rounds):
                self.furthest = trial
            if not got_further or trial.passes_the_clash_on:
                doubtful.append((trial, obstacle))  # the edit itself may have brought it on
            elif passed := self._mend(trial, obstacle, doubts):
                return passed
        further = (self._mend(*pair, doubts + 1) for pair in doubtful if doubts < _MOST_DOUBTS)
        return next(filter(None, further), None)

    def _trials(self, before: Trial, finding: Finding) -> Iterator[Trial]:
        """Those in which the fault is gone."""
        left, cause = _MOST_FOR_A_FAULT, before.rehearsal.causes.get(finding)
        for candidate, change in changes_for(cause) if cause else ():
            if not left or self.count >= MOST_TRIALS or self.was_stopped or self._is_blocked:
                return
            name = described(change, candidate.case, before.draft)
            try:
                draft = self._new_draft(before, candidate, change)
            except NotEditable as reason:
                self._note(before, finding, f"did not try {name}, as {reason}")
                continue
            if draft is None:
                continue
            left, self.count = left - 1, self.count + 1
            self._say(f"trial {self.count}: {name}")
            if (rehearsal := self._rehearse(draft, partial(before.objection, change))) is None:
                self.was_stopped = True
                return
            rounds = (*before.rounds, Round(before, finding, candidate, change))
            trial = Trial(draft, rehearsal, rounds)
            obstacle = trial.obstacle(self.proven)
            result = trial.setback or (f"it then meets {obstacle.cause}" if obstacle else "")
            self._say(f"  {result or 'it passes'}")
            if result:
                self._note(before, finding, f"tried {name}, but {result}")
            if trial.outlasts_the_fault:  # no other edit would get past what stops this one
                self.furthest, self._is_blocked = trial, True
            elif not trial.setback:
                yield trial

    def _new_draft(self, before: Trial, candidate: Candidate, change: Change) -> Draft | None:
        draft = before.draft.changed(change, candidate.case.project.files)
        # A size may have to grow twice, for later data. Otherwise the first edit was wrong.
        if draft.undoes(before.draft) and before.steps_gained < 1:
            return None
        if (identity := _identity(draft)) in self._seen:
            return None
        self._seen.add(identity)
        return draft

    def _note(self, before: Trial, finding: Finding, text: str) -> None:
        self.tried[before.faults[finding]].append(text)


def _identity(draft: Draft) -> object:
    return draft.args, tuple(draft.contents().items())
