"""JSON Lines: one sample on each line that is not blank."""

from __future__ import annotations

import json
import re

from dryfit.evidence.survey import Flaw, Reading
from dryfit.formats import readers
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import text
from dryfit.formats.readers.rows import Rows
from dryfit.formats.request import Request

_ONE_LIST = re.compile(rb"\[\s*\n")


def read(source: ByteSource, request: Request) -> Reading:
    if _ONE_LIST.match(source.head):
        return readers.reader("json_file")(source, request)
    rows = Rows("JSON Lines", request)
    for number, line in enumerate(text.lines(source), start=1):
        line = line.strip(" \t\n\x1a\ufeff")
        if not line or line.startswith(("#", "//")):
            continue
        try:
            row = json.loads(line)
        except ValueError as error:
            reason = getattr(error, "msg", error)
            rows.add({}, Flaw(f"line {number} is not valid JSON: {reason}"))
        else:
            rows.add(row if isinstance(row, dict) else {"": row})
    return rows.finish()
