"""What a scan read from disk, arranged by key for the rules."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from dryfit.diagnosis.rule import ODD_SHARE
from dryfit.evidence.graph import VOID_IDS
from dryfit.evidence.survey import TABLES, Array, Group, StoredSample, Survey, name_of
from dryfit.findings import Sample
from dryfit.wording import counted

VOIDS = (*VOID_IDS, 65535)
_IGNORED, UNLABELLED = -100, -1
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
    def variants(self) -> Counter[Array]:
        """`counts`, with images that differ only in size taken as one. Photos have many sizes."""
        first: dict[object, Array] = {}
        totals: dict[object, int] = {}
        for array, count in self.counts.items():
            variant = (array.shape[2:], array[2:]) if array.kind == "image" else array
            first.setdefault(variant, array)
            totals[variant] = totals.get(variant, 0) + count
        return Counter({first[variant]: count for variant, count in totals.items()})

    @cached_property
    def kind(self) -> str:
        return tally(self.variants, lambda array: array.kind).most_common(1)[0][0]

    @cached_property
    def is_in_table(self) -> bool:
        holders = (each for group in self.groups for each in group.containers.values())
        return any(each.format in TABLES for each in holders)

    @cached_property
    def has_labels(self) -> bool:
        return any(array.role == "label" for array in self.variants)

    @cached_property
    def ids(self) -> set[int]:
        return {each for group in self.groups for each in group.ids.get(self.key, ())}

    def where(self, test: Callable[[Array], object]) -> Iterator[tuple[Group, StoredSample, Array]]:
        """The samples whose array passes `test`, which must not depend on an image's size."""
        wanted = set(filter(test, self.counts)) if any(map(test, self.variants)) else set()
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
    # Records that an earlier rule has found empty or odd, which the later ones pass over.
    named: set[tuple[str, str | None]] = field(default_factory=set)

    def unnamed(self, entries: Iterable[StoredSample]) -> list[StoredSample]:
        """The samples that no rule has named yet. From now on, they count as named."""
        fresh = [entry for entry in entries if entry[:2] not in self.named]
        self.named.update(entry[:2] for entry in fresh)
        return fresh

    def has_blamed(self, entry: StoredSample) -> bool:
        return entry.file in self.mismatched or entry[:2] in self.mismatched

    @cached_property
    def groups_by_family(self) -> list[list[Group]]:
        groups: dict[str, list[Group]] = {}
        for group in self.survey.groups:
            if group.part != "aside":
                groups.setdefault(group.family, []).append(group)
        return list(groups.values())

    @cached_property
    def families(self) -> list[list[StoredColumn]]:
        return [columns for family in self.groups_by_family if (columns := _columns(family))]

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
    """Count the samples by the value that `view` gives. Those that it gives None are skipped."""
    seen: Counter[Value] = Counter()
    for array, count in counts.items():
        if (value := view(array)) is not None:
            seen[value] += count
    return seen


def norm(counts: Counter[Value]) -> Value | None:
    """The usual value, if enough samples have it that the rest are odd."""
    value, count = counts.most_common(1)[0] if counts else (None, 0)
    return value if count >= ODD_SHARE * counts.total() else None


def some_of(found: int, total: int, noun: str, singular: str, plural: str) -> str:
    """Such as "1 of 20 records lacks"."""
    return f"{found:,} of {counted(total, noun)} {singular if found == 1 else plural}"


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def sample(entry: StoredSample, detail: str, member: str = "") -> Sample:
    """`member` names the array inside its file, with * for the record."""
    record = member.replace("*", entry.record or "*", 1) if member else entry.record
    return Sample((entry.file,), None, record, detail)


def beyond(array: Array) -> list[int]:
    """An array's ids that are neither classes nor the usual values for "no label"."""
    if array.kind == "objects":
        return list(array.strays)
    is_dense = math.prod(array.shape) > 1
    return [i for i in array.strays if i not in (VOIDS if is_dense else (_IGNORED, UNLABELLED))]
