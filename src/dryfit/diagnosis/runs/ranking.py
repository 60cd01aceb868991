"""Set the rules' answers beside each other.

The catalogue's order decides which cause wins. Where the run does not rule another one out, that
becomes an alternative, and its best place is offered too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case

_MOST_ALTERNATIVES = 2


def beside_its_rivals(case: Case, answers: Sequence[tuple[str, Diagnosis]]) -> Diagnosis:
    """The first answer. A rival must have a repair of its own to show that it could be right."""
    best = answers[0][1]
    if best.samples or case.follows_a_step:  # the other samples or steps have settled it
        return best
    is_sure = any(not repair.assumes for repair in best.repairs[:1])
    others = () if is_sure else [pair for pair in answers[1:] if pair[0] != "shape-mismatch"]
    rivals = [(name, found) for name, found in others if _edits(found) - _edits(best)]
    own = [*dict.fromkeys(filter(None, best.change_at))]
    theirs = [next(filter(None, found.change_at), None) for _, found in rivals]
    alternatives = dict.fromkeys([*best.alternatives, *(name for name, _ in rivals)])
    return replace(
        best,
        change_at=[*own[:1], places.misplacing(case), *own[1:2], *theirs, *own[2:]],
        alternatives=tuple(alternatives)[:_MOST_ALTERNATIVES],
    )


def _edits(diagnosis: Diagnosis) -> set[str]:
    return {repr(replace(repair, assumes="")) for repair in diagnosis.repairs}
