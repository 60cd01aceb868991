"""Sort the samples that cannot be loaded into kinds, each of which needs its own remedy."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable

from dryfit.evidence import messages
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Place
from dryfit.evidence.run import Failure

_DECODING_ERRORS = ("UnidentifiedImageError", "BadZipFile", "EOFError", "LibsndfileError")
_DECODING = re.compile(
    r"truncated|corrupt|cannot identify|broken data|failed to read all data|unknown image"
    r"|invalid (jpeg|png)|jpeg::Uncompress|input is empty|file signature|does not start with"
    r"|allow_pickle|pickled|_src\.empty|ssize\.empty|header mismatch|failed finding central",
    re.IGNORECASE,
)


def is_of_decoding(error: str, message: str) -> bool:
    return error in _DECODING_ERRORS or bool(_DECODING.search(message))


def failure_of(row: Row) -> Failure:
    error, _, message = row.error.partition(": ")
    if not error.isidentifier():  # a graph's error has no type of its own
        error, message = "an error", row.error
    return Failure(error, message, at=(row.raised_at,) if row.raised_at else (), stage="sample")


def kind_of(row: Row) -> Hashable:
    return kind_of_failure(failure_of(row))


def kind_of_failure(failure: Failure) -> Hashable:
    if is_of_decoding(failure.error, failure.message):
        return "decoding"
    if messages.says_shapes(failure.error, failure.message):
        return "shapes"
    return next(iter(failure.at), Place("", 0))


def by_kind(rows: Iterable[Row]) -> dict[Hashable, list[Row]]:
    kinds: dict[Hashable, list[Row]] = {}
    for row in rows:
        kinds.setdefault(kind_of(row), []).append(row)
    # A damaged file fails in many ways, and not all of them say so.
    for row in kinds.get("decoding", ()):
        for kind in [k for k in kinds if k != "decoding" and row.raised_at]:
            if all(other.raised_at == row.raised_at for other in kinds[kind]):
                kinds["decoding"] += kinds.pop(kind)
    return kinds
