"""The memory of a large model's hollow tensors. All those of one dtype lie on the same pages.

So they take the address space of the largest alone, and a kernel that refuses to overcommit has
nothing to refuse. The first pages hold stand-in values. The rest read as zeros, and cost nothing.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import torch

from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.hollow import private as hollow_private
from dryfit.frameworks.torch.large import private

LARGEST_TABLE = 65_536  # elements; a tensor up to this size has memory, and values, of its own

# Savers take two tensors at one address for tied weights, so each starts a little further on.
_ALIGNMENT, _STARTS = 64, 1 << 17
_FILLED = 2 * _ALIGNMENT * _STARTS
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # `mmap` names it from Python 3.13 on

_starts = itertools.count()
_arenas: dict[Any, list[mmap.mmap]] = {}  # the last is the largest; the others are still in use


def takes(elements: int, dtype: Any) -> bool:
    return elements > LARGEST_TABLE and bool(dtype.is_floating_point)


def holds(tensor: Any) -> bool:
    try:
        return tensor.untyped_storage().dryfit_in_arena  # type: ignore[no-any-return]
    except (RuntimeError, ValueError):  # sparse, not yet built, or inside vmap
        return False


def untouched(size: int) -> mmap.mmap:
    """Zeros that take no memory until they are written to."""
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _NO_RESERVE)


def storage(size: int, dtype: Any, mark: int) -> Any:
    arenas, needed = _arenas.setdefault(dtype, []), size + _FILLED
    if not arenas or len(arenas[-1]) < needed:
        arenas.append(_new_arena(max(4 * needed, 1 << 30) // _FILLED * _FILLED, dtype))
    start = ctypes.addressof(ctypes.c_char.from_buffer(arenas[-1]))
    made = private.storage_at(start + next(_starts) % _STARTS * _ALIGNMENT, size)
    made.dryfit_mark, made.dryfit_in_arena, made.dryfit_dtype = mark, True, dtype
    return made


def _new_arena(size: int, dtype: Any) -> mmap.mmap:
    memory = untouched(size)
    with hollow_private.unobserved():
        first = torch.frombuffer(memory, dtype=dtype, count=_FILLED // dtype.itemsize)
    marks.fill_with_noise(first)
    return memory


def on(memory: Any, dtype: Any, offset: int, shape: Any, strides: Any) -> Any:
    with hollow_private.unobserved():
        return torch.empty(0, dtype=dtype, device="cpu").set_(memory, offset, shape, strides)


def empty_strided(shape: Sequence[int], strides: Sequence[int], *, dtype: Any, device: Any) -> Any:
    if not takes(math.prod(shape), dtype) or str(device) != "cpu":
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)
    extent = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return on(storage(extent * dtype.itemsize, dtype, marks.EMPTY), dtype, 0, shape, strides)


def tensor(shape: Sequence[int], dtype: Any, mark: int) -> Any:
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    memory = storage(math.prod(shape) * dtype.itemsize, dtype, mark)
    return on(memory, dtype, 0, shape, strides)
