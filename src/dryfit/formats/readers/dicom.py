"""DICOM through pydicom, which stops before the pixels."""

from __future__ import annotations

import math
from typing import Any

from dryfit.evidence.survey import NOT_DATA, Array, Item
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.request import Request, Unread, Unreadable, library

_END_OF_FRAMES = b"\xfe\xff\xdd\xe0"
_BARE_STARTS = (b"\x08\x00", b"\x02\x00")  # old files start at their first element
_TAIL_BYTES = 4096


def has_preamble(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def read(source: ByteSource, request: Request) -> Item:
    pydicom = library("pydicom", "medical")
    if not has_preamble(source.head) and not source.head.startswith(_BARE_STARTS):
        raise Unreadable("not a DICOM file")
    stream = source.stream()
    dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    left = source.size - stream.tell()
    if not dataset.get("Rows") or not dataset.get("Columns"):
        stored_as = dataset.file_meta.get("MediaStorageSOPClassUID")
        if not len(dataset) or (stored_as and "Image Storage" in stored_as.name):
            raise Unreadable("truncated: it ends before its pixels")
        return NOT_DATA  # a report, a plan or a directory
    array = _described(dataset)
    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if syntax and (not syntax.is_transfer_syntax or syntax.is_deflated):
        return Item(
            (array,), gap="the pixels of a private or deflated DICOM syntax are not checked"
        )
    size = math.prod(array.shape) * int(dataset.get("BitsAllocated") or 8) // 8
    if str(dataset.get("PhotometricInterpretation")).endswith("422"):
        size = size * 2 // 3
    is_packed = bool(syntax and syntax.is_compressed)
    if _END_OF_FRAMES not in source.tail(_TAIL_BYTES) if is_packed else left < size:
        raise Unreadable("truncated")
    if request.decode and is_packed:
        try:
            _decode(pydicom, source, size)
        except Unread as reason:
            return Item((array,), gap=str(reason))
    return Item((array,))


def _described(dataset: Any) -> Array:
    channels, frames = (int(dataset.get(tag) or 1) for tag in ("SamplesPerPixel", "NumberOfFrames"))
    size = (int(dataset.Rows), int(dataset.Columns))
    dtype = (
        f"{'int' if dataset.get('PixelRepresentation') else 'uint'}{dataset.get('BitsAllocated')}"
    )
    if frames > 1:
        return Array("", (frames, *size, channels), dtype, format="DICOM")
    return Array("", (*size, channels), dtype, "image", "DICOM", "RGB" if channels > 1 else "grey")


def _decode(pydicom: Any, source: ByteSource, size: int) -> None:
    if size > limits.DECODED_BYTES:
        raise Unread(f"more than {limits.in_words(limits.DECODED_BYTES)} of pixels are not decoded")
    try:
        _ = pydicom.dcmread(source.stream(), force=True).pixel_array
    except RuntimeError as error:
        if "missing" in str(error):
            raise Unread(
                "its compression needs a codec; run `pip install 'pylibjpeg[all]'`"
            ) from None
        raise
