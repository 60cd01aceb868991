"""Pascal VOC annotations. Entities are never expanded."""

from __future__ import annotations

import re
from typing import Any

from defusedxml import DefusedXmlException, ElementTree

from dryfit.evidence.survey import NOT_DATA, Array, Defect, Flaw, Item
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import boxes, text
from dryfit.formats.request import Request, Unreadable

_DECLARATION = re.compile(r"^\s*<\?xml[^>]*\?>")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ENTITIES = Flaw(
    "declares XML entities, which dryfit does not expand",
    "defusedxml, which torchvision prefers, refuses entities; `xml.etree` expands harmless ones",
)


def read(source: ByteSource, request: Request) -> Item:
    start = source.head.replace(b"\0", b"")
    is_expected = request.role == "label" or b"<annotation>" in start
    try:
        root = ElementTree.fromstring(_DECLARATION.sub("", text.whole(source)))
    except DefusedXmlException:
        return Item(flaw=_ENTITIES) if is_expected else Item(gap="XML entities are not expanded")
    except ElementTree.ParseError as error:
        if is_expected:
            raise Unreadable(f"not well-formed XML: {error}" if source.size else "empty") from None
        return NOT_DATA
    if root.tag != "annotation":
        return NOT_DATA
    names = [(each.findtext("name") or "").strip() for each in root.findall("object")]
    objects = Array("object", (len(names),), "str", "objects", "Pascal VOC", role="label")
    arrays = [objects._replace(names=tuple(sorted(set(names) - {""})))]
    height, width = (text.whole_number(root.findtext(f"size/{s}")) for s in ("height", "width"))
    size = None if height is None or width is None else (height, width)
    if size is not None:
        arrays.append(Array("size", size, "", "stated", "Pascal VOC"))
    defects = {d.kind: d for box in root.findall("object/bndbox") if (d := _defect_of(box, size))}
    return Item(tuple(arrays), defects=tuple(defects.values()))


def _defect_of(box: Any, size: tuple[int, int] | None) -> Defect | None:
    try:
        left, top, right, bottom = (float(box.findtext(name)) for name in _CORNERS)
    except (TypeError, ValueError):  # a box of another kind, such as a rotated one
        return None
    kind = boxes.defect_of((left, top, right - left, bottom - top), size, boxes.PIXELS_OF_SLACK)
    return kind and Defect(kind, f"a box from ({left:g}, {top:g}) to ({right:g}, {bottom:g})")
