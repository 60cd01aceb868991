"""Class folders that differ between splits, so that one class gets two ids."""

from __future__ import annotations

from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase
from dryfit.evidence.survey import Group
from dryfit.findings import Sample

_NUMBERED = "`ImageFolder` and Keras number each split's folders in the order of their names"


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for groups in case.groups_by_family:
        splits = [group for group in groups if group.class_folders and group.split]
        if len(splits) > 1:
            main = max(splits, key=lambda group: (group.split == "train", len(group.files)))
            for group in splits:
                yield from _against(main, group)


def _against(main: Group, other: Group) -> Iterator[Diagnosis]:
    ours, theirs = main.class_folders, other.class_folders
    shared = set(ours) & set(theirs)
    if 2 * len(shared) < max(len(ours), len(theirs)):
        return  # other classes by design, as in few-shot learning
    ids = {name: number for number, name in enumerate(ours)}
    moved = [(name, n) for n, name in enumerate(theirs) if name in shared and ids[name] != n]
    holder, lacker = (other, main) if set(theirs) - shared else (main, other)
    lone = set(holder.class_folders) - shared
    if not lone or (holder is main and not moved):
        return
    yield Diagnosis(
        f"{holder.name} has the class folder{'s' * (len(lone) > 1)} "
        f"{words.listed([repr(name) for name in sorted(lone)])}, which {lacker.name} lacks",
        "give every split the same folders, or load all with the class list of the training set",
        samples=[
            Sample((path,), detail=f"no such class in {lacker.split}")
            for path in holder.files
            if path.split("/")[-2] in lone
        ],
        notes=[
            _NUMBERED,
            *(
                f"so {c!r} is {ids[c]} in {main.split} and {n} in {other.split}"
                for c, n in moved[:1]
            ),
        ],
        severity="warning",
    )
