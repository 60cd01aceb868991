"""Work out how NumPy made an operand from a traced tensor.

NumPy is not traced, so the assignments behind the operand are read from the source, and NumPy's
own functions are put to blank arrays of the same shapes. None of the script's code is run.
"""

from __future__ import annotations

import ast
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from dryfit.evidence.graph import Op, Stack, Tensor
from dryfit.tracing import frames
from dryfit.tracing.failure import frame_values
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call, Recorder

_MOST_NODES = 400
_MOST_VALUES = 20_000_000
_CONVERSIONS = ("array", "tensor", "from_numpy", "device_get", "ascontiguousarray")
_PURE = ("elementwise", "reshape", "permute", "pad", "contract", "join", "reduce")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.MatMult: operator.matmul,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}


class _Unknown(Exception):
    """The source does not show what a value was."""


def with_history(tensor: Tensor, node: Any, frame: FrameType, recorder: Recorder) -> Tensor:
    """The operand as it is, unless what is worked out has its shape and leads to a traced one."""
    if tensor.op is not None or tensor.role or node is None or "numpy" not in sys.modules:
        return tensor
    history = _History(frame, recorder)
    try:
        with sys.modules["numpy"].errstate(all="ignore"):
            found = history.tensor_of(history.value(node))
    except Exception:  # NumPy may refuse a blank array, and the source may have changed
        return tensor
    return found if found.shape == tensor.shape and (found.fed or found.learned) else tensor


