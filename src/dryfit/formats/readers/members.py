"""Named arrays in one file are either the keys of one sample, or many samples."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from dryfit.evidence.survey import Array, Item, Reading
from dryfit.formats import limits
from dryfit.formats.readers.records import Records
from dryfit.formats.request import Unread
from dryfit.formats.roles import lists_objects

Key = tuple[str, str | None]  # with * where the record's name stands, and that name

_LEAST_NUMBERED, _LEAST_NAMED = 10, 64
_NUMBER = re.compile(r"\d+")
_WEIGHTS = re.compile(r"(^|[./_])(weight|bias|kernel|gamma|vars)\b")


def keys_of(names: Sequence[str]) -> list[Key]:
    """`case_07/image`, among many like it, is the key `*/image` of the record `case_07`."""
    if len(names) > limits.MEMBERS:
        raise Unread(f"it holds more than {limits.MEMBERS:,} arrays")
    if len(names) < _LEAST_NUMBERED or 2 * sum(bool(_WEIGHTS.search(n)) for n in names) > len(
        names
    ):
        return [(name, None) for name in names]
    siblings: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
    for name in names:
        for before, part in _parts(name):
            siblings[before, _NUMBER.sub("#", part)].add(part)
            siblings[before, None].add(part)

    def key(name: str) -> Key:
        for before, part in _parts(name):
            after = name[len(before) + len(part) :]
            if len(siblings[before, _NUMBER.sub("#", part)]) >= _LEAST_NUMBERED:
                if after or before:
                    return f"{before}*{after}", part
                numbers = list(_NUMBER.finditer(part))  # image_7 goes with label_7
                start, end = numbers[0].start(), numbers[-1].end()
                return f"{part[:start]}*{part[end:]}", part[start:end]
            if len(siblings[before, None]) >= _LEAST_NAMED:
                return f"{before}*{after}", part
        return name, None

    return [key(name) for name in names]


def _parts(name: str) -> list[tuple[str, str]]:
    parts = name.split("/")
    return [("".join(f"{p}/" for p in parts[:at]), part) for at, part in enumerate(parts)]


def gather(format: str, arrays: Sequence[Array], keys: Sequence[Key], gap: str = "") -> Reading:
    """Arrays that lie beside many records describe the whole file, and are left out."""
    by_record: defaultdict[str | None, list[Array]] = defaultdict(list)
    for array, (key, record) in zip(arrays, keys, strict=True):
        kind = "objects" if lists_objects(key) and len(array.shape) < 3 else array.kind
        by_record[record].append(array._replace(format=format, member=key, kind=kind))
    whole = by_record.pop(None, [])
    if not by_record:
        return Item(tuple(whole), gap=gap)
    records = Records(format, named=True)
    for record, held in by_record.items():
        records.add(Item(tuple(held), gap=gap), record)
    return records.finish()
