"""Choose the edits to take, write them if asked to, and say where that leaves the user."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from dryfit.evidence.writes import RealWrites
from dryfit.fixing import diff, saving
from dryfit.fixing.draft import shown
from dryfit.fixing.findings import findings_of
from dryfit.fixing.search import MOST_TRIALS, Search
from dryfit.report.outcome import Outcome
from dryfit.report.pictures import Pictures
from dryfit.report.summary import work_text, writes_text
from dryfit.wording import counted


class Conclusion:
    def __init__(self, search: Search, *, unsafe: bool) -> None:
        self._search, self._proven = search, search.proven
        rounds = search.proven.rounds
        self._first = rounds[0].before if rounds else search.proven
        # Each edit was found on top of those before it, so none is taken after one that is not.
        guessed = (done.before for done in rounds if done.change.assumes and not unsafe)
        self._taken = next(guessed, search.proven)
        self._written: tuple[str, ...] = ()
        self._refusal = ""
        self._writes = RealWrites()
        self.patch = diff.of_draft(self._taken.draft)

    def write(self, *, is_cancelled: bool) -> None:
        draft = self._taken.draft
        new = draft.contents()
        if new and is_cancelled:
            self._refusal = "it was interrupted, so no file was changed"
        elif new:
            try:
                saving.save({path: draft.documents[path].content for path in new}, new)
                self._written = tuple(new)
            except saving.NotSaved as reason:
                self._refusal = str(reason)

    @property
    def left(self) -> Outcome:
        """A flag is not written anywhere, so the same command still meets the fault behind it."""
        if not self._written:
            return self._first.rehearsal.outcome
        trials = (*(done.before for done in self._taken.rounds), self._taken)
        unflagged = takewhile(lambda trial: trial.draft.args == self._first.draft.args, trials)
        return [*unflagged][-1].rehearsal.outcome

    def outcome(self, writes: RealWrites) -> Outcome:
        self._writes = writes._replace(changed=(*writes.changed, *self._written))
        last = self._search.furthest
        met = [trial.rehearsal.outcome for trial in (*(r.before for r in last.rounds), last)]
        fixes = dict(sorted(findings_of(self._search), key=lambda p: p[0].severity != "error"))
        taken = [outcome.pictures for outcome in met if outcome.pictures]
        pictures = Pictures(
            {name: one for some in taken for name, one in some.offending.items()},
            {name: one for some in taken for name, one in some.normal.items()},
        )
        return replace(
            self.left,
            report=replace(self.left.report, findings=tuple(fixes)),
            sources={k: text for outcome in reversed(met) for k, text in outcome.sources.items()},
            remarks=(*self.left.remarks, *filter(None, [self._refusal])),
            pictures=pictures if taken else None,
            writes=self._writes,
            diffs={finding: diff.readable(own) for finding, own in fixes.items()},
            file_edits={finding: tuple(own.file_edits()) for finding, own in fixes.items()},
            unmended=self.left.report.findings if self._written else None,
        )

    def summary(self) -> Iterator[str]:
        """Sentences, of which the first starts with a label and a colon."""
        search, proven, taken = self._search, self._proven, self._taken
        trials = counted(search.count, "trial")
        if not self._first.faults:
            yield f"nothing to fix: the verdict is {self._first.report.verdict}."
        elif proven.rounds:
            label = "fixed" if self._written else "proven"
            yield f"{label}: {counted(len(proven.rounds), 'edit')}, after {trials}."
            yield f"The edited script passes. {work_text(proven.report.coverage)}"
        elif search.furthest.rounds:
            yield f"no proven fix: after {trials} the script gets further, but not to its end."
            if reason := search.furthest.setback:
                yield f"With the edits, {reason.rstrip('.')}."
        elif search.count:
            yield f"no proven fix: {trials} failed."
        elif not search.was_stopped:
            yield "no proven fix: dryfit has no edit to try for this."
        else:
            yield "no proven fix: no trial was finished."
        if proven.rounds and proven.faults:
            yield f"It has no fix for {counted(len(proven.faults), 'warning')}."
        if search.was_stopped or search.count >= MOST_TRIALS:
            yield "The search was stopped before its end."
        if held := len(proven.rounds) - len(taken.rounds):
            yield f"The patch leaves out {counted(held, 'edit')} for a guess: add `--unsafe`."
        if taken.draft.args != self._first.draft.args:
            yield f"Run the script with these arguments: `{shlex.join(taken.draft.args)}`."
        if self.patch and not self._written and not self._refusal:
            yield "`--write` applies the patch."
        outside = [name for name in map(shown, taken.draft.contents()) if os.path.isabs(name)]
        if outside and not self._written:
            yield f"{outside[0]} lies outside this folder, so `git apply` needs `--unsafe-paths`."
        yield writes_text(self._writes)

    @property
    def gaps(self) -> tuple[str, ...]:
        """What the proof, or else the check, did not cover."""
        return self._proven.report.coverage.not_covered
