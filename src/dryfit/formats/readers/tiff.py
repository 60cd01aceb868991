"""TIFF through tifffile, which knows any number of bands."""

from __future__ import annotations

from typing import Any

import numpy
import tifffile

from dryfit.evidence.survey import Array, Item
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import exif, values
from dryfit.formats.request import Request, Unread, Unreadable

_RGB, _PALETTE, _CMYK = 2, 3, 5
_LOSSY = (6, 7, 34892)  # the three codes for JPEG compression
_BANDS = {1: "grey", 3: "RGB", 4: "RGBA"}


def read(source: ByteSource, request: Request) -> Item:
    with tifffile.TiffFile(source.stream(), name="image.tif") as file:
        if not file.series:
            raise Unreadable("truncated, or its header is damaged: it has no page")
        series = file.series[0]
        if series.dataoffset is not None and series.dataoffset + series.nbytes > source.size:
            raise Unreadable("truncated")
        for page in filter(None, (series.pages[0], series.pages[-1])):
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            if max(ends, default=0) > source.size:
                raise Unreadable("truncated")
        stated = file.shaped_metadata[0].get("shape") if file.shaped_metadata else None
        if stated and numpy.prod(stated) > series.size and len(file.pages) == 1:
            raise Unreadable("truncated: pages are missing")
        array = _described(series)
        if request.decode or request.role == "label":
            try:
                pixels = _pixels(series, source)
            except Unread as reason:
                return Item((array,), gap=str(reason))
            if request.role == "label":
                array = values.as_mask(array, pixels, request)
            if request.decode:
                array = array._replace(non_finite=values.non_finite(pixels))
        return Item((array,))


def _described(series: Any) -> Array:
    page, shape = series.keyframe, tuple(map(int, series.shape))
    dtype = "uint1" if series.dtype == bool else series.dtype.name
    array = Array("", shape, dtype, format="TIFF", lossy=page.compression in _LOSSY)
    if series.axes == "SYX" and page.photometric == _RGB:
        shape = (*shape[1:], shape[0])  # image libraries hide that the colours are stored in planes
    elif series.axes not in ("YX", "YXS"):
        return array  # a stack, or bands first
    bands = shape[2] if len(shape) == 3 else 1
    mode = {_PALETTE: "palette", _CMYK: "CMYK"}.get(page.photometric, _BANDS.get(bands))
    if mode is None or (bands > 1 and page.photometric < 2):
        mode = f"{bands} bands"
    turned = page.tags.valueof(exif.ORIENTATION) in exif.QUARTER_TURNS
    size = shape[1::-1] if turned else shape[:2]
    return array._replace(shape=(*size, bands), kind="image", mode=mode, turned=turned)


def _pixels(series: Any, source: ByteSource) -> Any:
    if series.nbytes > limits.DECODED_BYTES:
        raise Unread(f"more than {limits.in_words(limits.DECODED_BYTES)} of pixels are not decoded")
    try:
        return series.asarray(maxworkers=1)
    except (ValueError, ImportError, NotImplementedError) as error:
        if "imagecodecs" not in str(error):
            raise
    from dryfit.formats.readers import pillow  # it has the common codecs

    try:
        with pillow.opened(source) as image:
            pixels = numpy.asarray(image)
        if pixels.size == series.size:
            return pixels
    except Exception:  # a layout that Pillow does not know is no fault of the file
        pass
    raise Unread("its compression needs a codec; run `pip install imagecodecs`")
