"""What the data looks like."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from dryfit.diagnosis.words import public_shape
from dryfit.evidence.survey import NOT_DATA, Array, Container
from dryfit.findings import DataSummary, ShapeCount
from dryfit.report.overview import GroupView, KeyView, Overview
from dryfit.scanning.layouts.grouping import FileGroup

Value = TypeVar("Value")

_MOST_SHAPES, _MOST_KEYS = 20, 200


def _is_data(group: FileGroup) -> bool:
    return group.format is not None and any(each != NOT_DATA for each in group.readings)


def samples(groups: Sequence[FileGroup], manifests: Collection[str]) -> int:
    """The number of samples. Masks, annotations and a manifest's rows are not counted again."""
    inputs = others = 0
    for group in groups:
        for path, reading in zip(group.files, group.readings, strict=True):
            if isinstance(reading, Container):
                count = len(reading.codes)
                is_input = path not in manifests and reading.format not in ("list", "COCO")
            else:
                count, is_input = bool(reading.arrays or reading.flaw), group.part == "input"
            if is_input:
                inputs += count
            else:
                others += count
    return inputs or others


def overview(groups: Sequence[FileGroup], layouts: Sequence[str]) -> Overview:
    views, holders = [], set[str]()
    for group in filter(_is_data, groups):
        by_key: defaultdict[str, list[tuple[Array, int]]] = defaultdict(list)
        for item, count in group.counts.items():
            for array in item.arrays:
                by_key[array.key].append((array, count))
        held = group.containers
        holders.update(held)
        formats = Counter(each.format for each in held.values())
        for item, count in group.counts.items() if not held else ():
            formats[item.arrays[0].format if item.arrays else ""] += count
        keys = tuple(_key(key, arrays, group) for key, arrays in by_key.items())
        records = sum(len(each.codes) for each in held.values()) if held else None
        names = tuple(name for name, _ in formats.most_common() if name)
        lost = sum(n for i, n in group.counts.items() if not i.arrays and (i.flaw or i.gap))
        views.append(GroupView(group.name, len(group.files), records, lost, names, keys))
    return Overview(tuple(layouts), tuple(views), frozenset(holders))


def _key(key: str, arrays: list[tuple[Array, int]], group: FileGroup) -> KeyView:
    def tally(values: Iterable[Value]) -> Counter[Value]:
        totals: dict[Value, int] = {}  # several times faster than a Counter
        for value, (_, count) in zip(values, arrays, strict=True):
            totals[value] = totals.get(value, 0) + count
        return Counter(totals)

    modes = tally(a.mode if a.kind in ("image", "audio") else "" for a, _ in arrays)
    commonest = tally((array.shape, array.dtype) for array, _ in arrays).most_common(_MOST_SHAPES)
    names = tuple(sorted({name for array, _ in arrays for name in array.names}))
    is_chat = any(array.kind == "conversation" for array, _ in arrays)
    is_text = is_chat or all(array.kind == "text" for array, _ in arrays)
    lengths = [each.lengths[key] for each in group.containers.values() if key in each.lengths]
    return KeyView(
        key,
        tally(array.shape for array, _ in arrays),
        tally(array.dtype for array, _ in arrays),
        tuple(ShapeCount(public_shape(shape), dtype, count) for (shape, dtype), count in commonest),
        tuple((mode, count) for mode, count in modes.most_common() if mode),
        tuple(sorted(group.ids.get(key, ()))),
        () if is_chat else names or group.class_folders,
        roles=names if is_chat else (),
        longest=max((each.longest[0][0] for each in lengths), default=0) if is_text else 0,
        turned=sum(count for array, count in arrays if array.turned),
    )


def data(seen: Overview) -> tuple[DataSummary, ...]:
    return tuple(
        DataSummary(
            f"{group.name}#{key.name}" if key.name else group.name,
            key.count,
            key.commonest,
            key.ids,
            key.class_names,
        )
        for group in seen.groups
        for key in group.keys[:_MOST_KEYS]
    )
