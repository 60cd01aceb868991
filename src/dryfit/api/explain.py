"""`dryfit.explain`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable

from dryfit.api.shared import AnyPath, finish, several
from dryfit.diagnosis.names import require_known
from dryfit.findings import Report
from dryfit.logs import reading
from dryfit.logs.explain import run_explain
from dryfit.report import files


def explain(
    text: str | bytes | os.PathLike[str],
    *,
    report: AnyPath | Iterable[AnyPath] = (),
    ignore: str | Iterable[str] = (),
) -> Report:
    """Diagnose a traceback, as `dryfit explain` does, and return the report.

    A string or bytes is the log itself, never a file's name. Give a `pathlib.Path` to stream a
    file. Wrong usage, such as a missing file, raises `ValueError`.
    """
    require_known(several(ignore))  # it drops warnings, and a log gives only errors
    destinations = files.usable(several(report))
    if isinstance(text, str):
        chunks = reading.sliced(text)
    elif isinstance(text, bytes):
        chunks = reading.decoded(io.BytesIO(text), "the log")
    elif isinstance(text, os.PathLike):
        chunks = reading.file(os.fspath(text), outputs=destinations)
    else:
        raise TypeError(f"explain takes a log's text, bytes or path, not {type(text).__name__}")
    return finish(run_explain(chunks), destinations)
