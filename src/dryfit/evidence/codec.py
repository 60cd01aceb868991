"""Turn an evidence record into one line of JSON, and back.

Graphs share nodes and run thousands deep, so objects go into a flat table and refer to
each other by position.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

from dryfit.evidence import attributes, data, graph, run
from dryfit.evidence.columns import Column, RowBlock
from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Ids, Place

_CLASSES: dict[str, Any] = {
    name: value
    for module in (attributes, data, graph, run)
    for name, value in vars(module).items()
    if dataclasses.is_dataclass(value)
}
_FIELDS = {cls: tuple(f.name for f in dataclasses.fields(cls)) for cls in _CLASSES.values()}


def encode(record: object) -> str:
    """The record's class name, a tab, then its table."""
    positions: dict[int, int] = {}
    table: list[list[Any]] = []
    pending = [record]
    while pending:
        item = pending[-1]
        if id(item) in positions:
            pending.pop()
            continue
        values = [getattr(item, name) for name in _FIELDS[type(item)]]
        missing = [part for part in _objects_in(values) if id(part) not in positions]
        if missing:
            pending.extend(missing)
            continue
        positions[id(item)] = len(table)
        table.append([type(item).__name__, *(_flatten(value, positions) for value in values)])
    return f"{type(record).__name__}\t{json.dumps(table, separators=(',', ':'))}"


def decode(line: str) -> Any:
    objects: list[Any] = []
    for name, *values in json.loads(line.partition("\t")[2]):
        objects.append(_CLASSES[name](*(_restore(value, objects) for value in values)))
    return objects[-1]


def _objects_in(value: Any) -> Iterator[object]:
    if type(value) in _FIELDS:
        yield value
    elif type(value) in (tuple, list):
        for item in value:
            if type(item) is not Row:
                yield from _objects_in(item)
    elif isinstance(value, Mapping):
        yield from _objects_in(list(value.values()))


def _flatten(value: Any, positions: dict[int, int]) -> Any:
    if type(value) is Row:
        fields = [_flat_field(field) for field in value.fields]
        at = dataclasses.astuple(value.raised_at) if value.raised_at else ()
        return {"row": (value.position, value.files, fields, value.record, value.error, *at)}
    if type(value) is RowBlock:
        return {"block": (value.positions, value.files, value.columns)}
    if type(value) is Field:
        return {"field": _flat_field(value)}
    if type(value) in _FIELDS:
        return {"ref": positions[id(value)]}
    if isinstance(value, (tuple, list)):
        return [_flatten(item, positions) for item in value]
    if isinstance(value, Mapping):
        return {"map": {key: _flatten(item, positions) for key, item in value.items()}}
    return value if value is None or isinstance(value, (str, int, float)) else str(value)


def _restore(value: Any, objects: list[Any]) -> Any:
    if isinstance(value, list):
        return tuple(_restore(item, objects) for item in value)
    if not isinstance(value, dict):
        return value
    if "row" in value:
        position, files, fields, record, error, *at = value["row"]
        own = tuple(_field(*f) for f in fields)
        return Row(position, tuple(files), own, record, error, Place(*at) if at else None)
    if "block" in value:
        positions, files, columns = value["block"]
        return tuple(RowBlock(positions, [*map(tuple, files)], [_column(*c) for c in columns]))
    if "field" in value:
        return _field(*value["field"])
    if "ref" in value:
        return objects[value["ref"]]
    return {key: _restore(item, objects) for key, item in value["map"].items()}


def _flat_field(field: Field) -> tuple[Any, ...]:
    key, shape, dtype, ids = field
    return key, shape, dtype, ids and (ids.low, ids.high, ids.voids)


def _field(key: str, shape: list[int], dtype: str, ids: list[Any] | None) -> Field:
    return Field(key, tuple(shape), dtype, Ids(ids[0], ids[1], tuple(ids[2])) if ids else None)


def _column(key: str, dtype: str, shapes: list[Any], spans: list[Any]) -> Column:
    return Column(
        key, dtype, [*map(tuple, shapes)], [s and (s[0], s[1], tuple(s[2])) for s in spans]
    )
