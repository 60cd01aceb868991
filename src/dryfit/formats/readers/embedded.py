"""Files inside records: an encoded image, a clip or an array."""

from __future__ import annotations

from collections.abc import Iterable

from dryfit.evidence.survey import Array, Defect, Item
from dryfit.formats.byte_sources import Blob, ByteSource
from dryfit.formats.readers import FORMATS, Format, guarded, signatures
from dryfit.formats.request import Request
from dryfit.formats.roles import role_of

_BY_MODULE = {format.module: format for format in FORMATS.values()}


def read_as(format: Format, source: ByteSource, key: str, member: str, request: Request) -> Item:
    inner = Request(request.decode, role_of(key), request.limit)
    item = guarded.read(format.module, format.noun, source, inner)
    if not isinstance(item, Item):
        return Item(gap="records inside records are not read")
    arrays = []
    for array in item.arrays:
        name = f"{key}/{array.key}" if array.key else key
        if array.texture == "rich" and array.kind == "image":  # a picture as the target
            array = array._replace(role="", strays=(), limit=None)
        elif array.key in inner.seen:
            request.with_ids(Array(name, (), ""), inner.seen[array.key])
        arrays.append(array._replace(key=name, member=member))
    flaw = item.flaw
    if flaw is not None:
        flaw = (
            flaw._replace(member=member) if member else flaw._replace(detail=f"`{key}`: {flaw[0]}")
        )
    return Item(tuple(arrays), flaw, item.gap)


def read_bytes(data: bytes, key: str, request: Request) -> Item:
    if module := signatures.module_for(data[:16]):
        return read_as(_BY_MODULE[module], Blob(data), key, "", request)
    start = data[:64].decode("utf-8", "replace")[:-3]
    if "\ufffd" not in start and "".join(start.split()).isprintable():
        return Item((Array(key, (), "str", "text"),))
    return Item((Array(key, (len(data),), "bytes", "bytes"),))


def joined(items: Iterable[Item]) -> Item:
    """The parts of one record, as one sample."""
    arrays: list[Array] = []
    defects: list[Defect] = []
    nulls: list[str] = []
    flaw, gap = None, ""
    for item in items:
        arrays += item.arrays
        defects += item.defects
        nulls += item.nulls
        flaw, gap = flaw or item.flaw, gap or item.gap
    return Item(tuple(arrays), flaw, gap, tuple(defects), tuple(nulls))
