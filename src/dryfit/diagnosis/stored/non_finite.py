"""non-finite-sample, in stored data."""

from __future__ import annotations

from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, sample, some_of, tally
from dryfit.diagnosis.stored.needs import Need, need_of


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for family in case.families:
        for column in family:
            kinds = tally(column.variants, lambda array: array.non_finite or None)
            if not kinds or column.kind in ("text", "conversation"):
                continue
            total = column.counts.total()
            if column.is_in_table and _stands_for_null(column, family, kinds.total()):
                case.gaps.append(f"whether NaN is meant to stand for null in {column.name}")
                continue
            found = column.where(lambda array: array.non_finite)
            yield Diagnosis(
                f"{some_of(kinds.total(), total, 'sample', 'holds', 'hold')} "
                f"{words.listed(sorted(kinds), 'or')} in {column.name}",
                "make the listed samples again, or mask or replace those values as they are loaded",
                samples=[
                    sample(entry, array.non_finite, array.member) for _, entry, array in found
                ],
                notes=["one such value makes the loss NaN, and after a step the weights too"],
                severity="warning",
            )


def _stands_for_null(column: StoredColumn, family: list[StoredColumn], count: int) -> bool:
    if any(array.shape for array in column.counts):
        return False
    need = need_of(column, family)
    return not (Need.LIKELY if need is Need.UNKNOWN else need).is_fault(
        count, column.counts.total()
    )
