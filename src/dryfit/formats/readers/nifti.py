"""NIfTI-1 and NIfTI-2 through nibabel, plain or gzipped."""

from __future__ import annotations

import gzip
import math
from typing import Any

from dryfit.evidence.survey import Array, Item
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import values
from dryfit.formats.readers.npy import dtype_name
from dryfit.formats.request import Request, Unread, Unreadable, library

_HEADERS = {348: "Nifti1Header", 540: "Nifti2Header"}


def read(source: ByteSource, request: Request) -> Item:
    is_packed = source.head.startswith(b"\x1f\x8b")
    stream: Any = gzip.GzipFile(fileobj=source.stream()) if is_packed else source.stream()
    header = _header(library("nibabel", "medical"), stream)
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    array = Array("", shape, dtype_name(dtype), format="NIfTI", role=request.role_for(""))
    start = max(header.get_data_offset(), header.single_vox_offset)
    size = start + math.prod(shape) * dtype.itemsize
    if not is_packed and source.size < size:
        raise Unreadable(f"truncated: {source.size:,} of {size:,} bytes")
    # A gzip stream ends with its length.
    in_doubt = is_packed and int.from_bytes(source.tail(4), "little") != size % (1 << 32)
    wanted = values.are_wanted(array, request)
    if wanted or in_doubt or request.decode:
        try:
            limits.require_modest(size, source.size)
        except Unread as reason:
            return Item((array,), gap=str(reason))
        stream.seek(start)
        blocks = values.blocks_in(stream, dtype, math.prod(shape))
        slope, offset = header.get_slope_inter() if wanted else (None, None)
        is_scaled = slope is not None and (slope, offset or 0) != (1, 0)
        scaled = ((b * slope + (offset or 0)).round(2) if is_scaled else b for b in blocks)
        array = values.read(array, scaled, request)
        for _ in blocks:
            pass
        stream.read(1)  # at its end, gzip compares the checksum
    return Item((array,))


def _header(nibabel: Any, stream: Any) -> Any:
    start = stream.read(4)
    for size, name in _HEADERS.items():
        if start in (size.to_bytes(4, "little"), size.to_bytes(4, "big")):
            block = start + stream.read(size - 4)
            if len(block) < size:
                raise Unreadable("truncated")
            return getattr(nibabel, name)(block)
    raise Unreadable("not a NIfTI file")
