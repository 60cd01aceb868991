"""The header of a PNG. Pillow is slower, and hides the depth of 16-bit colour and 2-bit grey."""

from __future__ import annotations

import struct
import zlib
from functools import lru_cache

from dryfit.evidence.survey import Array, Item
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import exif

SIGNATURE = b"\x89PNG\r\n\x1a\n"
END = b"IEND\xaeB`\x82"
_HEADER_END = 33
_MOST_CHUNKS, _MOST_EXIF_BYTES = 1000, 65536
# For each colour type: its name, channels and depths.
_COLOURS = {
    0: ("grey", 1, (1, 2, 4, 8, 16)),
    2: ("RGB", 3, (8, 16)),
    3: ("palette", 1, (1, 2, 4, 8)),
    4: ("grey with alpha", 2, (8, 16)),
    6: ("RGBA", 4, (8, 16)),
}


def header(source: ByteSource) -> Item | None:
    """None where anything is unusual, which leaves the file to Pillow."""
    head, at, turned = source.head, _HEADER_END, False
    for _ in range(_MOST_CHUNKS):
        chunk = head[at : at + 8] if at + 8 <= len(head) else source.read_at(at, 8)
        length, name = int.from_bytes(chunk[:4], "big"), chunk[4:]
        if name == b"IDAT":
            return _described(head[12:_HEADER_END], turned)
        if not name.isalpha():
            return None
        if name == b"eXIf":
            turned = exif.is_turned(source.read_at(at + 8, min(length, _MOST_EXIF_BYTES)))
        at += length + 12
    return None


@lru_cache(maxsize=16384)
def _described(chunk: bytes, turned: bool) -> Item | None:
    name, width, height, depth, colour, checksum = struct.unpack(">4sIIBB3xI", chunk)
    mode, channels, depths = _COLOURS.get(colour, ("", 0, ()))
    if name != b"IHDR" or checksum != zlib.crc32(chunk[:-4]) or depth not in depths:
        return None
    shape = (width, height, channels) if turned else (height, width, channels)
    return Item((Array("", shape, f"uint{depth}", "image", "PNG", mode, turned),))
