"""Read the failing expression: its source text, and its operands where no adapter saw them."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any

from dryfit.evidence import messages
from dryfit.evidence.attributes import Join, LayerCall, Lookup, Other, Reshape
from dryfit.evidence.graph import Ids, Op, Tensor
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.failure import frame_values, stored_shapes
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call, Recorder

_OUT_OF_BOUNDS = re.compile(r"index (-?\d+) is out of bounds for (?:axis|dimension) \d+ \D*(\d+)")
_UNEQUAL = re.compile(r"size mismatch|same (number|length)|inconsistent", re.IGNORECASE)
_ONE_SIZE = re.compile(r"(?<=tensor [ab] )\(\d+\)")  # the size of an axis, and no shape
_LONGEST_TEXT = 60
# Keras's methods that call the loss themselves, on other tensors than they were given.
_RUN_STEPS = ("fit", "evaluate", "train_on_batch", "test_on_batch")


@dataclass(frozen=True)
class Expression:
    """What a frame was evaluating, with the frames that it had entered, outermost first."""

    frame: FrameType
    node: ast.AST | None
    below: Sequence[FrameType]
    files: Sequence[str] = ()  # opened lately
    # An adapter may know more values, and more functions.
    lookup: frame_values.Lookup | None = None
    translate: Callable[[str, Sequence[Any], Mapping[str, Any]], Call] = operator_kinds.translate

    def value(self, node: ast.AST) -> Any:
        return frame_values.peek(node, self.frame, self.lookup)


def expression_at(frame: FrameType, line: int, lasti: int, below: list[FrameType]) -> Expression:
    import executing  # only a failure pays for this import

    found = executing.Source.executing(TracebackType(None, frame, lasti, line))
    node: ast.AST | None = found.node or next(iter(found.statements or ()), None)
    return Expression(frame, node, below)


def operand_nodes(expression: Expression, op: Op, recorder: Recorder) -> list[ast.AST | None]:
    """The source of each input of `op`, or None where it is not an operand of this expression."""
    if (
        getattr(getattr(expression.node, "func", None), "attr", "") in _RUN_STEPS
        and op.kind == "loss"
    ):
        return [None] * len(op.inputs)
    nodes = _operands(expression.node)
    function = getattr(expression.node, "func", None)
    if isinstance(function, ast.Attribute) and function.value not in nodes:
        nodes[:0] = [function.value] * arrays.is_array(expression.value(function.value))
    values = [expression.value(node) for node in nodes]
    seen = [recorder.entry(value).tensor if arrays.is_array(value) else None for value in values]
    unnamed = [
        node for node, value in zip(nodes, values, strict=True) if value is frame_values.MISSING
    ]
    chosen: list[ast.AST | None] = []
    for tensor in op.inputs:
        matches = (n for n, t in zip(nodes, seen, strict=True) if t and t.shape == tensor.shape)
        chosen.append(next((node for node in matches if node not in chosen), None))
    if op.library is None and len(unnamed) == chosen.count(None):
        remaining = iter(unnamed)
        chosen = [node or next(remaining) for node in chosen]
    return chosen


def text_of(node: ast.AST | None) -> str:
    text = ast.unparse(node) if node else ""
    return text if len(text) <= _LONGEST_TEXT else ""


def _operands(node: ast.AST | None) -> list[ast.AST]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.AugAssign):
        return [node.target, node.value]
    if isinstance(node, ast.Subscript):
        parent = getattr(node, "parent", None)
        stored = isinstance(node.ctx, ast.Store) and isinstance(parent, ast.Assign)
        return [node, parent.value] if stored and parent else [node.value, node.slice]
    if not isinstance(node, ast.Call):
        return []
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    spread = [i for a in given for i in (a.elts if isinstance(a, (ast.List, ast.Tuple)) else [a])]
    is_method = isinstance(node.func, ast.Attribute) and node.func.attr in ("view", "reshape")
    receiver = [node.func.value] if is_method and isinstance(node.func, ast.Attribute) else []
    return [*receiver, *(item for item in spread if not _is_a_number(item))]


def _is_a_number(node: ast.AST) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def call_from_source(expression: Expression, message: str) -> Call | None:
    """The failing operation of code that no adapter traces, such as NumPy's."""
    node = expression.node
    said = [Tensor(shape) for shape in messages.shapes_in(_ONE_SIZE.sub("", message))]
    if isinstance(node, ast.Call):
        return _function_call(expression, node, message, said)
    values = [expression.value(operand) for operand in _operands(node)]
    if isinstance(node, ast.Subscript):
        return _subscript(node, values, message, said)
    if isinstance(node, (ast.BinOp, ast.Compare, ast.AugAssign)):
        known = all(map(arrays.is_array, values))
        inputs = values if known else said[:2]
        if isinstance(getattr(node, "op", None), ast.MatMult):
            return Call("matmul", "contract", inputs) if known else None
        return Call("arithmetic", "elementwise", inputs) if len(inputs) == 2 else None
    return _about_a_shape(expression)


