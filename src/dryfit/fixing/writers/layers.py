"""Change how a layer is built, or put another before it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.evidence.graph import Layer
from dryfit.fixing.change import Change
from dryfit.fixing.writers import calls
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.source.project import argument, called_name

_IN_TORCH = {"axis": "dim", "keepdims": "keepdim"}
# PyTorch's layers are often given these by position.
_POSITIONS = {
    "conv": {"kernel_size": 2, "stride": 3, "padding": 4},
    "pool": {"kernel_size": 0, "stride": 1, "padding": 2},
}


def set_keyword(repair: repairs.SetKeyword, code: Code) -> Iterator[Change]:
    op, keyword = repair.op, repair.keyword
    is_a_layers = op.is_built_in or op.kind == "loss"
    built = calls.constructors_of(code, op.layer) if op.layer and is_a_layers else []
    if op.layer and op.is_built_in and not built and keyword == "batch_first":
        lines = code.calls_at(next(iter(op.layer.built_at), None))  # it is a part of a larger layer
        built = [c for c in lines if re.fullmatch(r"Transformer(\w+Layer)?", called_name(c))]
    for call in built or calls.calls_of(code, op):
        is_torch = Array.in_model(code, call).library == "torch"
        if is_torch and keyword == "return_sequences":
            continue
        name = _IN_TORCH.get(keyword, keyword) if is_torch else keyword
        kind = next((k for k in _POSITIONS if k in called_name(call).lower()), None)
        position = _POSITIONS[kind].get(name) if kind and is_torch else None
        yield code.set_keyword(call, name, repair.to, position and position + (not built))
    if op.layer is not None and op.layer.kind == "Bidirectional":
        wrapped = (argument(call, "layer", 0) for call in built)
        yield from (
            code.set_keyword(c, keyword, repair.to) for c in wrapped if isinstance(c, ast.Call)
        )


def pass_size(repair: repairs.PassSize, code: Code) -> Iterator[Change]:
    for call in code.calls_at(repair.at):
        if called_name(call) == "from_pretrained" or called_name(call).endswith("Config"):
            yield code.set_keyword(call, repair.keyword, str(repair.to))


def inserted_before(code: Code, layer: Layer, kind: str) -> Iterator[Change]:
    """A layer that takes no arguments, in each of the ways in which a model is put together."""
    for call in calls.constructors_of(code, layer):
        name, imported = code.sibling(call.func, kind)
        parent = code.project.parent(call)
        if isinstance(parent, ast.Call) and parent.func is call and parent.args:
            yield code.replace(parent.args[0], f"{name}()({code.text(parent.args[0])})") + imported
        elif isinstance(parent, ast.Call) and called_name(parent) in ("add", "append"):
            yield code.above(parent, f"{code.text(parent.func)}({name}())") + imported
        elif isinstance(parent, ast.List) or (parent and called_name(parent) == "Sequential"):
            lead = code.lead(call)
            yield (
                code.before(call, f"{name}()," + (" " if lead.strip() else f"\n{lead}")) + imported
            )
