"""Samples held by column, since making a `Row` for each costs more than loading a small one."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Ids, Shape

Span = tuple[int, int, tuple[int, ...]]  # the fields of `Ids`


class Column(NamedTuple):
    key: str
    dtype: str
    shapes: list[Shape]
    spans: list[Span | None]


class RowBlock(Sequence[Row]):
    """Samples that loaded, and that have the same keys and dtypes."""

    def __init__(
        self, positions: list[int], files: list[tuple[str, ...]], columns: list[Column]
    ) -> None:
        self.positions, self.files, self.columns = positions, files, columns

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Row]:
        field = functools.cache(_field)  # most samples are alike
        columns = [
            map(field, repeat(c.key), c.shapes, repeat(c.dtype), c.spans) for c in self.columns
        ]
        fields = zip(*columns, strict=True) if columns else repeat(())
        return map(Row, self.positions, self.files, fields)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    @property
    def layout(self) -> list[tuple[str, str]]:
        return [column[:2] for column in self.columns]


def joined(blocks: Sequence[RowBlock]) -> RowBlock:
    """Blocks of one layout, as one."""
    whole = RowBlock([], [], [Column(key, dtype, [], []) for key, dtype in blocks[0].layout])
    for block in blocks:
        whole.positions += block.positions
        whole.files += block.files
        for column, part in zip(whole.columns, block.columns, strict=True):
            column.shapes.extend(part.shapes)
            column.spans.extend(part.spans)
    return whole


def _field(key: str, shape: Shape, dtype: str, span: Span | None) -> Field:
    return Field(key, shape, dtype, Ids(*span) if span else None)
