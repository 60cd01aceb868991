"""NumPy's npy format. An array of objects is a pickle, and is never opened."""

from __future__ import annotations

import io
import math
from functools import lru_cache
from typing import IO, Any

from numpy.lib import format as npy_format

from dryfit.evidence.survey import Array, Item, Role
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import values
from dryfit.formats.request import Request, Unread, Unreadable

PICKLED = "arrays of objects are pickles, which dryfit never opens"


def read(source: ByteSource, request: Request) -> Item:
    if source.head.startswith(b"PK\3\4"):  # `np.load` goes by content
        raise Unread("it is an npz archive under the name of an array")
    array = array_in(source.stream(), source.size, source.size, "", request.role_for(""), request)
    return Item((array,), gap=PICKLED if array.dtype == "object" else "")


def array_in(
    stream: IO[bytes], size: int, stored: int, key: str, role: Role, request: Request
) -> Array:
    """`size` is the length of the stream, and `stored` what it takes on disk."""
    start = stream.read(12)
    if not start.startswith(npy_format.MAGIC_PREFIX) or len(start) < 12:
        if start.startswith(b"\x80"):
            raise Unread(PICKLED)
        raise Unreadable("not an npy array")
    end = 10 if start[6] == 1 else 12
    end += int.from_bytes(start[8:end], "little")
    if not 12 <= end <= min(size, limits.TEXT_BYTES):
        raise Unreadable("truncated, or its header is damaged")
    shape, dtype, name = _parsed(start + stream.read(end - 12))
    array, count = Array(key, shape, name, role=role), math.prod(shape)
    if dtype.hasobject:
        return array
    if size < end + count * dtype.itemsize:
        raise Unreadable(f"truncated: {size:,} of {end + count * dtype.itemsize:,} bytes")
    if request.decode or values.are_wanted(array, request):
        limits.require_modest(size, stored)
        return values.read(array, values.blocks_in(stream, dtype, count), request)
    return array


@lru_cache(maxsize=4096)
def _parsed(header: bytes) -> tuple[tuple[int, ...], Any, str]:
    stream = io.BytesIO(header)
    is_first = npy_format.read_magic(stream) == (1, 0)
    parse = npy_format.read_array_header_1_0 if is_first else npy_format.read_array_header_2_0
    shape, _, dtype = parse(stream)
    return shape, dtype, dtype_name(dtype)


def dtype_name(dtype: Any) -> str:
    """Strings of any length are one type."""
    if dtype.hasobject:
        return "object"
    return {"U": "str", "S": "str", "V": "record"}.get(dtype.kind) or str(dtype.name)
