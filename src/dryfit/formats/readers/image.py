"""An image of any format, known by its content. A whole JPEG or PNG needs no library."""

from __future__ import annotations

from dryfit.evidence.survey import Flaw, Item, Reading
from dryfit.formats import limits, readers
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import jpeg, png
from dryfit.formats.request import Request

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TOO_LARGE = Item(
    flaw=Flaw(
        f"more than {limits.PIXELS:,} pixels",
        "Pillow refuses so many pixels as a bomb unless `MAX_IMAGE_PIXELS` is raised",
    ),
    gap=f"more than {limits.PIXELS:,} pixels are never decoded",
)


def read(source: ByteSource, request: Request) -> Reading:
    head, item = source.head, None
    if not request.decode and request.role != "label":
        if head.startswith(b"\xff\xd8"):
            item = jpeg.quick(source)
        elif head.startswith(png.SIGNATURE) and source.tail(8) == png.END:
            item = png.header(source)
    if item is None:
        return readers.reader("tiff" if head.startswith(_TIFF) else "pillow")(source, request)
    shape = item.arrays[0].shape
    return item if shape[0] * shape[1] <= limits.PIXELS else Item(item.arrays, TOO_LARGE.flaw)
