"""Find the samples that differ from those around them, unless they differ by design."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from dryfit.diagnosis.rule import ODD_SHARE
from dryfit.diagnosis.stored.case import StoredColumn, folder_of, norm
from dryfit.evidence.survey import Group, Item, StoredSample

View = Callable[[Item], Hashable | None]
_Folder = tuple[Group, str]

_FOLDER_WITH_ITS_OWN_NORM = 3


class Outlier(NamedTuple):
    group: Group
    entry: StoredSample
    value: Hashable
    usual: Hashable


def outliers(groups: Sequence[Group], view: View, *, classes_agree: bool = False) -> list[Outlier]:
    """A folder or a split whose samples agree with each other is other data, and not odd.

    With `classes_agree`, class folders and splits must also agree with the rest.
    """
    values = {
        item: value
        for group in groups
        for item in group.counts
        if item.flaw is None and (value := view(item)) is not None
    }
    overall: Counter[Hashable] = Counter()
    for group in groups:
        for item, count in group.counts.items():
            if item in values:
                overall[values[item]] += count
    usual = norm(overall)
    if len(overall) < 2 or (usual is None and not _may_have_local_norms(groups, overall)):
        return []
    by_folder = tally_by_folder(groups, values)
    expected = _expected(by_folder, usual, classes_agree)
    odd = {value for f, own in expected.items() for value in by_folder[f] if value != own}
    wanted = {item for item, value in values.items() if value in odd}
    return [
        Outlier(group, entry, value, expected[group, folder])
        for group in groups
        for entry in group.entries(wanted)
        if _is_sample(entry) and (group, folder := folder_of(entry.file)) in expected
        if (value := values[entry.item]) != expected[group, folder]
    ]


def _may_have_local_norms(groups: Sequence[Group], overall: Counter[Hashable]) -> bool:
    """Saves a pass over every sample where, as in a heap of photos, there are too many values."""
    folders = sum(len({folder_of(path) for path in group.files}) for group in groups)
    return folders > 1 and 2 * sum(n for _, n in overall.most_common(folders)) > overall.total()


def _is_sample(entry: StoredSample) -> bool:
    return bool(entry.item.arrays) or entry.record is not None  # not a file that is no data


def tally_by_folder(
    groups: Sequence[Group], values: Mapping[Item, Hashable]
) -> dict[_Folder, Counter[Hashable]]:
    by_folder: defaultdict[_Folder, Counter[Hashable]] = defaultdict(Counter)
    for group in groups:
        for file, reading in zip(group.files, group.readings, strict=True):
            if not isinstance(reading, Item):
                for code, count in Counter(reading.codes).items():
                    if (value := values.get(reading.items[code])) is not None:
                        by_folder[group, folder_of(file)][value] += count
            elif reading.arrays and (value := values.get(reading)) is not None:
                by_folder[group, folder_of(file)][value] += 1
    return by_folder


def _expected(
    by_folder: dict[_Folder, Counter[Hashable]], usual: Hashable | None, classes_agree: bool
) -> dict[_Folder, Hashable]:
    own = {folder: norm(counts) for folder, counts in by_folder.items()}
    if usual is None:
        with_norm = sum(by_folder[f].total() for f, value in own.items() if value is not None)
        if with_norm < ODD_SHARE * sum(counts.total() for counts in by_folder.values()):
            return {}
        return {folder: value for folder, value in own.items() if value is not None}
    folders_in = Counter(group for group, _ in by_folder)
    expected = {}
    for (group, name), counts in by_folder.items():
        is_whole = counts.total() >= _FOLDER_WITH_ITS_OWN_NORM or folders_in[group] == 1
        must_agree = classes_agree and (group.class_folders or folders_in[group] == 1)
        is_own = is_whole and own[group, name] is not None and not must_agree
        expected[group, name] = own[group, name] if is_own else usual
    return expected


def lacking(column: StoredColumn) -> list[StoredSample]:
    """The samples that were read in full and lack a key which most have."""
    if 2 * column.counts.total() < max(group.counts.total() for group in column.groups):
        return []
    found = outliers(column.groups, lambda item: item.array(column.key) is not None)
    return [each.entry for each in found if each.usual and not each.entry.item.gap]
