"""The changes worth trying for one fault, best first."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from dataclasses import replace

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.diagnose import Candidate, ranked
from dryfit.errors import show_if_debugging
from dryfit.fixing.change import Change
from dryfit.fixing.documents import Splice, spliced
from dryfit.fixing.draft import Draft
from dryfit.fixing.writers import write


def changes_for(first: Candidate) -> Iterator[tuple[Candidate, Change]]:
    for candidate in _candidates(first):
        guess = f"the cause is {candidate.cause.name}, and not {first.cause.name}"
        for repair in candidate.diagnosis.repairs:
            try:
                changes = [c for c in write(repair, candidate.case) if _parses(c, candidate.case)]
            except Exception:  # one writer's bug must not cost the other repairs
                show_if_debugging()
                continue
            for change in changes:
                is_settled = change.assumes or candidate is first
                yield candidate, change if is_settled else replace(change, assumes=guess)


def _candidates(first: Candidate) -> Iterator[Candidate]:
    yield first
    # Where the data itself is wrong, a lesser cause's repair would only bend the model to it.
    if first.case.failure.error and not first.diagnosis.samples:
        yield from (other for other in ranked(first.case) if other.cause is not first.cause)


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
