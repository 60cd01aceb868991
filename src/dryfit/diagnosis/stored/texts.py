"""Texts that are far longer than the rest, and conversations that are unlike the rest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, sample, some_of
from dryfit.diagnosis.stored.needs import Need, length_counts, quantile
from dryfit.diagnosis.stored.outliers import outliers
from dryfit.diagnosis.stored.records import tables
from dryfit.evidence.survey import Array, Item, StoredSample
from dryfit.formats.roles import ANSWERERS, ASKERS

_LEAST_TEXTS, _LEAST_CHARACTERS, _LEAST_VALUES = 10, 2000, 512
_LEAP, _TIMES_THE_MEDIAN, _TIMES_THE_SPREAD = 8, 20, 3
_FEW, _FEW_SHARE = 4, 0.01  # more long texts than either are a kind of their own
_CALLS = frozenset(("function_call", "tool_call", "tool_calls"))  # answers too
# Roles that any conversation may have, and that most lack.
_OCCASIONAL = _CALLS | frozenset(
    "system developer tool tools function function_response function_result observation ipython "
    "tool_response tool_result environment context".split()
)
_RARE_ROLE = 0.1


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for column, need in tables(case):
        if column.kind == "conversation":
            yield from _unknown_roles(column, case)
            yield from _unanswered(column, case)
        if need in (Need.CERTAIN, Need.LIKELY):
            yield from _far_too_long(column, case)


def _far_too_long(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    """Lengths have a long tail by nature. A fault lies beyond it, with a leap between."""
    counts = length_counts(column)
    if counts.total() < _LEAST_TEXTS:
        return
    is_text = column.kind in ("text", "conversation")
    longest = sorted(
        (
            (length, StoredSample(file, holder.record(number), holder.items[holder.codes[number]]))
            for group in column.groups
            for file, holder in group.containers.items()
            if column.key in holder.lengths
            for length, number in holder.lengths[column.key].longest
        ),
        key=lambda each: -each[0],
    )
    median, least = quantile(counts, 0.5), _LEAST_CHARACTERS if is_text else _LEAST_VALUES
    for count in range(min(len(longest) - 1, counts.total() // 10), 0, -1):
        length, below = longest[count - 1][0], longest[count][0]
        if count > max(_FEW, _FEW_SHARE * counts.total()) or length < _LEAP * below:
            continue
        spread = math.log(max(min(quantile(counts, 0.95), below) / median, 1))
        if length >= max(
            least, median * max(_TIMES_THE_MEDIAN, math.exp(_TIMES_THE_SPREAD * spread))
        ):
            break
    else:
        return
    lengths, unit = {e[:2]: n for n, e in longest[:count]}, "characters" if is_text else "values"
    if found := case.unnamed(entry for _, entry in longest[:count]):
        yield Diagnosis(
            f"{some_of(len(found), counts.total(), 'record', 'is', 'are')} far longer "
            f"than the rest of {column.name}",
            "truncate, split or drop the listed records",
            samples=[sample(entry, f"{lengths[entry[:2]]:,} {unit}") for entry in found],
            notes=[
                f"half of the records have about {median:,} {unit} or fewer, "
                f"and the longest of the rest has {below:,}",
                "unless the loader truncates, they overrun the model's positions or its memory",
            ],
            severity="warning",
        )


def _unknown_roles(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    """`human` is as unknown among `user` and `assistant` as a misspelling is."""
    roles: Counter[str] = Counter()
    for array, count in column.counts.items():
        roles.update(dict.fromkeys(array.names, count))
    total = column.counts.total()
    few = max(_RARE_ROLE * total, min(Need.CERTAIN.value * total, 2))
    usual = [role for role, count in roles.most_common() if count > few]
    sides = [side for side in (ASKERS, ANSWERERS) if any(r.lower() in side for r in usual)]
    if not sides:
        return  # the speakers go by their own names
    allowed = _OCCASIONAL.union(usual, *(s for s in (ASKERS, ANSWERERS) if s not in sides))
    unknown = set(roles) - allowed
    where = column.where(lambda array: unknown.intersection(array.names))
    arrays = {entry: array for _, entry, array in where}
    if Need.CERTAIN.is_fault(len(arrays), total) and (found := case.unnamed(arrays)):
        yield Diagnosis(
            f"{some_of(len(found), total, 'conversation', 'has', 'have')} an unknown role "
            f"in {column.name}",
            f"use the roles of the rest: {words.listed(list(map(repr, usual)))}",
            samples=[
                sample(
                    e, f"role {words.listed([repr(r) for r in arrays[e].names if r in unknown])}"
                )
                for e in found
            ],
            notes=["a chat template raises on a role that it does not know, or drops that turn"],
            severity="warning",
        )


def _lack_of_answer(array: Array) -> str:
    if (ANSWERERS | _CALLS).isdisjoint(map(str.lower, array.names)):
        return "no answer"
    return "no answer to its last turn" if array.mode.lower() in ASKERS else ""


def _unanswered(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    """Where most have no answer, they are prompts."""

    def lack(item: Item) -> str | None:
        array = item.array(column.key)
        return _lack_of_answer(array) if array and array.kind == "conversation" else None

    total = column.counts.total()
    odd = [each for each in outliers(column.groups, lack) if not each.usual]
    if not Need.LIKELY.is_fault(len(odd), total):  # logs of real chats often end on a question
        odd = [each for each in odd if each.value == "no answer"]
    if found := case.unnamed(each.entry for each in odd):
        yield Diagnosis(
            f"{some_of(len(found), total, 'conversation', 'lacks', 'lack')} an answer "
            f"in {column.name}",
            "add the answers, or drop the turns that have none",
            samples=[sample(entry, lack(entry.item) or "") for entry in found],
            notes=["a loss on the answers alone has nothing to learn there, and may be NaN"],
            severity="warning",
        )
