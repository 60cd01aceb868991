"""Parquet through pyarrow. Of its columns, only lists, labels and embedded files are read."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

from dryfit.evidence.survey import Array, Item, Limit, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import embedded
from dryfit.formats.readers.records import Records
from dryfit.formats.request import Request, Unreadable, library
from dryfit.formats.roles import lists_objects, role_of

_BATCH_BYTES, _MOST_BATCH_ROWS = 8 * limits.MIB, 4096
_DTYPES = {"float": "float32", "double": "float64", "halffloat": "float16"}
_DTYPES |= {"string": "str", "large_string": "str"}


def read(source: ByteSource, request: Request) -> Reading:
    parquet = library("pyarrow.parquet", "parquet")
    if not source.tail(4).startswith(b"PAR"):
        raise Unreadable("truncated" if source.head.startswith(b"PAR") else "not a Parquet file")
    file = parquet.ParquetFile(source.stream(), buffer_size=limits.MIB, pre_buffer=False)
    schema, rows = file.schema_arrow, file.metadata.num_rows
    size = sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))
    limits.require_modest(max(size, 4 * rows), source.size)
    request.beside(schema.names)
    wanted = [f.name for f in schema if request.decode or _varies(f.name, f.type)]
    rest = Item(tuple(_scalar(f.name, f.type) for f in schema if f.name not in wanted))
    declared, records = _declared_classes(schema), Records("Parquet")
    if not wanted:
        for _ in range(rows):
            records.add(rest)
        return records.finish()
    step = min(max(_BATCH_BYTES * rows // max(size, 1), 1), _MOST_BATCH_ROWS)
    for batch in file.iter_batches(step, columns=wanted, use_threads=False):
        columns = [
            cells
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
            for cells in _columns(name, column, declared.get(name), request)
        ]
        for parts in zip(*columns, strict=True):
            records.add(embedded.joined((*parts, rest)))
    return records.finish()


def _types() -> Any:
    return library("pyarrow.types", "parquet")


def _is_list(kind: Any) -> bool:
    types = _types()
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _is_binary(kind: Any) -> bool:
    return bool(_types().is_binary(kind) or _types().is_large_binary(kind))


def _varies(name: str, kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    is_label = role_of(name) == "label" and _types().is_integer(kind)
    return bool(is_label or _is_list(kind) or _is_binary(kind) or _types().is_struct(kind))


def _scalar(key: str, kind: Any) -> Array:
    is_number = _types().is_integer(kind) or _types().is_floating(kind)
    dtype = _DTYPES.get(str(kind), str(kind).partition("<")[0])
    return Array(key, (), dtype, "array" if is_number else "text")


def _declared_classes(schema: Any) -> dict[str, Limit]:
    """Hugging Face keeps the names of a ClassLabel in the schema."""
    declared = {}
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"][
            "features"
        ].items():
            if names := feature.get("feature", feature).get("names"):
                declared[name] = Limit(len(names), "the file's ClassLabel")
    return declared


def _columns(key: str, column: Any, own: Limit | None, request: Request) -> Iterator[list[Item]]:
    """What each row holds under a key, or under each field of a struct."""
    column = getattr(column, "storage", column)
    kind = column.type
    if _types().is_struct(kind):
        names = [field.name for field in kind]
        for name, child in zip(names, column.flatten(), strict=True):
            if name == "bytes":  # with `path`, an image or a clip
                yield from _columns(key, child, None, request)
            elif "bytes" not in names:
                yield from _columns(f"{key}.{name}", child, None, request)
    elif _is_binary(kind):
        cells = column.to_pylist()
        yield [Item() if c is None else embedded.read_bytes(c, key, request) for c in cells]
    elif _varies(key, kind):
        yield _arrays(key, column, own, request)
    else:
        yield [Item((_scalar(key, kind),))] * len(column)


def _arrays(key: str, column: Any, own: Limit | None, request: Request) -> list[Item]:
    leaf, rank = column.type, 0
    while _is_list(leaf):
        leaf, rank = leaf.value_type, rank + 1
    role = request.role_for(key) if _types().is_integer(leaf) else ""
    plain = _scalar(key, leaf)._replace(role=role)
    if rank and (lists_objects(key) or plain.kind == "text"):
        plain = plain._replace(kind="objects")
    has_strays = role and request.with_ids(plain, _all_ids(column, rank), own).strays
    ids = map(_distinct, column.to_pylist()) if has_strays else repeat(None)
    known: dict[tuple[int, ...] | None, Item] = {None: Item()}
    items = []
    for shape, distinct in zip(_shapes(column, rank), ids, strict=False):
        if shape not in known and shape is not None:
            known[shape] = Item((plain._replace(shape=shape),))
        item = known[shape]
        if distinct is not None and item.arrays:
            array = request.with_ids(item.arrays[0], distinct, own)
            item = Item((array,)) if array.strays else item
        items.append(item)
    return items


def _shapes(column: Any, rank: int) -> list[tuple[int, ...] | None]:
    """An inner axis is as long as its first list."""
    if not rank:
        return [() if valid else None for valid in column.is_valid().to_pylist()]
    lengths = library("pyarrow.compute", "parquet").list_value_length(column).to_pylist()
    if rank == 1:
        return [None if length is None else (length,) for length in lengths]
    inner, start = _shapes(column.flatten(), rank - 1), 0
    shapes: list[tuple[int, ...] | None] = []
    for length in lengths:
        first = (inner[start] if length else None) or (0,) * (rank - 1)
        shapes.append(None if length is None else (length, *first))
        start += length or 0
    return shapes


def _all_ids(column: Any, rank: int) -> Any:
    for _ in range(rank):
        column = column.flatten()
    return column.drop_null().unique().to_numpy().tolist()


def _distinct(cell: Any) -> set[int]:
    if not isinstance(cell, list):
        return {cell} - {None}
    if any(isinstance(each, list) for each in cell[:8]):
        return set().union(*map(_distinct, cell))
    return set(cell) - {None}
