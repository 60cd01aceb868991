"""Match samples to the lines of a CSV or JSON Lines file that the script read beforehand.

The script may have filtered, shuffled or rescaled them, so only equal values count as a match.
"""

from __future__ import annotations

import csv
import functools
import itertools
import json
import math
import os
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dryfit.evidence.data import Origins
from dryfit.tracing.data.records import Records
from dryfit.tracing.data.sources import Source
from dryfit.tracing.graph import arrays

_LARGEST = 64 << 20
_MOST_MATCHED = 50_000
_PROBES = 12
_MOST_NUMBERS = 256
_SHORTEST = 4  # a shorter text or list is equal to another by chance


class _Table:
    def __init__(self, path: str) -> None:
        self.path = path
        self._parse: Callable[[Any], Any] = lambda entry: entry
        with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
            if path.endswith((".csv", ".tsv")):
                reader = csv.reader(file, delimiter="\t" if path.endswith(".tsv") else ",")
                self._entries: list[tuple[int, Any]] = [(reader.line_num, r) for r in reader if r]
                self._parse = lambda cells: [*cells, *map(_number, cells), ",".join(cells)]
            else:
                self._entries = [(n, line) for n, line in enumerate(file, 1) if line.strip()]
                self._parse = _json_or_text
        if path.endswith(".json") and self._entries[0][1].lstrip().startswith("["):
            self._entries = [(0, e) for e in json.loads("".join(t for _, t in self._entries))]
            self._parse = lambda entry: entry

    def __len__(self) -> int:
        return len(self._entries)

    def facts(self, entry: int) -> set[Hashable]:
        return set(_facts(self._parse(self._entries[entry][1]))) if entry < len(self) else set()

    def origins(self, dataset: int, entries: Iterable[int | None], header: int) -> Origins:
        known = [*entries]
        records = tuple(None if n is None else n - header for n in known)
        lines = tuple(0 if n is None else self._entries[n][0] for n in known)
        return Origins(dataset, self.path, records, lines)

    @functools.cached_property
    def has_header(self) -> bool:
        """Column names occur nowhere below, and are no numbers."""
        if not self.path.endswith((".csv", ".tsv")):
            return False
        names = self._entries[0][1]
        below = {cell for _, cells in self._entries[1:200] for cell in cells}
        return all(_number(name) is None and (not name or name not in below) for name in names)

    def entry_by_fact(self) -> dict[Hashable, int]:
        """For the facts that occur in one entry only."""
        found: dict[Hashable, int] = {}
        for entry in range(len(self)):
            for fact in filter(_is_telling, self.facts(entry)):
                found[fact] = -1 if fact in found else entry
        return {fact: entry for fact, entry in found.items() if entry >= 0}


def origins_of(
    dataset: int, source: Source, paths: Iterable[str], length: int | None = None
) -> Origins | None:
    tables = [*_tables(paths)]
    if not tables:
        return None
    if source.positions is None:  # only its start can be compared, so the counts must agree too
        first = itertools.islice(source.read(()), _PROBES if length else 0)
        starts = {n: set(_facts(item.value)) for n, item in enumerate(first)}
        for table in tables:
            header = int(table.has_header)
            if length == len(table) - header and _is_in_order(table, header, starts):
                return table.origins(dataset, range(header, len(table)), header)
        return None
    records, positions = Records(source.owner), sorted(source.positions())
    probes = [*positions[: -1 : len(positions) // _PROBES + 1], positions[-1]]
    probed = {p: set(_facts(records.at(p))) for p in probes}
    for item in source.read(probes):
        probed.setdefault(item.row.position or 0, set()).update(_facts(item.value))
    count = positions[-1] + 1
    for table in tables:
        header = int(table.has_header)
        if count + header <= len(table) and _is_in_order(table, header, probed):
            return table.origins(dataset, range(header, count + header), header)
    for table in tables if records else ():
        if max(len(table), count) <= _MOST_MATCHED:
            index = table.entry_by_fact()
            entries = [_entry(index, _facts(records.at(p))) for p in range(count)]
            if 2 * entries.count(None) < count:
                return table.origins(dataset, entries, int(table.has_header))
    return None


def _tables(paths: Iterable[str]) -> Iterator[_Table]:
    for path in paths:
        with suppress(OSError, ValueError, IndexError, csv.Error, RecursionError):
            if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST:
                yield _Table(path)


def _is_in_order(table: _Table, header: int, probed: Mapping[int, set[Hashable]]) -> bool:
    """Each sample must have more in common with its own entry than with the next."""
    leads = [
        len(facts & table.facts(p + header)) - len(facts & table.facts(p + header + 1))
        for p, facts in probed.items()
    ]
    return (
        len(leads) >= _PROBES // 2
        and min(leads) >= 0
        and 4 * leads.count(0) <= len(leads)
        and leads[-1] > 0
    )


def _entry(index: Mapping[Hashable, int], facts: Iterable[Hashable]) -> int | None:
    votes = Counter(index[fact] for fact in set(facts) if fact in index)
    best, count = votes.most_common(1)[0] if votes else (None, 0)
    return best if 2 * count > votes.total() else None


def _facts(value: Any) -> Iterator[Hashable]:
    """The texts, numbers and lists in a value, in a form that loading leaves unchanged."""
    if isinstance(value, (str, os.PathLike)):
        text = str(os.fspath(value)).strip()
        yield from (text, text.replace("\\", "/").rpartition("/")[2])
    elif isinstance(value, Mapping):
        for part in value.values():
            yield from _facts(part)
    elif arrays.is_array(value):
        values = arrays.values_of(value)
        if values is not None and math.prod(values.shape) <= _MOST_NUMBERS:
            yield from _facts(values.tolist())
    elif isinstance(value, (tuple, list)):
        if len(value) >= _SHORTEST and all(type(part) is int for part in value):
            yield tuple(value)
        else:
            for part in value[:_MOST_NUMBERS]:
                yield from _facts(part)
    elif type(value) in (int, float) and abs(value) < 1e38:
        yield struct.unpack("f", struct.pack("f", value))[0]  # as float32 holds it


def _is_telling(fact: Hashable) -> bool:
    if isinstance(fact, float):
        return float(f"{fact:.4g}") != float(f"{fact:.6g}")
    return isinstance(fact, Sequence) and len(fact) >= _SHORTEST


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _json_or_text(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return [line, *line.split("\t")]
