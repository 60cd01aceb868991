"""Read shapes and id ranges from any framework's arrays, importing none of them."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from dryfit.evidence.columns import Span
from dryfit.evidence.data import Field
from dryfit.evidence.graph import ANY, VOID_IDS, Ids, Shape

MOST_LEAVES = 64
_PROBED_VALUES = 8
_LONGEST_AS_LIST = 128  # up to here, Python finds a minimum sooner than a framework does
NUMBERS = (int, float, bool)


@functools.cache
def _is_array_type(cls: type) -> bool:
    return hasattr(cls, "shape") and hasattr(cls, "dtype") and not cls.__name__.endswith("Spec")


def is_array(value: object) -> bool:
    return _is_array_type(type(value))  # type: ignore[arg-type]


def shape_of(array: Any) -> Shape:
    try:
        return tuple(size if type(size) is int else _size(size) for size in array.shape)
    except (ValueError, TypeError, RuntimeError):
        return ()  # a graph tensor of unknown rank, or a weight that is not built yet


def _size(size: Any) -> int:
    return int(size) if hasattr(size, "__index__") else ANY


_dtype_names: dict[tuple[type, Any], str] = {}


def dtype_of(array: Any) -> str:
    dtype = array.dtype
    key = (type(dtype), dtype)
    if key not in _dtype_names:
        _dtype_names[key] = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    return _dtype_names[key]


def values_of(array: Any) -> Any:
    """Something with `min`, `max` and masks, or None where the tensor has no values yet."""
    try:
        if hasattr(array, "is_meta"):
            is_hollow = array.is_meta or type(array).__name__ == "FakeTensor"
            return None if is_hollow or array.is_sparse else array.detach()
        if "Tracer" in type(array).__name__:
            return None
        values = sys.modules["numpy"].asarray(array)
    except Exception:  # each framework refuses symbolic tensors in its own way
        return None
    return values if values.dtype.kind in "iufb" else None


def without_repeats(values: Any) -> Any:
    """One row of each axis along which a PyTorch tensor was expanded, as an index often is."""
    if not hasattr(values, "stride") or all(strides := values.stride()):
        return values
    return values[tuple(slice(None if stride else 1) for stride in strides)]


def ids_of(array: Any) -> Ids | None:
    """The range of its values if all are whole numbers, as floats that hold class ids are."""
    span = span_of(array, dtype_of(array))
    return span and Ids(*span)


def span_of(array: Any, dtype: str) -> Span | None:
    if "int" not in dtype and "float" not in dtype:
        return None
    values = values_of(array)
    if values is None or 0 in values.shape:
        return None
    try:
        values = without_repeats(values)
        if math.prod(values.shape) <= _LONGEST_AS_LIST:
            numbers = values.reshape(-1).tolist()
            whole = [*map(int, numbers)]
            return span_of_list(whole) if whole == numbers else None
        return _range(values) if "int" in dtype or _is_whole(values) else None
    except (RuntimeError, TypeError, ValueError, OverflowError):
        return None  # infinities, or a tensor inside vmap


def int_spans(arrays: Sequence[Any], shapes: Sequence[Shape], dtype: str) -> list[Span | None]:
    """The same for many arrays of whole numbers, which are mostly labels or short sequences."""
    if hasattr(arrays[0], "tolist"):
        if not any(shapes):
            return [(n, n, ()) for n in (array.tolist() for array in arrays)]
        if all(len(shape) == 1 and 0 < shape[0] <= _LONGEST_AS_LIST for shape in shapes):
            return [span_of_list(array.tolist()) for array in arrays]
    return [span_of(array, dtype) for array in arrays]


def span_of_list(numbers: list[int]) -> Span:
    low, high = min(numbers), max(numbers)
    voids: tuple[int, ...] = ()
    while low != high and (low in VOID_IDS or high in VOID_IDS):
        voids += (low if low in VOID_IDS else high,)
        numbers = [number for number in numbers if number != voids[-1]]
        low, high = min(numbers), max(numbers)
    return low, high, voids


def _is_whole(values: Any) -> bool:
    flat = values.reshape(-1)
    probed = flat[:: len(flat) // _PROBED_VALUES + 1].tolist()
    return all(value.is_integer() for value in probed) and bool((flat == flat.round()).all())


def _range(values: Any) -> Span:
    low, high = int(values.min()), int(values.max())
    voids: list[int] = []
    while low != high and (void := next((n for n in (low, high) if n in VOID_IDS), None)):
        voids.append(void)
        values = values[values != void]
        low, high = int(values.min()), int(values.max())
    return low, high, tuple(voids)


def bad_rows(array: Any, limit: int, allowed: Sequence[int]) -> list[int]:
    """The positions along the first axis that hold an id outside 0..limit-1."""
    values = values_of(array)
    if values is None or not len(values.shape):
        return []
    values = values.long() if hasattr(values, "long") else values.astype("int64")
    bad = (values < 0) | (values >= limit)
    for skipped in allowed:
        bad &= values != skipped
    return [row for row, hit in enumerate(bad.reshape(len(bad), -1).any(1).tolist()) if hit]


def leaves(
    value: Any, key: str = "batch", is_closed: Callable[[Any], bool] | None = None
) -> Iterator[tuple[str, Any]]:
    """Everything inside nested containers, each under a key such as `batch['image']`."""
    if is_closed and is_closed(value):
        yield key, value
    elif isinstance(value, (tuple, list)):
        if value and isinstance(value, list) and type(value[0]) in NUMBERS:
            yield key, value
            return
        for position, item in enumerate(value[:MOST_LEAVES]):
            yield from leaves(item, f"{key}[{position}]", is_closed)
    elif is_array(value):
        yield key, value
    elif isinstance(value, Mapping):
        for name, item in _items(value):
            yield from leaves(item, f"{key}[{name!r}]", is_closed)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name, None), f"{key}.{field.name}", is_closed)
    else:
        yield key, value


def _items(mapping: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    try:
        return list(mapping.items())
    except Exception:  # a configuration may work its values out as they are read
        return []


def arrays_in(value: Any) -> list[Any]:
    """Every array inside nested lists, tuples and mappings."""
    if is_array(value):
        return [value]
    if isinstance(value, (tuple, list)):
        if value and type(value[0]) in NUMBERS and type(value[-1]) in NUMBERS:
            return []
        return [array for item in value for array in arrays_in(item)]
    return arrays_in([item for _, item in _items(value)]) if isinstance(value, Mapping) else []


def by_position_and_name(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Any, Any]:
    return dict([*enumerate(args), *kwargs.items()])


def batch_size(fields: Sequence[Field]) -> int | None:
    """The leading size that most of a batch's arrays share."""
    sizes = [field.shape[0] for field in fields if field.shape]
    return max(sizes, key=sizes.count) if sizes else None
