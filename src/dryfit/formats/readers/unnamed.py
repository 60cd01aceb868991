"""A file with no suffix, as TFRecord shards and DICOM slices often are."""

from __future__ import annotations

import zlib
from contextlib import suppress

from dryfit.evidence.survey import NOT_DATA, Reading
from dryfit.formats import readers
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import dicom, signatures, tfrecord
from dryfit.formats.request import Request

_GZIP_WINDOW = 31


def read(source: ByteSource, request: Request) -> Reading:
    head = source.head
    if dicom.has_preamble(head):
        return dicom.read(source, request)
    if module := signatures.module_for(head):
        return readers.reader(module)(source, request)
    with suppress(zlib.error):
        head = zlib.decompressobj(_GZIP_WINDOW).decompress(head, 12)
    return tfrecord.read(source, request) if tfrecord.starts_a_record(head) else NOT_DATA