class _History:
    def __init__(self, frame: FrameType, recorder: Recorder) -> None:
        self._frame, self._recorder, self._numpy = frame, recorder, sys.modules["numpy"]
        self._made: dict[int, tuple[Any, Tensor]] = {}  # the array is kept, so that its id is too
        self._nodes = 0

    def tensor_of(self, array: Any) -> Tensor:
        made = self._made.get(id(array))
        return made[1] if made else Tensor(arrays.shape_of(array), arrays.dtype_of(array))

    def value(self, node: Any) -> Any:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise _Unknown
        if isinstance(node, ast.Name):
            return self._named(node)
        if isinstance(node, ast.Call):
            return self._called(node)
        if isinstance(node, (ast.Tuple, ast.List)):
            return tuple(map(self.value, node.elts))
        if isinstance(node, ast.Slice):
            return slice(*(n and self.value(n) for n in (node.lower, node.upper, node.step)))
        if isinstance(node, ast.Subscript):
            whole, index = self.value(node.value), self.value(node.slice)
            if not arrays.is_array(whole):
                return whole[index]
            return self._noted(
                operator_kinds.index_call("indexing", whole, index), node, whole[index]
            )
        if isinstance(node, (ast.BinOp, ast.Compare)):
            return self._arithmetic(node)
        if isinstance(node, ast.Attribute) and node.attr in ("T", "shape"):
            array = self.value(node.value)
            call = operator_kinds.translate("T", [array], {})
            return self._noted(call, node, getattr(array, node.attr))
        return self._held(node)

    def _held(self, node: ast.AST) -> Any:
        return self._plain(frame_values.peek(node, self._frame))

    def _plain(self, value: Any) -> Any:
        """NumPy gets none of the script's objects, since it might change them or call them."""
        if arrays.is_array(value) and (known := self._recorder.known(value)):
            return self._blank(known.tensor)
        if type(value) is self._numpy.ndarray:
            return self._blank(Tensor(value.shape, arrays.dtype_of(value)))
        if value is None or value is Ellipsis or type(value) in arrays.NUMBERS:
            return value
        if type(value) in (list, tuple):
            return tuple(map(self._plain, value))
        raise _Unknown

    def _named(self, name: ast.Name) -> Any:
        """A name that has been assigned again since no longer holds what it did then."""
        stores = [n for n in _scope_of(name) if getattr(n, "id", "") == name.id and _is_stored(n)]
        start = _statement_of(name).lineno
        earlier = max((n for n in stores if n.lineno < start), key=lambda n: n.lineno, default=None)
        is_current = not any(start <= n.lineno < self._frame.f_lineno for n in stores)
        held = frame_values.peek(name, self._frame) if is_current else None
        if arrays.is_array(held) and self._recorder.known(held):
            return self._held(name)
        assignment = getattr(earlier, "parent", None)
        try:
            if type(held) is list or (not is_current and _appending(name)):
                return self._appended(name, is_current)
            if not isinstance(assignment, ast.Assign):
                raise _Unknown
            found = self.value(assignment.value)
            if arrays.is_array(held) and arrays.shape_of(found) != arrays.shape_of(held):
                raise _Unknown
        except _Unknown:
            if not is_current:
                raise
            return self._held(name)
        return found

    def _appended(self, name: ast.Name, is_current: bool) -> list[Any]:
        """A list of results, of which only the last one's step is still known."""
        if (call := _appending(name)) is None:
            raise _Unknown
        last = self.value(call.args[0])
        return [*self._held(name)[:-1], last] if is_current else [last]

    def _called(self, call: ast.Call) -> Any:
        if not isinstance(call.func, ast.Attribute):
            if ast.unparse(call.func) == "len":
                return len(self.value(call.args[0]))
            return self._traced_at(call)
        name, owner = call.func.attr, frame_values.peek(call.func.value, self._frame)
        kind, is_function = operator_kinds.kind_of(name), isinstance(owner, type(sys))
        if kind == "copy" or name in _CONVERSIONS:
            subject = call.args[0] if is_function else call.func.value
            if name == "numpy" and not isinstance(subject, ast.Name):
                return self._traced_at(call, otherwise=subject)
            return self.value(subject)
        if kind not in _PURE or (is_function and owner is not self._numpy):
            return self._traced_at(call)
        args = [*map(self.value, call.args)]
        kwargs = {word.arg: self.value(word.value) for word in call.keywords if word.arg}
        if is_function:
            result = getattr(self._numpy, name)(*args, **kwargs)
        else:
            args.insert(0, self.value(call.func.value))
            result = getattr(self._numpy.ndarray, name)(*args, **kwargs)
        return self._noted(operator_kinds.translate(name, args, kwargs), call, result)

    def _arithmetic(self, node: Any) -> Any:
        is_comparison = isinstance(node, ast.Compare)
        function = _OPERATORS.get(type(node.ops[0] if is_comparison else node.op))
        if function is None:
            raise _Unknown
        given = [
            *map(self.value, (node.left, node.comparators[0] if is_comparison else node.right))
        ]
        return self._noted(
            operator_kinds.translate(function.__name__, given, {}), node, function(*given)
        )

    def _traced_at(self, node: ast.AST, otherwise: ast.AST | None = None) -> Any:
        """What the framework gave last on a line."""
        here = set(self._stack_of(node))
        own = (t for t in reversed(self._recorder.outputs) if t.op and here.intersection(t.op.at))
        if (tensor := next(own, None)) is not None:
            return self._blank(tensor)
        if otherwise is None:
            raise _Unknown
        return self.value(otherwise)

    def _blank(self, tensor: Tensor) -> Any:
        if not 0 <= math.prod(tensor.shape) <= _MOST_VALUES:
            raise _Unknown
        dtype = next((name for name in ("bool", "int") if name in tensor.dtype), "float32")
        array = self._numpy.zeros(tensor.shape, dtype)
        self._made[id(array)] = array, tensor
        return array

    def _noted(self, call: Call, node: ast.AST, result: Any) -> Any:
        if arrays.is_array(result):
            inputs = tuple(map(self.tensor_of, call.inputs))
            op = Op(call.name, call.kind, inputs, call.attrs, self._stack_of(node))
            fed, learned = any(t.fed for t in inputs), any(t.learned for t in inputs)
            tensor = Tensor(arrays.shape_of(result), op=op, fed=fed, learned=learned)
            self._made[id(result)] = result, tensor
        return result

    def _stack_of(self, node: Any) -> Stack:
        return frames.users_places([(self._frame.f_code.co_filename, node.lineno)])


def _appending(name: ast.Name) -> ast.Call | None:
    calls = (node for node in _scope_of(name) if isinstance(node, ast.Call) and node.args)
    return next((call for call in calls if ast.unparse(call.func) == f"{name.id}.append"), None)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _statement_of(node: Any) -> Any:
    while not isinstance(node, ast.stmt):
        node = node.parent
    return node


def _scope_of(node: Any) -> Iterator[Any]:
    """The nodes of the function or module around a node, but not of the functions inside it."""
    scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
    while not isinstance(node, scopes):
        node = node.parent
    pending = [*ast.iter_child_nodes(node)]
    for inner in pending:
        yield inner
        pending += () if isinstance(inner, scopes) else ast.iter_child_nodes(inner)
