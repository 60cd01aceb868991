"""Pascal VOC annotations. Entities are never expanded."""

from __future__ import annotations

import re

from defusedxml import DefusedXmlException, ElementTree

from dryfit.evidence.survey import NOT_DATA, Array, Flaw, Item
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import text
from dryfit.formats.request import Request, Unreadable

_DECLARATION = re.compile(r"^\s*<\?xml[^>]*\?>")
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
    if height is not None and width is not None:
        arrays.append(Array("size", (height, width), "", "stated", "Pascal VOC"))
    return Item(tuple(arrays))
