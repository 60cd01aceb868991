"""TFRecord files of Examples, plain or compressed, without TensorFlow."""

from __future__ import annotations

import gzip
import struct
from functools import cache
from typing import IO, Any

import google_crc32c

from dryfit.evidence.survey import Array, Flaw, Item, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import cells, embedded, guarded
from dryfit.formats.readers.records import Records
from dryfit.formats.request import Request, Unread, Unreadable, library
from dryfit.formats.roles import lists_objects

_GZIP = b"\x1f\x8b"
_FRAME = struct.Struct("<QI")
_DTYPES = {"float_list": "float32", "int64_list": "int64", "bytes_list": "str"}
_OPAQUE = Item(gap="records that are not tf.train.Example are checked only for damage")


def starts_a_record(head: bytes) -> bool:
    return len(head) >= _FRAME.size and _FRAME.unpack_from(head)[1] == _checksum(head[:8])


def read(source: ByteSource, request: Request) -> Reading:
    example = _example_class()
    stream: Any = source.stream()
    if source.size and not starts_a_record(source.head):
        if source.head.startswith(b"\x78") and int.from_bytes(source.head[:2], "big") % 31 == 0:
            raise Unread("ZLIB compression is not read, only GZIP")
        if not source.head.startswith(_GZIP):
            raise Unreadable("not a TFRecord file")
        stream = gzip.GzipFile(fileobj=stream)
    records, inflated = Records("TFRecord"), 0
    try:
        while (data := _next_record(stream)) is not None:
            inflated += len(data)
            limits.require_modest(inflated, source.size)
            records.add(_item(example, data, request))
    except Exception as error:  # nothing says where the next record starts
        records.add(guarded.item_for(error, "TFRecord"))
    return records.finish()


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _next_record(stream: IO[bytes]) -> bytes | None:
    """With its checksum in the last four bytes."""
    frame = stream.read(_FRAME.size)
    if not frame:
        return None
    if len(frame) < _FRAME.size:
        raise Unreadable("truncated")
    if not starts_a_record(frame):
        raise Unreadable("damaged, so that no later record can be found")
    length = _FRAME.unpack(frame)[0]
    if length > limits.RECORD_BYTES:
        raise Unread(
            f"reading ends at a record of more than {limits.in_words(limits.RECORD_BYTES)}"
        )
    data = stream.read(length + 4)
    if len(data) < length + 4:
        raise Unreadable("truncated")
    return data


def _item(example: Any, data: bytes, request: Request) -> Item:
    body = data[:-4]
    if _checksum(body) != int.from_bytes(data[-4:], "little"):
        return Item(flaw=Flaw("damaged: its checksum is wrong"))
    try:
        parsed = example.FromString(body)
    except library("google.protobuf.message", "tfrecord").DecodeError:
        return _OPAQUE
    features = {
        entry.key.decode(errors="replace"): entry.value for entry in parsed.features.feature
    }
    request.beside(features)
    parts = [_feature(key, features[key], request) for key in sorted(features)]
    if parsed.feature_lists:
        parts.append(Item(gap="the feature lists of a SequenceExample are not read"))
    return embedded.joined(parts) if parts else _OPAQUE


def _feature(key: str, feature: Any, request: Request) -> Item:
    kind = next((name for name in _DTYPES if feature.HasField(name)), None)
    if kind is None:
        return Item()
    values = getattr(feature, kind).value
    if kind == "bytes_list" and len(values) == 1 and not lists_objects(key):
        return embedded.read_bytes(values[0], key, request)
    role = request.role_for(key) if kind == "int64_list" else ""
    array = Array(key, (len(values),), _DTYPES[kind], role=role)
    if lists_objects(key) or kind == "bytes_list":
        array = array._replace(kind="objects")
    if request.decode and kind == "float_list":
        array = array._replace(non_finite=cells.non_finite(values))
    return Item((request.with_ids(array, set(values)) if role else array,))


@cache
def _example_class() -> Any:
    """tf.train.Example, declared in a pool of our own so that TensorFlow's is left alone."""
    descriptors, pools, factory = (
        library(f"google.protobuf.{name}", "tfrecord")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    field = descriptors.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages = {
        "BytesList": [("value", many, field.TYPE_BYTES)],
        "FloatList": [("value", many, field.TYPE_FLOAT)],
        "Int64List": [("value", many, field.TYPE_INT64)],
        "Feature": [
            ("bytes_list", one, "BytesList"),
            ("float_list", one, "FloatList"),
            ("int64_list", one, "Int64List"),
        ],
        "Entry": [("key", one, field.TYPE_BYTES), ("value", one, "Feature")],
        "Features": [("feature", many, "Entry")],
        "Example": [("features", one, "Features"), ("feature_lists", one, field.TYPE_BYTES)],
    }
    file = descriptors.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message, fields in messages.items():
        added = file.message_type.add(name=message)
        for number, (name, label, kind) in enumerate(fields, start=1):
            nested = {"type": field.TYPE_MESSAGE, "type_name": f".{kind}"}
            typed = nested if isinstance(kind, str) else {"type": kind}
            added.field.add(name=name, number=number, label=label, **typed)
    pool = pools.DescriptorPool()
    pool.Add(file)
    return factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
