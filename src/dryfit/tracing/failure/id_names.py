"""The tokens or class names behind ids that an operation refused."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from types import FrameType
from typing import Any

from dryfit.evidence.graph import Op
from dryfit.tracing import frames

_MOST_NAMED = 6


def id_names(stack: Iterable[FrameType], op: Op | None) -> dict[str, str]:
    """By id. Empty unless the vocabularies in the user's frames agree."""
    if op is None or not op.attrs.has_limit or op.id_input.ids is None or not op.id_input.source:
        return {}
    high = op.id_input.ids.high
    wanted = range(max(op.attrs.limit, high + 1 - _MOST_NAMED), high + 1)
    found: list[dict[str, str]] = []
    for frame in stack if wanted else ():
        if frames.owner_of(frame.f_code.co_filename) == "user":
            for value in [*frame.f_globals.values(), *frame.f_locals.values()]:
                with suppress(Exception):  # it may be anything at all
                    found += filter(None, [_names_in(value, wanted)])
    return found[0] if found and all(other == found[0] for other in found) else {}


def _names_in(value: Any, wanted: range) -> dict[str, str]:
    if hasattr(type(value), "get_vocab") and not frames.is_of_users_class(value):
        value = value.get_vocab()
    if type(value) is not dict or len(value) < wanted[-1] or {*map(type, value)} != {str}:
        return {}
    ids = sorted(value.values())
    if ids != [*range(ids[0], ids[0] + len(ids))] or ids[-1] < wanted[-1]:
        return {}
    return {str(n): name for name, n in value.items() if n in wanted}
