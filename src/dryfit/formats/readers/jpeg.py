"""The header of a whole and ordinary JPEG. Pillow takes several times as long over it."""

from __future__ import annotations

import struct
from functools import lru_cache

from dryfit.evidence.survey import Array, Item
from dryfit.formats.byte_sources import HEAD_BYTES, ByteSource
from dryfit.formats.readers import exif

_FRAMES = frozenset((0xC0, 0xC1, 0xC2))  # baseline, extended and progressive
_PASSED = frozenset((0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)))  # tables and metadata
_END, _PADDING = b"\xff\xd9", b"\0\r\n \xff"
_EXIF = 0xE1
_MODES = {1: "grey", 3: "RGB", 4: "CMYK"}
_MOST_SEGMENTS = 1000


def quick(source: ByteSource) -> Item | None:
    """None where anything is unusual, which leaves the file to Pillow."""
    if source.tail(2) != _END and not source.tail(HEAD_BYTES).rstrip(_PADDING).endswith(_END):
        return None
    data, start, at, turned = source.head, 0, 2, False
    for _ in range(_MOST_SEGMENTS):
        if at + 10 > len(data):
            start, at = start + at, 0
            data = source.read_at(start, HEAD_BYTES)
            if len(data) < 10:
                return None
        marker, length = data[at + 1], data[at + 2] << 8 | data[at + 3]
        if data[at] != 0xFF:
            return None
        if marker in _FRAMES:
            return _frame(data[at + 4 : at + 10], turned)
        if marker not in _PASSED:
            return None
        if marker == _EXIF and data[at + 4 : at + 10] == b"Exif\0\0":
            end = at + 2 + length
            body = data[at + 10 : end]
            if end > len(data):
                body = source.read_at(start + at + 10, max(length - 8, 0))
            turned = turned or exif.is_turned(body)
        at += 2 + length
    return None


@lru_cache(maxsize=16384)
def _frame(header: bytes, turned: bool) -> Item | None:
    bits, height, width, channels = struct.unpack(">BHHB", header)
    if bits != 8 or not height or not width or channels not in _MODES:
        return None
    shape = (width, height, channels) if turned else (height, width, channels)
    return Item((Array("", shape, "uint8", "image", "JPEG", _MODES[channels], turned, True),))
