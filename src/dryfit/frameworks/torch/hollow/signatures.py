"""Find the tensors in a call, and reduce the call to what its output's shape can depend on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from torch import Tensor

_SCALARS = frozenset((int, float, bool, str, slice, type(None)))


def tensors_in(values: Iterable[Any]) -> list[Any]:
    found = []
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            continue
        if kind is Tensor or isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and type(value[0]) is not float:
            found += tensors_in(value)
    return found


def signature(values: Iterable[Any]) -> tuple[Hashable, ...]:
    """It cannot be hashed if one of the values cannot, such as a NumPy array."""
    parts: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is int or value is None:
            parts.append(value)
        elif kind is Tensor or isinstance(value, Tensor):
            parts.append((kind, value.shape, value.stride(), value.dtype, value.requires_grad))
        elif isinstance(value, (list, tuple)):
            parts.append((kind, signature(value)))
        elif kind is slice:
            parts.append((kind, signature((value.start, value.stop, value.step))))
        else:
            parts.append((kind, value))  # 1.0 and True are equal to 1, and mean something else
    return tuple(parts)
