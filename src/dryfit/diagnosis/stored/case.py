"""A survey as the rules see it, and what they answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from dryfit.diagnosis.rule import ODD_SHARE
from dryfit.evidence.survey import Array, Group, Item, StoredSample, Survey, name_of
from dryfit.findings import Sample

Value = TypeVar("Value", bound=Hashable)


@dataclass
class StoredColumn:
    """One key of the samples, across the splits of a family."""

    key: str
    groups: Sequence[Group]
    counts: Counter[Array] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        files = name_of(self.groups)
        return f"`{self.key}` in {files}" if self.key else files

    @cached_property
    def sorts(self) -> Counter[Array]:
        """`counts`, with images that differ only in size taken as one. Photos have many sizes."""
        first: dict[object, Array] = {}
        totals: dict[object, int] = {}
        for array, count in self.counts.items():
            sort = (array.shape[2:], array[2:]) if array.kind == "image" else array
            first.setdefault(sort, array)
            totals[sort] = totals.get(sort, 0) + count
        return Counter({first[sort]: count for sort, count in totals.items()})

    @cached_property
    def kind(self) -> str:
        return tally(self.sorts, lambda array: array.kind).most_common(1)[0][0]

    def where(self, test: Callable[[Array], object]) -> Iterator[tuple[Group, StoredSample, Array]]:
        """`test` must not depend on an image's size."""
        wanted = set(filter(test, self.counts)) if any(map(test, self.sorts)) else set()
        for group in self.groups if wanted else ():
            arrays = {i: a for i in group.counts if (a := i.array(self.key)) in wanted and a}
            for entry in group.entries(arrays):
                yield group, entry, arrays[entry.item]


@dataclass
class ScanCase:
    survey: Survey
    gaps: list[str] = field(default_factory=list)
    # Samples whose size an earlier rule has blamed, by file or by file and record.
    mismatched: set[str | tuple[str, str | None]] = field(default_factory=set)

    def has_blamed(self, entry: StoredSample) -> bool:
        return entry.file in self.mismatched or entry[:2] in self.mismatched

    @cached_property
    def families(self) -> list[list[StoredColumn]]:
        groups: dict[str, list[Group]] = {}
        for group in self.survey.groups:
            if group.part != "aside":
                groups.setdefault(group.family, []).append(group)
        return [columns for family in groups.values() if (columns := _columns(family))]

    @property
    def columns(self) -> list[StoredColumn]:
        return [column for family in self.families for column in family]


def _columns(groups: Sequence[Group]) -> list[StoredColumn]:
    columns: dict[str, StoredColumn] = {}
    for group in groups:
        for item, count in group.counts.items():
            for array in item.arrays:
                if array.key not in columns:
                    columns[array.key] = StoredColumn(array.key, groups)
                columns[array.key].counts[array] += count
    return list(columns.values())


def tally(counts: Counter[Array], view: Callable[[Array], Value | None]) -> Counter[Value]:
    """A view gives None for an array that it has nothing to say about."""
    seen: Counter[Value] = Counter()
    for array, count in counts.items():
        if (value := view(array)) is not None:
            seen[value] += count
    return seen


def norm(counts: Counter[Value]) -> Value | None:
    """The value that so many hold that the rest are odd."""
    value, count = counts.most_common(1)[0] if counts else (None, 0)
    return value if count >= ODD_SHARE * counts.total() else None


def is_sound(item: Item) -> bool:
    return bool(item.arrays) and item.flaw is None


def sample(entry: StoredSample, detail: str, member: str = "") -> Sample:
    """`member` names the array inside its file, with * for the record."""
    record = member.replace("*", entry.record or "*", 1) if member else entry.record
    return Sample((entry.file,), None, record, detail)
