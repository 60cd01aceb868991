"""The places at which a tensor's axes could be changed: where it is made, loaded or used."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.evidence.attributes import Reshape
from dryfit.evidence.graph import Op, Place, Tensor
from dryfit.fixing.writers import calls
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.lineage.history import ancestors
from dryfit.source.bindings import bindings_of
from dryfit.source.project import argument, called_name, text_of

KERAS_CALLS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
_MOST_SITES = 3


class Site(NamedTuple):
    array: Array
    is_sample: bool = False  # it has no batch axis yet
    twins: tuple[Array, ...] = ()  # the same field of the validation data


def sites_of(code: Code, tensor: Tensor, before: Op | None = None) -> list[Site]:
    """Nearest the cause first: where data is loaded, then where the tensor is used."""
    case, key = code.case, _key_of(tensor)
    found = [*_in_samples(code, key), *_in_keras_call(code, key)] if key else []
    op = before or case.op
    if op is not None and tensor in op.inputs:
        used = [Site(Array.in_model(code, node)) for node in uses_of(code, tensor, op)]
        # Data that has passed elsewhere is right as it is. So is a target, for all that is known.
        is_local = case.follows_a_step or not case.failure.error or tensor is not op.inputs[0]
        found = [*used, *found] if is_local or before else [*found, *used]
    return list(dict.fromkeys(found))[:_MOST_SITES]


def uses_of(code: Code, tensor: Tensor, op: Op) -> list[ast.expr]:
    """The expressions by which a tensor may have come to an operation."""
    case, maker = code.case, tensor.op
    at = next(iter(op.at), case.raised_at)
    if code.calls_at(at, *KERAS_CALLS):
        return []
    is_layer = op.is_built_in or op.attrs.makes is not None or op.inputs[-1].role == "parameter"
    if is_layer and case.follows_a_step and not tensor.learned:
        return _model_inputs(code, case.lines.entry)  # the model's own code has passed
    text = case.text(tensor) if op is case.op else None
    nodes = calls.operands_of(code, op, op.inputs.index(tensor), text)
    is_inside = maker is not None and maker.is_built_in and maker.at == op.at
    if not nodes and is_layer and not is_inside and tensor is op.inputs[0]:
        nodes = _model_inputs(code, at)
    # A reshape that splits an axis is transposed at once, as for the heads of an attention.
    splits = maker is not None and maker.get(Reshape).target and maker.inputs[0].ndim < tensor.ndim
    return [*(calls.calls_of(code, maker)[:1] if maker and splits else ()), *nodes]


def path_of(key: str) -> list[int | str]:
    """[1, "mask"] for "batch[1]['mask']"."""
    parts = re.findall(r"\[(?:(\d+)|'([^']*)')\]", key)
    return [int(number) if number else name for number, name in parts]


def field_of(code: Code, node: ast.expr | None, path: list[int | str]) -> ast.expr | None:
    """The part of a written tuple or dictionary that a path leads to."""
    if not path or node is None:
        return node
    if isinstance(node, (ast.Tuple, ast.List)) and isinstance(path[0], int):
        return field_of(code, next(iter(node.elts[path[0] :]), None), path[1:])
    if isinstance(node, ast.Dict):
        values = dict(zip(map(text_of, node.keys), node.values, strict=True))
        return field_of(code, values.get(str(path[0])), path[1:])
    value = value_of(code, node)
    return None if value is node else field_of(code, value, path)


def value_of(code: Code, node: ast.expr) -> ast.expr:
    """What a name was last assigned, if that is one whole expression. Otherwise the node itself."""
    bound = bindings_of(code.project, node, ()) if isinstance(node, ast.Name) else []
    value = bound[0].value if len(bound) == 1 and bound[0].pick is None else None
    parent = value and code.project.parent(value)
    is_plain = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name)
    return value if is_plain and isinstance(value, ast.expr) else node


def name_for(code: Code, size: int, used_at: Place | None, node: ast.expr) -> str:
    """The constant by which a line names a size, if it can be read at a node. Else the number."""
    for name in (n for n in code.nodes_at(used_at) if isinstance(n, ast.Name)):
        value = value_of(code, name)
        at, here = code.project.place(value), code.project.place(node)
        is_global = isinstance(code.scope_of(value), ast.Module)
        if getattr(value, "value", None) == size and is_global and at.file == here.file:
            if at.line < here.line:
                return name.id
    return str(size)


def keras_calls(code: Code) -> list[ast.Call]:
    """The one that handed the failing batch to the model."""
    return code.calls_at(code.case.lines.entry, *KERAS_CALLS)


def fed_to(code: Code, call: ast.Call) -> ast.expr | None:
    """The argument of such a call that the batch came from."""
    is_validation = code.case.failure.moment.phase == "validation"
    return (argument(call, "validation_data") if is_validation else None) or argument(call, "x", 0)


def sample_results(code: Code) -> Iterator[ast.Return | ast.Yield]:
    """Where the data set or generator behind the failing batch gives out what it has made."""
    found: dict[ast.Return | ast.Yield, None] = {}
    for item in code.case.lines.data_flow:
        above = code.project.parent(item.node)
        end = code.project.parent(above) if isinstance(above, ast.Tuple) else above
        is_item = (
            isinstance(end, ast.Return) and getattr(code.scope_of(end), "name", "") == "__getitem__"
        )
        if isinstance(end, (ast.Return, ast.Yield)) and (is_item or isinstance(end, ast.Yield)):
            found[end] = None
    return iter(found)


def _key_of(tensor: Tensor) -> str:
    """The batch's key, if the tensor is that data with its shape unchanged."""
    if tensor.learned:
        return ""
    for source in ancestors(tensor):
        if source.role == "data":
            return source.name if source.shape == tensor.shape else ""
        if source.op is not None and source.op.kind not in ("copy", "elementwise"):
            break
    return ""


def _in_samples(code: Code, key: str) -> Iterator[Site]:
    feed = code.case.batch.feed
    is_batched = feed is not None and feed.kind in ("DataLoader", "tf.data") and feed.batch_size
    for end in sample_results(code):
        if (node := field_of(code, end.value, path_of(key))) is not None:
            yield Site(Array.in_data(code, node), bool(is_batched))


def _in_keras_call(code: Code, key: str) -> Iterator[Site]:
    feed = code.case.batch.feed
    first, *rest = path_of(key) or [0]
    if first not in (0, 1) or (feed is not None and feed.kind != "arrays"):
        return
    for call in keras_calls(code):
        training = field_of(code, argument(call, "xy"[int(first)], int(first)), rest)
        validation = field_of(code, argument(call, "validation_data"), [first, *rest])
        given = [Array(code, node, "numpy") for node in (training, validation) if node]
        if code.case.failure.moment.phase == "validation":
            yield from map(Site, given[-1:])
        elif given:
            yield Site(given[0], twins=tuple(given[1:]))
            if given[1:]:  # the validation data may be right already
                yield Site(given[0])


def _model_inputs(code: Code, at: Place | None) -> list[ast.expr]:
    """For the first layer of a container: what the innermost call on its line is given."""
    own = (call for call in code.calls_at(at) if not code.origin(call.func))
    methods = ("to", "cuda", "view", "reshape", "unsqueeze", "squeeze", "permute")
    return [call.args[0] for call in own if call.args and called_name(call) not in methods][-1:]
