"""Text as people save it: with a BOM, in UTF-16, or in a Windows code page."""

from __future__ import annotations

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from typing import Any

from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.request import Unread

_WHOLE_NUMBER = re.compile(r"\s*([-+\u2212]?\d{1,18})(?:[.,]0*)?\s*")
# As `np.savetxt` and spreadsheets write ids. With neither a point nor a sign, 12e4 is a name.
_EXPONENT = re.compile(r"\s*[-+]?\d+([.,]\d*[eE][-+]?|[eE][-+])\d\d?\s*")
_AS_WINDOWS = "dryfit-cp1252"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


def encoding_of(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-16-le" if len(head) > 3 and head[0] and not head[1] + head[3] else "utf-8-sig"


def whole(source: ByteSource) -> str:
    if source.size > limits.TEXT_BYTES:
        raise Unread(f"it is more than {limits.in_words(limits.TEXT_BYTES)} of text")
    data = source.head if source.size == len(source.head) else source.read_at(0, source.size)
    return data.decode(encoding_of(data), _AS_WINDOWS)


def lines(source: ByteSource) -> Iterator[str]:
    is_packed = source.head.startswith(b"\x1f\x8b")
    data: Any = gzip.GzipFile(fileobj=source.stream()) if is_packed else source.stream()
    encoding = encoding_of(data.peek(4) if is_packed else source.head)
    stream, size = io.TextIOWrapper(data, encoding, _AS_WINDOWS), 0
    while line := stream.readline(limits.TEXT_BYTES):
        if is_packed:
            limits.require_modest(size := size + len(line), source.size)
        if len(line) == limits.TEXT_BYTES:
            raise Unread(f"it has a line of more than {limits.in_words(limits.TEXT_BYTES)}")
        yield line


def whole_number(value: object) -> int | None:
    """3, 3.0, "3", " 3,0 " and "3.0e+00" are all 3."""
    if isinstance(value, str):
        match = _WHOLE_NUMBER.fullmatch(value)
        if match is None:
            is_number = _EXPONENT.fullmatch(value)
            return whole_number(float(value.replace(",", "."))) if is_number else None
        return int(match[1].replace("\u2212", "-"))
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return int(value) if isinstance(value, int) else None
