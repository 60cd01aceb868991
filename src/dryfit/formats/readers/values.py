"""The class ids in an array, read a block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy

from dryfit.evidence.survey import Array
from dryfit.formats import limits
from dryfit.formats.readers.texture import texture_of
from dryfit.formats.request import Request, Unreadable

BLOCK_BYTES = 4 * limits.MIB
_SMALL = 1024  # so few values are read even where nothing limits them
_WIDEST_BOX = 5  # rows this short are points, boxes or one-hot
_MOST_DISTINCT = 1 << 20


def are_wanted(array: Array, request: Request) -> bool:
    """Labels beside their inputs can be just as large, so they wait to be asked for."""
    is_number = array.dtype.startswith(("int", "uint", "float", "bool"))
    asked = request.limit or request.decode or request.role or math.prod(array.shape) <= _SMALL
    are_points = len(array.shape) == 2 and 2 <= array.shape[1] <= _WIDEST_BOX
    return bool(array.role and is_number and asked and not are_points)


def read(array: Array, blocks: Iterable[Any], request: Request) -> Array:
    """With its ids, if they are wanted. `--decode` reads every block, and looks for NaN."""
    found: set[str] = set()

    def watched() -> Iterator[Any]:
        for block in blocks:
            found.add(non_finite(block))
            yield block

    rest = watched()
    array = with_ids(array, rest, request) if are_wanted(array, request) else array
    for _ in rest if request.decode else ():
        pass
    worst = "NaN" if "NaN" in found else max(found, default="")
    return array._replace(non_finite=worst) if request.decode else array


def non_finite(block: Any) -> str:
    if block.dtype.kind not in "fc" or numpy.isfinite(block).all():
        return ""
    return "NaN" if numpy.isnan(block).any() else "infinity"


def with_ids(array: Array, blocks: Iterable[Any], request: Request) -> Array:
    """Fractions are no ids, and leave the array as it was."""
    ids: set[int] = set()
    for block in blocks:
        is_large = block.size > _SMALL and block.dtype.kind in "iub"
        if is_large and int(high := block.max()) - int(low := block.min()) < 2:
            distinct = numpy.array([low, high])
        elif is_large and block.dtype == numpy.uint8:
            distinct = numpy.flatnonzero(numpy.bincount(block.ravel()))
        else:
            distinct = numpy.unique(block)
        if distinct.dtype.kind == "f":
            distinct = distinct[numpy.isfinite(distinct)]
            if (distinct != numpy.round(distinct)).any():
                return array._replace(texture="rich")
        ids.update(map(int, distinct.tolist()))
        if len(ids) > _MOST_DISTINCT:
            return array._replace(texture="rich")
    return request.with_ids(array._replace(texture="few"), ids)


def as_mask(array: Array, pixels: Any, request: Request) -> Array:
    """A decoded picture that may be a mask. Colours are no ids."""
    flat = pixels.ravel()
    step = BLOCK_BYTES // flat.itemsize
    texture = texture_of(numpy.unique(flat[:: 1 + flat.size // step], return_counts=True)[1])
    if array.mode in ("RGB", "RGBA"):
        return array._replace(role="label", texture=texture)
    blocks = (flat[start : start + step] for start in range(0, flat.size, step))
    array = with_ids(array._replace(role="label"), blocks, request)
    return array if array.texture == "rich" else array._replace(texture=texture)


def blocks_in(stream: IO[bytes], dtype: Any, count: int) -> Iterator[Any]:
    step = BLOCK_BYTES // max(dtype.itemsize, 1)
    for start in range(0, count if dtype.itemsize else 0, step or 1):
        wanted = min(step or 1, count - start) * dtype.itemsize
        data = stream.read(wanted)
        if len(data) < wanted:
            raise Unreadable("truncated")
        yield numpy.frombuffer(data, dtype)
