"""The records of a table in CSV or JSON: the files that they name, and what each key holds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from dryfit.evidence.survey import NOT_DATA, Array, Defect, Flaw, Item, PathColumn, Reading
from dryfit.formats.byte_sources import is_url
from dryfit.formats.readers import FORMATS, OTHER_MEDIA, cells, conversations, suffix_of
from dryfit.formats.readers.records import Records
from dryfit.formats.readers.text import whole_number
from dryfit.formats.request import Request
from dryfit.formats.roles import INPUTS, names_content, role_of, words_in

PROSE = 40  # a text of so many characters is no mere name

_NAMING_WORDS = INPUTS | frozenset("id file filename fname path filepath name stem".split())
# Where a file came from, not where it is.
_HISTORY_WORDS = frozenset("url link original orig source src old caption text title".split())
_MOST_KEYS, _MOST_NAMES, _LONGEST_NAME, _LONGEST_ID, _LONGEST_PATH = 256, 25_000, 64, 200, 1024
_DEEPEST = 3
_SEVERAL_IDS = re.compile(r"\[?\d+([ ,;|]+\d+)*\]?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
_NO_VALUE = frozenset(("", "na", "n/a", "nan", "null"))


def is_path(cell: str) -> bool:
    if len(cell) >= _LONGEST_PATH:
        return False
    suffix = suffix_of(cell.strip())
    known = (suffix in FORMATS and bool(suffix)) or suffix in OTHER_MEDIA
    return known and "\n" not in cell and not is_url(cell)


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
        self._request, self._records = request, Records(format)
        self._has_types = format.startswith("JSON")
        self._keys: set[str] = set()
        self._paths: dict[str, list[str]] = {}
        self._sizes: list[tuple[int, int] | None] = []
        self._names: set[str] = set()
        self._fractional: set[str] = set()
        self._is_data = format == "JSON Lines"

    def skip(self, keys: Iterable[str]) -> None:
        self._records.skipped.update(dict.fromkeys(keys))

    def add(
        self, row: Mapping[str, Any], flaw: Flaw | None = None, defects: tuple[Defect, ...] = ()
    ) -> None:
        arrays, nulls, number = [], [], len(self._records)
        if not number:
            self._request.beside(row)
        for key, value in self._flattened(row):
            if isinstance(value, list):
                array, found = self._list(key, value)
                arrays.append(array)
                defects += found
            elif scalar := self._scalar(key, value, row):
                arrays.append(scalar)
            else:
                nulls.append(key)
        if "height" in row:
            height, width = whole_number(row["height"]), whole_number(row.get("width"))
            if height is not None and width is not None:
                self._sizes += [None] * (number - len(self._sizes))
                self._sizes.append((height, width))
        self._records.add(Item(tuple(arrays), flaw, "", defects, tuple(nulls)))

    def finish(self) -> Reading:
        if not (self._is_data or self._paths or any(map(names_content, self._keys))):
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

    def _flattened(self, row: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in row.items():
            key = above + name
            if isinstance(value, dict):
                if len(value) <= _MOST_KEYS and key.count(".") < _DEEPEST:
                    yield from self._flattened(value, f"{key}.")
                    continue
            elif key in self._keys or len(self._keys) < _MOST_KEYS:
                self._keys.add(key)
                yield key, value
                continue
            if len(self._records.skipped) < _MOST_KEYS:
                self.skip([key])

    def _without_ids(self, item: Item) -> Item:
        arrays = (
            cells.number(a.key, 0) if a.key in self._fractional and a.dtype == "int" else a
            for a in item.arrays
        )
        return item._replace(arrays=tuple(arrays))

    def _scalar(self, key: str, value: Any, row: Mapping[str, Any]) -> Array | None:
        if value is None:
            return None
        if isinstance(value, str):
            array = cells.text(key, not value or value.isspace())
            self._records.measure(key, (len(value),))
            self._is_data = self._is_data or (len(value) >= PROSE and " " in value)
        else:
            array = cells.number(key, value)
        if self._names_a_file(key, value):
            paths, number = self._paths.setdefault(key, []), len(self._records)
            paths += [""] * (number - len(paths))
            paths[number:] = [str(value).strip()]
            return None if array.mode and not names_content(key) else array
        if key == self._perhaps_labels:
            label = self._label(array, value)
            return label and label._replace(role="numbers", names=())
        if role_of(key) != "label" or (key == "y" and isinstance(row.get("x"), (int, float))):
            return array  # `y` beside `x` is a point
        self._is_data = True
        return self._label(array, value)

    def _names_a_file(self, key: str, value: object) -> bool:
        if _is_history(key):
            return False
        if isinstance(value, str) and is_path(value):
            return True
        if type(value) not in (str, int) or not may_name_files(key):
            return False
        return len(str(value)) < _LONGEST_ID and not is_url(str(value))

    def _label(self, plain: Array, value: object) -> Array | None:
        key, name = plain.key, str(value).strip()
        is_text = plain.kind == "text"
        ids = Array(key, (), "str" if is_text and self._has_types else "int", role="label")
        if (number := whole_number(value)) is not None:
            return self._request.with_ids(ids, [number])
        if plain.non_finite or (plain.mode and names_content(key)):
            return plain  # an empty `target` is an empty text, and an empty `label` is none
        if name.lower() in _NO_VALUE and not (name and self._has_types):
            return None
        if not is_text or _FRACTION.fullmatch(name):
            self._fractional.add(key)
            return ids
        if len(name) < _LONGEST_PATH and _SEVERAL_IDS.fullmatch(name):
            return self._request.with_ids(ids, set(map(int, re.findall(r"\d+", name))))
        if len(name) <= _LONGEST_NAME and (name in self._names or len(self._names) < _MOST_NAMES):
            self._names.add(name)
            return plain._replace(role="label", names=(name,))
        return plain._replace(role="label")

    def _list(self, key: str, values: list[Any]) -> tuple[Array, tuple[Defect, ...]]:
        self._is_data = True
        array = cells.of_list(key, values)
        if array.dtype == "any" and (chat := conversations.read(key, values)):
            self._records.measure(key, (chat.characters,))
            return chat.array, chat.defects
        if names_content(key):
            self._records.measure(key, (len(values),))
        role = self._request.role_for(key)
        if role and array.dtype == "number" and set(map(type, values)) <= {int}:
            array = self._request.with_ids(array._replace(role=role), set(values))
        return array, ()
