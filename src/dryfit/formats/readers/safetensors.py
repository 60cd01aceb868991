"""safetensors. Its library wants a local path, and the header is only a length and some JSON."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from dryfit.evidence.survey import Array, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource, Window
from dryfit.formats.readers import members
from dryfit.formats.request import Request, Unreadable

_PREFIXES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint"}
_PLAIN = re.compile(r"(u?int(8|16|32|64)|float(16|32|64)|bfloat16)")


def read(source: ByteSource, request: Request) -> Reading:
    start = 8 + int.from_bytes(source.head[:8], "little")
    if source.head[8:9] != b"{" or start > limits.RECORD_BYTES:
        raise Unreadable("not a safetensors file")
    if start > source.size:
        raise Unreadable("truncated")
    header = json.loads(source.read_at(8, start - 8))
    header.pop("__metadata__", None)
    if not all(map(_is_tensor, header.values())):
        raise Unreadable("its header is damaged")
    size = start + max((tensor["data_offsets"][1] for tensor in header.values()), default=0)
    if source.size != size:
        problem = "truncated" if source.size < size else "longer than its header says"
        raise Unreadable(f"{problem}: {source.size:,} bytes, not {size:,}")
    keys = members.keys_of(list(header))
    arrays = [
        _array(key, tensor, source, start, request)
        for (key, _), tensor in zip(keys, header.values(), strict=True)
    ]
    return members.gather("safetensors", arrays, keys)


def _is_tensor(entry: Any) -> bool:
    match entry:
        case {"dtype": str(), "shape": list(shape), "data_offsets": [int(start), int(end)]}:
            return 0 <= start <= end and all(isinstance(n, int) and n >= 0 for n in shape)
    return False


def _array(key: str, tensor: Any, source: ByteSource, start: int, request: Request) -> Array:
    dtype = re.sub(r"^(BF|F|I|U)(?=\d)", lambda m: _PREFIXES[m[1]], tensor["dtype"]).lower()
    array = Array(key, tuple(tensor["shape"]), dtype, role=request.role_for(key))
    if not (array.role or request.decode) or not _PLAIN.fullmatch(dtype):
        return array
    import numpy

    from dryfit.formats.readers import values

    if not (request.decode or values.are_wanted(array, request)):
        return array
    first, last = tensor["data_offsets"]
    stream = Window(source, start + first, last - first).stream()
    stored = numpy.dtype("uint16" if dtype == "bfloat16" else dtype)
    blocks = values.blocks_in(stream, stored, math.prod(array.shape))
    if dtype == "bfloat16":  # the upper half of a float32
        blocks = ((block.astype("uint32") << 16).view("float32") for block in blocks)
    return values.read(array, blocks, request)