def _about_a_shape(expression: Expression) -> Call | None:
    """An assertion on a shape, or one unpacked into the wrong number of names."""
    node = expression.node
    if not isinstance(node, (ast.Assert, ast.Assign)):
        return None
    asked = [
        expression.value(part.value)
        for part in ast.walk(node.test if isinstance(node, ast.Assert) else node.value)
        if isinstance(part, ast.Attribute) and part.attr in ("shape", "size", "ndim", "dim")
    ]
    inputs = list({id(value): value for value in asked if arrays.is_array(value)}.values())
    if not inputs:
        return None
    if isinstance(node, ast.Assert):
        return Call("assert", "other", inputs, Other(asserts=True))
    names = node.targets[0]
    if not isinstance(names, ast.Tuple) or isinstance(node.value, (ast.Tuple, ast.Subscript)):
        return None
    return Call(
        "unpacking the shape", "layer", inputs[:1], LayerCall(expects=((-1,) * len(names.elts),))
    )


def _subscript(
    node: ast.Subscript, values: list[Any], message: str, said: list[Tensor]
) -> Call | None:
    if bounds := _OUT_OF_BOUNDS.search(message):
        return _lookup("indexing", values[1:], int(bounds[1]), int(bounds[2]))
    if isinstance(node.ctx, ast.Store) and len(said) == 2:
        value = values[1] if arrays.is_array(values[1]) else said[0]
        return Call("assignment", "assign", [said[1], value])
    if all(map(arrays.is_array, values)):
        return operator_kinds.index_call("indexing", values[0], values[1])
    return Call("indexing", "other", values[:1]) if arrays.is_array(values[0]) else None


def _lookup(name: str, candidates: Sequence[Any], bad: int, limit: int) -> Call:
    for value in filter(arrays.is_array, candidates):
        ids = arrays.ids_of(value)
        if ids is not None and ids.outside(limit):
            return Call(name, "lookup", [value], Lookup(limit=limit))
    return Call(name, "lookup", [Tensor((), "int64", ids=Ids(bad, bad))], Lookup(limit=limit))


def _function_call(
    expression: Expression, node: ast.Call, message: str, said: list[Tensor]
) -> Call | None:
    function = node.func
    name = getattr(function, "attr", None) or getattr(function, "id", "call")
    args = [expression.value(argument) for argument in node.args]
    kwargs = {word.arg: expression.value(word.value) for word in node.keywords if word.arg}
    if isinstance(function, ast.Attribute):
        receiver = expression.value(function.value)
        if arrays.is_array(receiver):
            args.insert(0, receiver)
    if expression.below and any(value is frame_values.MISSING for value in args):
        args = arguments_of(expression.below[0])[: len(args)] or args
    if bounds := _OUT_OF_BOUNDS.search(message):
        return _lookup(name, arrays.arrays_in(args), int(bounds[1]), int(bounds[2]))
    if name in ("array", "asarray", "tensor", "constant", "convert_to_tensor", "stack"):
        items = args[0] if args and isinstance(args[0], (list, tuple)) else ()
        inputs = [_as_tensor(item) for item in items]
        if not inputs and "inhomogeneous" in message and said:
            inputs = stored_shapes.stored_samples(expression.files, said[-1].shape)
        return Call(name, "join", inputs, Join(axis=0, stacks=True))
    call = expression.translate(name, args, kwargs)
    counted = re.search(r"(?:array|input) of size (\d+)", message)
    if call.kind == "reshape" and counted and said:
        inputs = list(call.inputs) or [Tensor((int(counted[1]),))]
        return Call(name, "reshape", inputs, Reshape(target=said[-1].shape))
    return _paired(call, message) if call.inputs else None


def _paired(call: Call, message: str) -> Call:
    """An unknown function that complains of its arguments' lengths wants them equal."""
    lengths = {shape[0] for shape in map(arrays.shape_of, call.inputs) if shape}
    said = lengths <= set(messages.numbers_in(message)) or _UNEQUAL.search(message)
    unequal = call.kind == "other" and len(lengths) > 1 and said
    return call._replace(kind="pairing") if unequal else call


def _as_tensor(item: Any) -> Any:
    if arrays.is_array(item):
        return item
    fields = Describer().fields(item)
    return Tensor(fields[0].shape if len(fields) == 1 else (len(item),) if item else (0,))


def arguments_of(frame: FrameType) -> list[Any]:
    """The present values of a frame's positional parameters."""
    names = inspect.getargvalues(frame)
    positional = names.args[: frame.f_code.co_argcount]
    values = [names.locals.get(name) for name in positional]
    rest = names.locals.get(names.varargs or "", ())
    return [*values, *(rest if isinstance(rest, (list, tuple)) else ())]
