"""WebDataset shards: tar files in which neighbours of one name make a sample."""

from __future__ import annotations

import gzip
import json
import re
import tarfile
from collections.abc import Iterator
from typing import Any

from dryfit.evidence.survey import Array, Defect, Flaw, Item, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import Blob, ByteSource, Window
from dryfit.formats.readers import FORMATS, embedded, guarded, suffix_of
from dryfit.formats.readers.records import Records
from dryfit.formats.request import Request, Unread, Unreadable

_LABELS = ("cls", "cls2", "class", "label")
_MEDIA = ("image", "audio", "npy", "npz")
_METADATA = re.compile(r"__[^/]*__($|/)")  # which WebDataset skips


def read(source: ByteSource, request: Request) -> Reading:
    is_packed = source.head.startswith(b"\x1f\x8b")
    stream: Any = gzip.GzipFile(fileobj=source.stream()) if is_packed else source.stream()
    records = Records("WebDataset", named=True)
    name, parts = "", dict[str, Item]()
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        try:
            for member in _members(archive, stream, source):
                folder, slash, base = member.name.rpartition("/")
                stem, dot, key = base.partition(".")
                if not stem or not dot or _METADATA.match(member.name):
                    continue
                if folder + slash + stem != name and parts:
                    records.add(embedded.joined(parts.values()), name)
                    parts = {}
                name = folder + slash + stem
                if first := parts.get(key.lower()):
                    twice = Defect("duplicate-member", f"a second .{key}", f"*.{key}")
                    parts[key.lower()] = first._replace(defects=(twice,))
                else:
                    content = _content(member, stream if is_packed else None, source)
                    parts[key.lower()] = _part(content, key, request)
        except Exception as error:
            is_cut = isinstance(error, tarfile.ReadError) and "end of data" in str(error)
            cause = Unreadable("truncated") if is_cut else error
            parts = {"/": guarded.item_for(cause, "a tar archive"), **parts}
    if parts:
        records.add(embedded.joined(parts.values()), name)
    return records.finish()


def _members(archive: Any, stream: Any, source: ByteSource) -> Iterator[tarfile.TarInfo]:
    while (member := archive.next()) is not None:
        archive.members.clear()  # tarfile would keep them all
        limits.require_modest(member.offset_data + member.size, source.size)
        if member.isfile() and not member.issparse():
            yield member
    # tarfile takes a cut or damaged header for the end.
    stream.seek(archive.offset)
    if stream.read(tarfile.BLOCKSIZE).strip(b"\0"):
        raise Unreadable("truncated or damaged after this record")


def _content(member: tarfile.TarInfo, inflated: Any, source: ByteSource) -> ByteSource:
    if inflated is None:
        if member.offset_data + member.size > source.size:
            raise Unreadable("truncated")
        return Window(source, member.offset_data, member.size)
    if member.size > limits.RECORD_BYTES:
        raise Unread(
            f"reading ends at a member of more than {limits.in_words(limits.RECORD_BYTES)}"
        )
    inflated.seek(member.offset_data)
    return Blob(inflated.read(member.size))


def _part(content: ByteSource, key: str, request: Request) -> Item:
    member, format = f"*.{key}", FORMATS.get(suffix_of(f".{key}"))
    if format is not None and format.module in _MEDIA:
        return embedded.read_as(format, content, key.lower(), member, request)
    array = Array(key.lower(), (), "str", "text", member=member)
    if key.lower() == "json" and request.limit and content.size == len(content.head):
        return Item((array, *_labels_in(content.head, member, request)))
    if key.lower() not in _LABELS:
        return Item((array,))
    try:
        label = int(content.head)
    except ValueError:
        if key.lower() != "cls":
            return Item((array,))
        loaders = "WebDataset's `decode` reads a .cls member as an integer, and fails on these"
        return Item((array,), Flaw("not a whole number", loaders, member))
    array = array._replace(dtype="int64", kind="array", role="label")
    return Item((request.with_ids(array, [label]),))


def _labels_in(text: bytes, member: str, request: Request) -> Iterator[Array]:
    try:
        document = json.loads(text)
    except ValueError:
        return
    for key in _LABELS if isinstance(document, dict) else ():
        if type(label := document.get(key)) is int:
            array = Array(f"json/{key}", (), "int", "objects", role="label", member=member)
            yield request.with_ids(array, [label])
