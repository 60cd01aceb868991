"""Parquet through pyarrow. Columns of plain numbers with no nulls are read only for `--decode`."""

from __future__ import annotations

from typing import Any

from dryfit.evidence.survey import Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.request import Request, Unreadable, library
from dryfit.formats.roles import role_of

_BATCH_BYTES, _MOST_BATCH_ROWS = 8 * limits.MIB, 4096


def read(source: ByteSource, request: Request) -> Reading:
    parquet = library("pyarrow.parquet", "parquet")
    from dryfit.formats.readers.batches import Batches, is_number

    if not source.tail(4).startswith(b"PAR"):
        raise Unreadable("truncated" if source.head.startswith(b"PAR") else "not a Parquet file")
    file = parquet.ParquetFile(source.stream(), buffer_size=limits.MIB, pre_buffer=False)
    schema, rows = file.schema_arrow, file.metadata.num_rows
    groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
    size = sum(group.total_byte_size for group in groups)
    limits.require_modest(max(size, 4 * rows), source.size)
    with_nulls = _may_have_nulls(groups)
    wanted = [
        field.name
        for field in schema
        if request.decode
        or not is_number(field.type)
        or field.name in with_nulls
        or role_of(field.name) == "label"
    ]
    batches = Batches("Parquet", schema, request, wanted)
    step = min(max(_BATCH_BYTES * rows // max(size, 1), 1), _MOST_BATCH_ROWS)
    for batch in file.iter_batches(step, columns=wanted, use_threads=False):
        batches.add(batch)
    return batches.records.finish()


def _may_have_nulls(groups: list[Any]) -> set[str]:
    columns = (group.column(n) for group in groups for n in range(group.num_columns))
    return {c.path_in_schema for c in columns if not c.is_stats_set or c.statistics.null_count != 0}
