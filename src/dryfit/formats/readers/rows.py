"""The rows of a manifest in any format: the files that they name, their labels and their lists."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from dryfit.evidence.survey import NOT_DATA, Array, Flaw, Item, PathColumn, Reading
from dryfit.formats.byte_sources import is_url
from dryfit.formats.readers import FORMATS, OTHER_MEDIA, suffix_of
from dryfit.formats.readers.records import Records
from dryfit.formats.readers.text import whole_number
from dryfit.formats.request import Request
from dryfit.formats.roles import INPUTS, lists_objects, role_of, words_in

_NAMING_WORDS = INPUTS | frozenset("id file filename fname path filepath name stem".split())
# Where a file came from, not where it is.
_HISTORY_WORDS = frozenset("url link original orig source src old caption text title".split())
_MOST_KEYS, _MOST_NAMES, _LONGEST_NAME, _LONGEST_PATH = 256, 25_000, 64, 1024
_SEVERAL_IDS = re.compile(r"\[?\d+([ ,;|]+\d+)*\]?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
_NO_VALUE = frozenset(("", "na", "n/a", "nan", "null"))


def is_path(cell: str) -> bool:
    suffix = suffix_of(cell.strip())
    known = (suffix in FORMATS and bool(suffix)) or suffix in OTHER_MEDIA
    return known and len(cell) < _LONGEST_PATH and "\n" not in cell and not is_url(cell)


@lru_cache(maxsize=1024)
def may_name_files(key: str) -> bool:
    """As a column of ids does, whose values have no suffix."""
    words = words_in(key)
    return bool(words) and _NAMING_WORDS.issuperset(words)


@lru_cache(maxsize=1024)
def _is_history(key: str) -> bool:
    words = set(words_in(key))
    return bool(words & _HISTORY_WORDS) and not words & INPUTS - {"url"}


class Rows:
    def __init__(self, format: str, request: Request, perhaps_labels: str | None = None) -> None:
        self._perhaps_labels = perhaps_labels
        self._format, self._request, self._records = format, request, Records(format)
        self._paths: dict[str, list[str]] = {}
        self._sizes: list[tuple[int, int] | None] = []
        self._names: set[str] = set()
        self._fractional: set[str] = set()
        self._is_data = False

    def add(self, row: Mapping[str, Any], flaw: Flaw | None = None) -> None:
        arrays, number = [], len(self._records)
        if not number:
            self._request.beside(row)
        for key, value in _flattened(row):
            if isinstance(value, list):
                arrays.append(self._list(key, value))
            elif self._names_a_file(key, value):
                paths = self._paths.setdefault(key, [])
                paths += [""] * (number - len(paths))
                paths[number:] = [str(value).strip()]
            elif key == "y" and isinstance(row.get("x"), (int, float)):
                continue  # a point
            elif role_of(key) == "label" and (label := self._label(key, value)):
                arrays.append(label)
            elif key == self._perhaps_labels and (label := self._label(key, value)):
                arrays.append(label._replace(role="numbers", names=()))
        height, width = whole_number(row.get("height")), whole_number(row.get("width"))
        if height is not None and width is not None:
            self._sizes += [None] * (number - len(self._sizes))
            self._sizes.append((height, width))
        self._is_data = self._is_data or bool(arrays or self._paths)
        self._records.add(Item(tuple(arrays), flaw))

    def finish(self) -> Reading:
        if not self._is_data and self._format != "JSON Lines":
            return NOT_DATA
        count = len(self._records)
        sizes = self._sizes and self._sizes + [None] * (count - len(self._sizes))
        columns = [
            PathColumn(key, paths + [""] * (count - len(paths)), sizes)
            for key, paths in self._paths.items()
            if 2 * sum(map(bool, paths)) >= count
        ]
        for key in self._fractional:  # a target to regress on, of which some values are whole
            self._request.seen.pop(key, None)
        return self._records.finish(*columns, keep=self._without_ids if self._fractional else None)

    def _without_ids(self, item: Item) -> Item:
        return item._replace(arrays=tuple(a for a in item.arrays if a.key not in self._fractional))

    def _names_a_file(self, key: str, value: object) -> bool:
        if key not in self._paths and (len(self._paths) >= _MOST_KEYS or _is_history(key)):
            return False
        if isinstance(value, str) and is_path(value):
            return True
        return type(value) in (str, int) and may_name_files(key) and not is_url(str(value))

    def _label(self, key: str, value: object) -> Array | None:
        array = Array(key, (), "int", role="label")
        if (number := whole_number(value)) is not None:
            return self._request.with_ids(array, [number])
        name = "" if value is None else str(value).strip()
        if name.lower() in _NO_VALUE:
            return None
        if _FRACTION.fullmatch(name):
            self._fractional.add(key)
        elif _SEVERAL_IDS.fullmatch(name) and len(name) < _LONGEST_PATH:
            return self._request.with_ids(array, set(map(int, re.findall(r"\d+", name))))
        elif len(name) <= _LONGEST_NAME and (name in self._names or len(self._names) < _MOST_NAMES):
            self._names.add(name)
            return array._replace(dtype="str", kind="text", names=(name,))
        return array._replace(dtype="str", kind="text")

    def _list(self, key: str, values: list[Any]) -> Array:
        shape = []
        leaf: Any = values
        while isinstance(leaf, list):
            shape.append(len(leaf))
            leaf = leaf[0] if leaf else 0
        if not isinstance(leaf, (int, float)):
            return Array(key, (len(values),), "str" if isinstance(leaf, str) else "any", "objects")
        role = self._request.role_for(key)
        array = Array(key, tuple(shape), "number", "objects" if lists_objects(key) else "array")
        if role and len(shape) == 1 and all(type(value) is int for value in values):
            return self._request.with_ids(array._replace(role=role), set(values))
        return array


def _flattened(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in row.items() if len(row) <= _MOST_KEYS else ():
        if not isinstance(value, dict):
            yield key, value
        elif len(value) <= _MOST_KEYS:
            yield from ((f"{key}.{k}", v) for k, v in value.items() if not isinstance(v, dict))
