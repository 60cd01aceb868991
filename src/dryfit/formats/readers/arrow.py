"""Arrow files: the streams that Hugging Face `datasets` saves, and Feather."""

from __future__ import annotations

from dryfit.evidence.survey import Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.request import Request, Unread, Unreadable, library

_FILE, _MESSAGE = b"ARROW1", b"\xff\xff\xff\xff"
_BATCH_ROWS = 4096


def read(source: ByteSource, request: Request) -> Reading:
    ipc = library("pyarrow.ipc", "parquet")
    from dryfit.formats.readers.batches import Batches

    if source.head.startswith(b"FEA1"):
        raise Unread("it is Feather 1, which dryfit does not read")
    if source.head.startswith(_FILE):
        if source.tail(len(_FILE)) != _FILE:
            raise Unreadable("truncated")
        file = ipc.open_file(source.stream())
        stored = map(file.get_batch, range(file.num_record_batches))
    elif source.head.startswith(_MESSAGE):
        stored = file = ipc.open_stream(source.stream())
    else:
        raise Unreadable("not an Arrow file")
    batches, size = Batches("Arrow", file.schema, request, file.schema.names), 0
    for batch in stored:
        size += max(batch.nbytes, 4 * batch.num_rows)
        limits.require_modest(size, source.size)
        batch.validate(full=True)  # the offsets come straight from the file
        for start in range(0, batch.num_rows, _BATCH_ROWS):
            batches.add(batch.slice(start, _BATCH_ROWS))
    return batches.records.finish()
