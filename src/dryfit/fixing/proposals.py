"""The changes worth trying for one fault, best first."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dryfit.diagnosis import words
from dryfit.diagnosis.repairs import Repair, SetFlag, SetSize
from dryfit.diagnosis.runs import variants
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.diagnose import Candidate, ranked
from dryfit.errors import show_if_debugging
from dryfit.fixing.change import Change
from dryfit.fixing.documents import Splice, spliced
from dryfit.fixing.draft import Draft
from dryfit.fixing.writers import write

_OF_THE_DATA = ("odd-sample", "ragged-batch", "unpaired-data", "empty-sample", "lossy-mask")
_WIDTHS = ("made", "data", "declared", "parameter")


def changes_for(first: Candidate) -> Iterator[tuple[Candidate, Change]]:
    """The repairs of the likeliest cause, the variants that fit, and then the other causes'."""
    case, diagnosis = first.case, first.diagnosis
    own = list(_written(diagnosis.repairs, case))
    # Where samples are wrong, any other edit would only bend the model until the error stops.
    if diagnosis.samples or not case.failure.error:
        yield from ((first, change) for change in own)
        return
    yield from ((first, change) for change in _with_variants(own, case))
    # So would a lesser cause's, where the right repair is known or lies in the data.
    is_known = first.cause.name in _OF_THE_DATA or (diagnosis.repairs and not own)
    rivals = [] if is_known else ranked(case)
    for other in (rival for rival in rivals if rival.cause is not first.cause):
        guess = f"the cause is {other.cause.name}, and not {first.cause.name}"
        for change in _written(other.diagnosis.repairs, case):
            yield other, replace(change, assumes=change.assumes or guess)


def _with_variants(own: list[Change], case: Case) -> Iterator[Change]:
    """A strong variant goes before a guess. Beside a safe repair, it shows a second reading."""
    found = variants.of(case)
    strong = [variant for variant in found if variant.is_strong]
    if own and not own[0].assumes and not case.follows_a_step:
        # An axis of one that is put right where it is made moves no values either.
        exact = [v.repair for v in strong if v.op.kind == "reshape"]
        yield from (replace(change, assumes="") for change in _written(exact, case))
        rival = next((v for v in strong if v.op.kind in ("join", "reduce")), None)
        guess = f"the axes are as they were meant; if not, {rival.advice}" if rival else ""
        yield from (replace(change, assumes=change.assumes or guess) for change in own)
        own = []
    yield from _written((variant.repair for variant in strong), case)
    yield from own
    yield from _written((variant.repair for variant in found[len(strong) :]), case)


def _written(repairs: Iterable[Repair], case: Case) -> Iterator[Change]:
    for repair in repairs:
        if isinstance(repair, (SetSize, SetFlag)) and _meets_the_batch(case):
            continue
        try:
            changes = [change for change in write(repair, case) if _parses(change, case)]
        except Exception:  # one writer's bug must not cost the other repairs
            show_if_debugging()
        else:
            yield from changes


def _meets_the_batch(case: Case) -> bool:
    """To make a width equal to the number of samples would pass a trial, and be wrong."""
    return any(
        case.counts_samples(side) and other.ending in _WIDTHS and not case.counts_samples(other)
        for side, other in case.sides()
    )


def described(change: Change, case: Case, draft: Draft) -> str:
    """As in "`NUM_CLASSES = 90` at train.py:7"."""
    if not change.replacements:
        return f"`{' '.join(change.flags[0])}`"
    span = change.replacements[0].at
    alone = Change(tuple(one for one in change.replacements if one.at.line == span.line))
    rows = edited_text(alone, case, span.file).split("\n")
    line = rows[span.line - 1].strip() or rows[span.line].strip()
    return f"`{words.shortened(line)}` at {draft.in_original(case.location(span.place))}"


def edited_text(change: Change, case: Case, file: str) -> str:
    text = case.project.files[file]
    starts = [0, *(n + 1 for n, character in enumerate(text) if character == "\n")]
    splices = sorted(
        Splice(starts[at.line - 1] + at.column, starts[at.end_line - 1] + at.end_column, new)
        for at, new in change.replacements
        if at.file == file
    )
    return spliced(text, splices)


def _parses(change: Change, case: Case) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for file in {at.file for at, _ in change.replacements} & case.project.modules.keys():
                ast.parse(edited_text(change, case, file))
    except SyntaxError:
        return False
    return bool(change.replacements or change.flags)
