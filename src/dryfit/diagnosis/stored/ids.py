"""label-range, in stored data."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import ODD_SHARE, Diagnosis
from dryfit.diagnosis.stored.case import (
    UNLABELLED,
    VOIDS,
    ScanCase,
    StoredColumn,
    beyond,
    sample,
    tally,
)
from dryfit.evidence.survey import Array, Group, Limit
from dryfit.findings import Sample
from dryfit.wording import counted

_FAILS = "PyTorch's losses and embeddings raise on them; `tf.one_hot` and JAX give rows of zeros"


def find(case: ScanCase) -> Iterator[Diagnosis]:
    columns = [c for c in case.columns if any(c.key in g.ids for g in c.groups)]
    labels = [c for c in columns if c.has_labels]
    named = [c for c in case.columns if any(a.names and a.role for a in c.variants)]
    folders = [group for group in case.survey.groups if group.class_folders and group.limit]
    # One number of classes cannot be meant for fine and coarse labels, or for labels and tokens.
    judged = labels or ([] if named or folders else columns)
    fitting = {_kind_of(column) for column in judged if not _mostly_beyond(column)}
    for column in judged:
        is_other = (fitting or not labels) and _kind_of(column) not in fitting
        if is_other and not _is_main(column):
            case.gaps.append(f"the ids of {column.name}, which seem to count other classes")
        else:
            yield from _out_of_range(column)
            yield from _unlabelled(column)
            yield from _white_for_one(column)
    for column in named if not labels else ():
        yield from _too_many_names(column, case)
    for group in folders if not labels and not named else ():
        yield from _too_many_folders(group)
    _note_gaps(case, has_ids=bool(judged or named or folders))


def _kind_of(column: StoredColumn) -> tuple[str, str]:
    return column.key, "" if column.key else column.groups[0].family


def _is_main(column: StoredColumn) -> bool:
    limits = {array.limit.source for array in column.variants if array.limit}
    is_declared = not any(source.startswith("--") for source in limits)
    return is_declared or column.key.lower() in ("label", "labels", "category_id", "cls")


def _mostly_beyond(column: StoredColumn) -> bool:
    """A column that is not known to hold labels needs more of its values in range."""
    counts = tally(column.variants, lambda array: bool(beyond(array)))
    return counts[False] < (0.5 if column.has_labels else ODD_SHARE) * counts.total()


def _out_of_range(column: StoredColumn) -> Iterator[Diagnosis]:
    by_limit: dict[Limit, list[tuple[Sample, list[int]]]] = {}
    for _, entry, array in column.where(lambda array: beyond(array) and not array.lossy):
        bad = beyond(array)
        detail = f"id{'s' * (len(bad) > 1)} {words.listed(bad)}"
        assert array.limit is not None
        by_limit.setdefault(array.limit, []).append((sample(entry, detail, array.member), bad))
    for limit, found in by_limit.items():
        bad = sorted({each for _, ids in found for each in ids})
        samples, count = [offender for offender, _ in found], limit.classes
        total = counted(column.variants.total(), "sample")
        where = f"in {len(samples):,} of {total} of {column.name}"
        if count is None:
            message = f"class id {bad[-1]} is not among {limit.source}"
            help = "add them to the categories, or correct the listed annotations"
            yield Diagnosis(message, help, samples=samples, notes=[where])
            continue
        worst = bad[-1] if bad[-1] >= count else bad[0]
        classes = counted(count, "class", "classes")
        yield Diagnosis(
            f"class id {worst} does not fit {classes} ({limit.source})",
            _remedy(bad, column.ids, count),
            samples=samples,
            notes=[f"ids outside 0..{count - 1} are {where}", _FAILS],
        )


def _remedy(bad: list[int], seen: set[int], count: int) -> str:
    classes = seen - set(VOIDS)
    if bad == [count] and 0 not in seen:
        return f"the ids run from 1 to {count}: subtract 1 from them, or use {count + 1} classes"
    if bad[-1] < 0:
        return f"map the ids onto 0..{count - 1}"
    if len(classes) <= count:
        return f"the data has only {len(classes)} different ids: map them onto 0..{count - 1}"
    return f"correct the listed labels; if they are real classes, use {bad[-1] + 1} classes"


def _unlabelled(column: StoredColumn) -> Iterator[Diagnosis]:
    """Where a whole split has -1, it is a test set. Where a few samples have it, a loss fails."""

    def is_marked(array: Array) -> bool:
        return array.strays == (UNLABELLED,) and not beyond(array) and math.prod(array.shape) == 1

    found = list(column.where(is_marked))
    marked = Counter(group for group, *_ in found)
    samples = [
        sample(entry, "id -1", array.member)
        for group, entry, array in found
        if marked[group] < ODD_SHARE * group.counts.total()
    ]
    if samples:
        yield Diagnosis(
            f"{counted(len(samples), 'label')} of {column.name} "
            f"{words.is_or_are(len(samples))} -1, which is no class",
            "if -1 means no label, leave those samples out or pass `ignore_index=-1` to the loss",
            samples=samples,
            notes=[f"unless the loader drops them, {_FAILS}"],
            severity="warning",
        )


def _white_for_one(column: StoredColumn) -> Iterator[Diagnosis]:
    """In masks that hold only 0 and 255, among others of 0 and 1, 255 is the foreground."""
    with_void = tally(column.variants, lambda array: array.bilevel if array.strays else None)
    is_few = 0 < with_void[True] <= (1 - ODD_SHARE) * column.variants.total()
    if column.ids == {0, 1, 255} and is_few and not with_void[False]:
        found = column.where(lambda array: array.bilevel)
        yield Diagnosis(
            f"{with_void[True]:,} of {column.variants.total():,} masks in {column.name} "
            "hold 0 and 255, and the rest 0 and 1",
            "if 255 is the foreground there, save it as 1",
            samples=[sample(entry, "id 255", array.member) for _, entry, array in found],
            notes=["a loss raises on 255 or ignores it; a loader that thresholds at 0 is safe"],
            severity="warning",
        )


def _too_many_names(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    limit = column.groups[0].limit
    counts: Counter[str] = Counter()
    for array, count in column.variants.items():
        counts.update(dict.fromkeys(array.names, count))
    if limit is None or limit.classes is None or len(counts) <= limit.classes:
        return
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    rare = set(ranked[limit.classes :])
    is_clear_cut = counts[ranked[limit.classes - 1]] > counts[ranked[limit.classes]]
    splits = ((name, name.replace(mark, " ").split()) for name in list(rare)[:50] for mark in "|,;")
    is_joined = any(len(p) > 1 and p[0] != name and p[0] in counts for name, p in splits)  # "a|b"
    if (
        is_joined
        or not is_clear_cut
        or sum(counts[n] for n in rare) > (1 - ODD_SHARE) * counts.total()
    ):
        case.gaps.append(f"{limit.source} for {column.name}, which has {len(counts):,} names")
        return
    yield Diagnosis(
        f"{column.name} has {len(counts):,} class names, not {limit.classes} ({limit.source})",
        f"correct the listed names, which are the rarest; or use {len(counts)} classes",
        samples=[
            sample(entry, words.listed([repr(n) for n in array.names if n in rare]), array.member)
            for _, entry, array in column.where(lambda array: rare.intersection(array.names))
        ],
        notes=["a loader that numbers the names makes too many ids; a fixed table raises KeyError"],
        severity="warning",
    )


def _too_many_folders(group: Group) -> Iterator[Diagnosis]:
    assert group.limit is not None
    count, source = group.limit
    extra = {name: at for at, name in enumerate(group.class_folders) if count and at >= count}
    if extra:
        ids = ((path, extra.get(path.split("/")[-2])) for path in group.files)
        total = len(group.class_folders)
        yield Diagnosis(
            f"{group.name} lies in {total:,} class folders, for {count} classes ({source})",
            f"use {total} classes, or move the folders that are no classes away",
            samples=[Sample((path,), detail=f"id {n}") for path, n in ids if n is not None],
            notes=["`ImageFolder` and Keras number the folders in the order of their names"],
            severity="warning",
        )


def _note_gaps(case: ScanCase, *, has_ids: bool) -> None:
    groups = case.survey.groups
    given = next((g.limit.source for g in groups if g.limit and g.limit.source[:2] == "--"), None)
    labelled = [c for c in case.columns if c.has_labels]
    if given and not has_ids:
        case.gaps.append(f"{given}: no class ids were found to hold to it")
    elif any(not c.groups[0].limit and c.kind not in ("objects", "text") for c in labelled):
        case.gaps.append("the range of the class ids; `--classes N` checks it")
    for column in labelled:
        if column.kind == "image" and not any(column.key in group.ids for group in column.groups):
            case.gaps.append(f"the classes in {column.name}, which has colours and no ids")
