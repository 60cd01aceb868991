"""The rows of Parquet and Arrow files, described a column at a time. It needs pyarrow."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

import pyarrow
from pyarrow import compute, types

from dryfit.evidence.survey import RAGGED, Array, Item, Limit
from dryfit.formats.readers import cells, conversations, embedded
from dryfit.formats.readers.records import Records
from dryfit.formats.readers.rows import is_path
from dryfit.formats.request import Request
from dryfit.formats.roles import lists_objects, names_content

_DTYPES = {"float": "float32", "double": "float64", "halffloat": "float16"}
_DTYPES |= dict.fromkeys(("string", "large_string", "string_view"), "str")
_DTYPES |= dict.fromkeys(("struct", "map", "extension"), "any")
_JSON = "arrow.json"  # `datasets` stores objects whose keys differ as JSON text


def is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind))


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _is_json(kind: Any) -> bool:
    return getattr(kind, "extension_name", "") == _JSON


def _scalar(key: str, kind: Any) -> Array:
    name = str(kind).partition("<")[0]
    return Array(key, (), _DTYPES.get(name, name), "array" if is_number(kind) else "text")


class Batches:
    def __init__(self, format: str, schema: Any, request: Request, read: Collection[str]) -> None:
        """Batches will hold only the columns in `read`. The others are alike in every row."""
        request.beside(schema.names)
        self.records, self._request = Records(format), request
        self._declared = _declared_classes(schema)
        self._rest = Item(tuple(_scalar(f.name, f.type) for f in schema if f.name not in read))

    def add(self, batch: Any) -> None:
        columns = [
            items
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
            for items in self._columns(name, column)
        ]
        known: dict[tuple[int, ...], Item] = {}
        for parts in zip(*columns, repeat(self._rest, batch.num_rows), strict=True):
            same = tuple(map(id, parts))
            if same not in known:
                known[same] = embedded.joined(parts)
            self.records.add(known[same])

    def _columns(self, key: str, column: Any) -> Iterator[list[Item]]:
        """What each row holds under a key, or under each field of a struct."""
        column = getattr(column, "storage", column)
        column = column.dictionary_decode() if types.is_dictionary(column.type) else column
        kind, null = column.type, Item(nulls=(key,))
        if types.is_struct(kind):
            names = [field.name for field in kind]
            for name, child in zip(names, column.flatten(), strict=True):
                if name == "bytes":  # with `path`, an image or a clip
                    yield from self._columns(key, child)
                elif "bytes" not in names:
                    yield from self._columns(f"{key}.{name}", child)
        elif types.is_binary(kind) or types.is_large_binary(kind):
            blobs = column.to_pylist()
            yield [null if b is None else embedded.read_bytes(b, key, self._request) for b in blobs]
        elif _scalar(key, kind).dtype == "str":
            yield self._texts(key, column.cast(pyarrow.large_string()))
        elif _is_list(kind) and _may_be_turns(kind.value_type):
            yield self._conversations(key, column)
        else:
            yield self._arrays(key, column)

    def _texts(self, key: str, column: Any) -> list[Item]:
        if len(column) and is_path(column[0].as_py() or "") and not names_content(key):
            self.records.skipped[key] = None  # the files that it names are not looked for
        lengths = compute.utf8_length(column)
        self.records.measure(key, lengths.fill_null(0).to_pylist())
        items: dict[bool | None, Item] = {None: Item(nulls=(key,))}
        items |= {is_empty: Item((cells.text(key, is_empty),)) for is_empty in (False, True)}
        are_empty = compute.or_(compute.equal(lengths, 0), compute.utf8_is_space(column))
        return [items[each] for each in are_empty.to_pylist()]

    def _conversations(self, key: str, column: Any) -> list[Item]:
        items, lengths = [], []
        for turns in column.to_pylist():
            if turns and _is_json(column.type.value_type):
                with suppress(TypeError, ValueError):
                    turns = list(map(json.loads, turns))
            chat = conversations.read(key, turns or [])
            lengths.append(chat.characters if chat else 0)
            if chat:
                items.append(Item((chat.array,), defects=chat.defects))
            elif turns is None:
                items.append(Item(nulls=(key,)))
            else:
                items.append(Item((Array(key, (len(turns),), "any", "objects"),)))
        self.records.measure(key, lengths)
        return items

    def _arrays(self, key: str, column: Any) -> list[Item]:
        leaves, rank, request = column, 0, self._request
        while _is_list(leaves.type):
            leaves, rank = leaves.flatten(), rank + 1
        role = request.role_for(key) if types.is_integer(leaves.type) else ""
        plain, own = _scalar(key, leaves.type)._replace(role=role), self._declared.get(key)
        if rank and (lists_objects(key) or plain.kind == "text"):
            plain = plain._replace(kind="objects")
        shapes = _shapes(column, rank if is_number(leaves.type) else min(rank, 1))
        if rank and names_content(key):
            self.records.measure(key, [shape[0] if shape else 0 for shape in shapes])
        known = {s: Item((plain._replace(shape=s),)) for s in set(shapes) if s is not None}
        null = Item(nulls=(key,))
        items = [null if shape is None else known[shape] for shape in shapes]
        ids = leaves.drop_null().unique().to_pylist() if role else ()
        has_strays = role and request.with_ids(plain, ids, own).strays
        is_checked = request.decode and types.is_floating(leaves.type)
        has_nan = is_checked and not compute.all(compute.is_finite(leaves.cast("double"))).as_py()
        if has_strays or has_nan or (rank and leaves.null_count):  # rare, so find the rows slowly
            for row, cell in enumerate(column.to_pylist()):
                for array in items[row].arrays:
                    values = list(_leaves(cell))
                    numbers = [each for each in values if each is not None]
                    if len(numbers) < len(values):
                        array = array._replace(dtype="mixed")
                    if has_nan:
                        array = array._replace(non_finite=cells.non_finite(numbers))
                    if has_strays:
                        array = request.with_ids(array, set(numbers), own)
                    items[row] = Item((array,))
        return items


def _may_be_turns(kind: Any) -> bool:
    names = [field.name for field in kind] if types.is_struct(kind) else []
    return _is_json(kind) or any(key in names for key in conversations.ROLE_KEYS)


def _declared_classes(schema: Any) -> dict[str, Limit]:
    """Hugging Face keeps the names of a ClassLabel in the schema."""
    features, declared = {}, {}
    with suppress(LookupError, TypeError, ValueError):
        features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    for name, feature in features.items():
        match feature:
            case {"names": [_, *_] as names} | {"feature": {"names": [_, *_] as names}}:
                declared[name] = Limit(len(names), "the file's ClassLabel")
    return declared


def _shapes(column: Any, rank: int) -> list[tuple[int, ...] | None]:
    if not rank:
        return [() if valid else None for valid in column.is_valid().to_pylist()]
    lengths = compute.list_value_length(column).to_pylist()
    if rank == 1:
        return [None if length is None else (length,) for length in lengths]
    inner, start, nothing = _shapes(column.flatten(), rank - 1), 0, (0,) * (rank - 1)
    shapes: list[tuple[int, ...] | None] = []
    for length in lengths:
        own = {shape or nothing for shape in inner[start : start + (length or 0)]} or {nothing}
        sizes = (axis[0] if len(set(axis)) == 1 else RAGGED for axis in zip(*own, strict=True))
        shapes.append(None if length is None else (length, *sizes))
        start += length or 0
    return shapes


def _leaves(cell: Any) -> Iterator[Any]:
    if isinstance(cell, list):
        for each in cell:
            yield from _leaves(each)
    else:
        yield cell
