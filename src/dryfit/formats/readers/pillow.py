"""Images through Pillow: the rarer formats, masks, and any file that looks cut short."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageChops, UnidentifiedImageError

from dryfit.evidence.survey import Array, Item
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import exif, png, signatures
from dryfit.formats.readers.image import TOO_LARGE
from dryfit.formats.readers.texture import texture_of
from dryfit.formats.request import Request, Unread, Unreadable

# Some of Pillow's other plug-ins run programs, such as Ghostscript.
_OPENED = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "PPM", "TIFF")
_FORMATS = {"MPO": "JPEG", "WEBP": "WebP"}
_MODES = {"1": "grey", "L": "grey", "I": "grey", "F": "grey", "P": "palette"}
_MODES |= {"LA": "grey with alpha", "YCbCr": "RGB"}
_DTYPES = {"1": "uint1", "I": "int32", "F": "float32"}
_MOST_COLOURS = 4096


def read(source: ByteSource, request: Request) -> Item:
    try:
        return _read(source, request)
    except Image.DecompressionBombError:
        return TOO_LARGE


def _read(source: ByteSource, request: Request) -> Item:
    with opened(source) as image:
        is_png = image.format == "PNG"
        item = (png.header(source) if is_png else None) or Item((_described(image, source),))
        if image.width * image.height > limits.PIXELS:
            return TOO_LARGE
        if request.role == "label":
            _load(image)
            return Item((_as_mask(image, item.arrays[0], request),))
        if request.decode or not _looks_whole(item.arrays[0], source):
            _load(image)
        return item


@contextmanager
def opened(source: ByteSource) -> Iterator[Image.Image]:
    try:
        image = Image.open(source.stream(), formats=_OPENED)
    except UnidentifiedImageError:
        if source.head[4:8] == b"ftyp":
            raise Unread("the content is HEIC or AVIF, which dryfit does not read") from None
        is_image = signatures.module_for(source.head) == "image"
        raise Unreadable("its header is damaged" if is_image else "not an image") from None
    with image:
        yield image


def _described(image: Image.Image, source: ByteSource) -> Array:
    name = _FORMATS.get(image.format or "", image.format or "")
    base = image.mode.partition(";")[0]
    dtype = "uint16" if ";16" in image.mode else _DTYPES.get(base, "uint8")
    turned = exif.is_turned(image.info.get("exif", b"").removeprefix(b"Exif\0\0"))
    size = image.size if turned else image.size[::-1]
    lossy = name == "JPEG" or (name == "WebP" and b"VP8L" not in source.head)
    shape = (*size, len(image.getbands()))
    return Array("", shape, dtype, "image", name, _MODES.get(base, base), turned, lossy)


def _looks_whole(array: Array, source: ByteSource) -> bool:
    if array.format == "BMP":
        return source.size >= int(struct.unpack_from("<I", source.head, 2)[0]) > 0
    if array.format == "WebP":
        return True  # Pillow checks its length on opening
    return source.tail(8).endswith({"GIF": b"\0;", "JPEG": b"\xff\xd9"}.get(array.format, png.END))


def _load(image: Image.Image) -> None:
    try:
        image.load()
    except (OSError, ValueError) as error:
        if "truncated" in str(error).lower() or "not enough" in str(error):
            raise Unreadable("truncated") from None
        raise


def _as_mask(image: Image.Image, array: Array, request: Request) -> Array:
    array = array._replace(role="label")
    if array.dtype in ("uint16", "int32", "float32") and array.shape[2] == 1:
        import numpy

        from dryfit.formats.readers import values

        return values.as_mask(array, numpy.asarray(image), request)
    if len(image.getbands()) > 2 and not _is_grey(image):
        colours = None if array.lossy else image.getcolors(_MOST_COLOURS)
        counts = [count for count, _ in colours] if colours else image.convert("L").histogram()
        return array._replace(texture=texture_of(counts))
    counts = image.histogram()[:256]
    ids = [value for value, count in enumerate(counts) if count]
    if image.mode == "1":
        ids = [min(value, 1) for value in ids]
    texture = "few" if image.mode == "P" and len(ids) < 200 else texture_of(counts)
    return request.with_ids(array._replace(texture=texture), ids)


def _is_grey(image: Image.Image) -> bool:
    red, *others = image.split()[:3]
    return not any(ImageChops.difference(red, other).getbbox() for other in others)
