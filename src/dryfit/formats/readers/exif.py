"""The one EXIF tag that changes a shape."""

from __future__ import annotations

import struct

ORIENTATION = 0x0112
QUARTER_TURNS = (5, 6, 7, 8)
_ENTRY_BYTES = 12
_LONG = 4


def is_turned(block: bytes) -> bool:
    """Whether showing the picture upright swaps its height and width."""
    order = "<" if block[:2] == b"II" else ">"
    try:
        (start,) = struct.unpack_from(f"{order}I", block, 4)
        (count,) = struct.unpack_from(f"{order}H", block, start)
        for at in range(start + 2, start + 2 + count * _ENTRY_BYTES, _ENTRY_BYTES):
            tag, kind = struct.unpack_from(f"{order}HH", block, at)
            if tag == ORIENTATION:
                (value,) = struct.unpack_from(order + "HI"[kind == _LONG], block, at + 8)
                return value in QUARTER_TURNS
    except struct.error:
        pass  # loaders pass over a damaged block too
    return False
