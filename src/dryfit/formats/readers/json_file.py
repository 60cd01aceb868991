"""A .json file: COCO, a list of samples, or one image's annotation. Large ones are streamed."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import ijson

from dryfit.evidence.survey import NOT_DATA, Array, Item, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import coco, json_lines, text
from dryfit.formats.readers.rows import Rows, is_path
from dryfit.formats.request import Request, Unread, Unreadable
from dryfit.formats.roles import names_content

_STREAMED_FROM = 8 * limits.MIB
_LIKE_COCO = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[')
_TWO_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")
_WRAPPERS = ("data", "examples", "instances", "records", "rows", "samples", "train")
_SIZE_KEYS = (("imageHeight", "imageWidth"), ("imgHeight", "imgWidth"))  # LabelMe and Cityscapes


def read(source: ByteSource, request: Request) -> Reading:
    head = source.head.removeprefix(codecs.BOM_UTF8)
    if _TWO_LINES.match(head):
        return json_lines.read(source, request)
    if source.size >= _STREAMED_FROM and text.encoding_of(head) == "utf-8-sig":
        return _streamed(source, head.lstrip(), request)
    try:
        document = json.loads(text.whole(source))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and head.lstrip().startswith(b"{"):
            return json_lines.read(source, request)
        if request.role or _LIKE_COCO.search(head) or head.lstrip().startswith(b"["):
            raise Unreadable(f"not valid JSON: {error}" if source.size else "empty") from None
        return NOT_DATA  # such as a tool's settings, with comments
    match document:
        case {"images": [{"id": _}, *_]} if {"annotations", "categories"} & set(document):
            return coco.read_sections(lambda name: _entries(document.get(name)), request)
        case [dict(), *_] if not request.role:
            return _listed(iter(document), request)
        case dict() if len(document) > 1 and all(map(is_path, document)):
            entries = (v if isinstance(v, dict) else {"label": v} for v in document.values())
            rows = ({**entry, "name": name} for name, entry in zip(document, entries, strict=True))
            return _listed(rows, request)
        case dict() | list() if request.role:
            return _annotation(document, request)
        case dict():
            return _wrapped(document, request)
    return NOT_DATA


def _wrapped(document: dict[str, Any], request: Request) -> Reading:
    """Records under a key such as `data`, or a list for each column."""
    lists = {key: value for key, value in document.items() if value and isinstance(value, list)}
    for key in _WRAPPERS:
        if len(lists) == 1 and key in lists and isinstance(lists[key][0], dict):
            return _listed(iter(lists[key]), request)
    lengths = set(map(len, lists.values()))
    if len(lists) == len(document) and len(lengths) == 1 and any(map(names_content, lists)):
        rows = zip(*lists.values(), strict=True)
        return _listed((dict(zip(lists, row, strict=True)) for row in rows), request)
    return NOT_DATA


def _entries(section: object) -> list[Any]:
    return section if isinstance(section, list) else []


def _streamed(source: ByteSource, head: bytes, request: Request) -> Reading:
    def entries(prefix: str) -> Iterator[Any]:
        stream = source.stream()
        stream.seek(len(codecs.BOM_UTF8) * source.head.startswith(codecs.BOM_UTF8))
        yield from ijson.items(stream, prefix, use_float=True)

    try:
        if head.startswith(b"["):
            return _listed(entries("item"), request)
        if _TWO_LINES.match(source.read_at(0, limits.MIB)):  # the first is longer than the head
            return json_lines.read(source, request)
        if wrapper := re.match(rb'[^\[]*"(\w+)"\s*:\s*\[\s*\{', head):
            if wrapper[1].decode() in _WRAPPERS:
                return _listed(entries(f"{wrapper[1].decode()}.item"), request)
        match next(entries("images.item"), None):
            case {"id": _}:
                return coco.read_sections(lambda name: entries(f"{name}.item"), request)
    except ijson.JSONError as error:
        if "premature" in str(error).lower() or "incomplete" in str(error).lower():
            raise Unreadable("truncated") from None
        raise Unread("it is large and not strict JSON, as when it holds NaN") from None
    return NOT_DATA


def _listed(entries: Iterator[Any], request: Request) -> Reading:
    rows = Rows("JSON", request)
    for entry in entries:
        rows.add(entry if isinstance(entry, dict) else {})
    return rows.finish()


def _annotation(document: Any, request: Request) -> Item:
    """The file stands for one sample, so all the labels in it are pooled."""
    arrays = [Array("", (), "", "text", "JSON")]
    for keys in _SIZE_KEYS if isinstance(document, dict) else ():
        height, width = (text.whole_number(document.get(key)) for key in keys)
        if height is not None and width is not None:
            arrays = [Array("size", (height, width), "", "stated", "JSON")]
    labels: dict[str, list[int]] = {}
    pending = [("", document)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            if _is_class_key(key) or (value and isinstance(value[0], dict)):
                pending += ((key, each) for each in value)
        elif type(value) is int and _is_class_key(key):
            labels.setdefault(key, []).append(value)
    for key, ids in sorted(labels.items()):
        array = Array(key, (len(ids),), "int", "objects", "JSON", role="label")
        arrays.append(request.with_ids(array, set(ids)))
    return Item(tuple(arrays))


def _is_class_key(key: str) -> bool:
    return bool(re.fullmatch(r"(label|class|classe|category|cls)s?(_?ids?)?", key, re.IGNORECASE))
