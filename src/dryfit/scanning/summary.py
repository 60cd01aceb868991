"""What the data looks like, and what of it was left unread."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from dryfit.diagnosis.words import listed, public_shape
from dryfit.evidence.survey import NOT_DATA, Array, Container, Item
from dryfit.findings import DataSummary, ShapeCount
from dryfit.formats.readers import suffix_of
from dryfit.formats.roles import names_content
from dryfit.report.overview import GroupView, KeyView, Overview
from dryfit.scanning.dispatch import UNREAD
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.wording import counted

Value = TypeVar("Value")

_MOST_SHAPES, _MOST_KEYS, _MOST_REASONS, _NAMED_FILES = 20, 200, 12, 3
_LOOKED_AT = 2000  # of the different samples in a group, to tell what kinds of value it has
_HEADER_ONLY = ("image", "npz", "hdf5", "audio", "nifti", "dicom", "webdataset", "parquet", "arrow")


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


def unread(groups: Sequence[FileGroup]) -> Iterator[str]:
    """Data that dryfit should have read and did not, which makes a verdict partial."""
    files: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for group in groups:
        for entry in group.entries({item for item in group.counts if item.gap}):
            files[entry.item.gap][entry.file] = None
    reasons = sorted(files, key=lambda reason: -len(files[reason]))
    for reason in reasons[:_MOST_REASONS]:
        names = list(files[reason])
        shown = ", ".join(names[:_NAMED_FILES]) + ", ..." * (len(names) > _NAMED_FILES)
        which = "" if reason == UNREAD.gap else f" ({shown})"
        yield f"{counted(len(names), 'file')}{which}: {reason}"
    if rest := reasons[_MOST_REASONS:]:
        yield f"{counted(sum(len(files[reason]) for reason in rest), 'file')}, for other reasons"


def left_out(groups: Sequence[FileGroup], decode: bool) -> Iterator[str]:
    """What this scan was never meant to read."""
    others = Counter(
        suffix_of(path) or "no suffix"
        for group in groups
        if not group.is_paperwork and NOT_DATA in group.counts
        for path, reading in zip(group.files, group.readings, strict=True)
        if isinstance(reading, Item) and reading == NOT_DATA
    )
    if others:
        kinds = listed([f"{count:,} {suffix}" for suffix, count in others.most_common()])
        yield f"{counted(others.total(), 'file')} in which dryfit knows no samples: {kinds}"
    yield from _contents(groups)
    arrays = [
        a for g in groups for item in itertools.islice(g.counts, _LOOKED_AT) for a in item.arrays
    ]
    unseen = []
    if any(g.module in _HEADER_ONLY and not g.role for g in groups):
        unseen.append("damage that no header shows")
    if any("float" in array.dtype for array in arrays):
        unseen.append("NaN and infinity")
    if unseen and not decode:
        yield f"{', and '.join(unseen)}; `--decode` reads every file to its end"
    if any(
        array.kind == "conversation" or names_content(array.key)
        for array in arrays
        if array.dtype in ("str", "turns")
    ):
        yield "whether each text fits the model, since scan has no tokenizer; `dryfit check` tells"


def _contents(groups: Sequence[FileGroup]) -> Iterator[str]:
    """The keys whose values were counted at most."""
    lines = []
    for group in groups:
        holders = group.containers.values()
        keys = dict.fromkeys(key for holder in holders for key in holder.skipped)
        measured = {key for holder in holders for key in holder.lengths}
        for item in itertools.islice(group.counts, _LOOKED_AT):
            keys |= {a.key: None for a in item.arrays if a.key not in measured and _is_opaque(a)}
        if keys:
            named = listed([f"`{key}`" for key in keys if key])
            lines.append(
                f"the values of {named} in {group.name}"
                if named
                else f"all but the class ids in {group.name}"
            )
    yield from lines[:_MOST_REASONS]
    if rest := lines[_MOST_REASONS:]:
        yield f"some values in {counted(len(rest), 'more group')} of files"


def _is_opaque(array: Array) -> bool:
    if array.role or 0 in array.shape:
        return False
    is_text = array.kind == "text" and array.dtype in ("str", "any", "")
    return is_text or array.kind in ("objects", "bytes")  # boxes have no one order of coordinates
