"""Describe samples and batches as fields: their shapes, dtypes and ranges of ids."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from dryfit.evidence.columns import Column, Span
from dryfit.evidence.data import Field
from dryfit.evidence.graph import Ids, Shape
from dryfit.tracing.graph import arrays

_SMALL_ARRAY = 1024
_WITHOUT_SHAPE = (str, bytes, bool, type(None))


class _Uneven(Exception):
    """The samples differ in structure, and must be described one at a time."""


class Describer:
    """Remembers which keys never hold ids.

    Without `reads_tensors` it finds ids only in Python's numbers and in small NumPy arrays.
    """

    def __init__(self, *, reads_tensors: bool = True) -> None:
        self._fractional: set[str] = set()
        self._reads_tensors = reads_tensors

    def may_read(self, array: Any) -> bool:
        return self._reads_tensors or type(array).__module__ == "numpy"

    def fields(self, value: Any, key: str = "batch") -> tuple[Field, ...]:
        described = (self._field(name, leaf) for name, leaf in arrays.leaves(value, key))
        return tuple(field for field in described if field is not None)

    def columns(self, samples: Sequence[Any]) -> list[Column] | None:
        """The fields of many samples at once; None unless all are built alike."""
        try:
            return list(self._columns(samples, "batch"))
        except _Uneven:
            return None

    def _field(self, key: str, leaf: Any) -> Field | None:
        if type(leaf) is int:
            return Field(key, (), "int64", Ids(leaf, leaf))
        if arrays.is_array(leaf):
            shape, dtype = arrays.shape_of(leaf), arrays.dtype_of(leaf)
            span = self._span(key, leaf, shape, dtype)
            return Field(key, shape, dtype, span and Ids(*span))
        if isinstance(leaf, list):
            if set(map(type, leaf)) != {int}:
                return Field(key, (len(leaf),), "float64")
            return Field(key, (len(leaf),), "int64", Ids(*arrays.span_of_list(leaf)))
        if type(leaf) is float:
            return Field(key, (), "float64")
        if hasattr(leaf, "getbands"):  # a Pillow image
            return Field(key, (leaf.height, leaf.width, len(leaf.getbands())), "uint8")
        return None

    def _looks_at(self, key: str, array: Any, shape: Shape) -> bool:
        is_cheap = self._reads_tensors or math.prod(shape) <= _SMALL_ARRAY
        return key not in self._fractional and is_cheap and self.may_read(array)

    def _span(self, key: str, array: Any, shape: Shape, dtype: str) -> Span | None:
        if not self._looks_at(key, array, shape) or _is_colour_image(shape, dtype):
            return None
        span = arrays.span_of(array, dtype)
        if span is None and "float" in dtype and 0 not in shape:
            self._fractional.add(key)
        return span

    def _columns(self, values: Sequence[Any], key: str) -> Iterator[Column]:
        first, count = values[0], len(values)
        kind = _same({*map(type, values)})
        if kind is int:
            yield Column(key, "int64", [()] * count, [(n, n, ()) for n in values])
        elif kind is float:
            yield Column(key, "float64", [()] * count, [None] * count)
        elif arrays.is_array(first):
            yield self._array_column(values, key)
        elif kind is list and all(value and type(value[0]) in arrays.NUMBERS for value in values):
            if not all({*map(type, value)} == {int} for value in values):
                raise _Uneven
            shapes: list[Shape] = [(len(value),) for value in values]
            yield Column(key, "int64", shapes, [*map(arrays.span_of_list, values)])
        elif kind is tuple or kind is list:
            if _same({*map(len, values)}) > arrays.MOST_LEAVES or (kind is list and key != "batch"):
                raise _Uneven
            for position, parts in enumerate(zip(*values, strict=True)):
                yield from self._columns(parts, f"{key}[{position}]")
        elif kind is dict:
            for name in _same({*map(tuple, values)}):
                yield from self._columns([value[name] for value in values], f"{key}[{name!r}]")
        elif kind not in _WITHOUT_SHAPE:
            raise _Uneven

    def _array_column(self, values: Sequence[Any], key: str) -> Column:
        _same({value.dtype for value in values})
        dtype, shapes = arrays.dtype_of(values[0]), [tuple(value.shape) for value in values]
        spans: list[Span | None]
        if not self._looks_at(key, values[0], shapes[0]):
            spans = [None] * len(values)
        elif dtype.startswith("int"):
            spans = arrays.int_spans(values, shapes, dtype)
        else:
            spans = [self._span(key, a, s, dtype) for a, s in zip(values, shapes, strict=True)]
        return Column(key, dtype, shapes, spans)


def _same(distinct: set[Any]) -> Any:
    if len(distinct) != 1:
        raise _Uneven
    return distinct.pop()


def _is_colour_image(shape: Shape, dtype: str) -> bool:
    return dtype == "uint8" and len(shape) >= 3 and 3 in (shape[-3], shape[-1])
