"""Hugging Face's `from_pretrained` logs the weights that do not fit, and raises without them."""

from __future__ import annotations

from types import FrameType
from typing import Any

from dryfit.evidence.graph import Tensor
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session


def install(session: Session, _: Any) -> None:
    session.failures.extractors.append(_misfits)


def _misfits(stack: list[FrameType]) -> Call | None:
    if not stack or stack[0].f_code.co_name != "log_state_dict_report":
        return None
    pairs = []
    for name, saved, own in sorted(stack[0].f_locals["loading_info"].mismatched_keys)[::-1]:
        pairs.append(Tensor(tuple(own), role="parameter", name=name))
        pairs.append(Tensor(tuple(saved), role="saved", name=name))
    return Call("from_pretrained", "checkpoint", pairs) if pairs else None
