"""After a real crash, rebuild a tensor's past from the log of modules and the autograd graph."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any

import torch

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Op, Stack, Tensor
from dryfit.frameworks.torch import private, translate
from dryfit.frameworks.torch.call_log import LoggedCall, Mark, mark_of
from dryfit.frameworks.torch.layers import ModuleLayers, weight_of
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call, Recorder

_DEEPEST = 120
_OTHER_NAMES = {
    "unsafe_view": "view",
    "reshape_alias": "reshape",
    "to_copy": "to",
    "constant_pad_nd": "pad",
    "native_dropout": "dropout",
}
_PRODUCTS = ("Mm", "Addmm", "Bmm")


class History:
    def __init__(
        self,
        recorder: Recorder,
        layers: ModuleLayers,
        calls: Sequence[LoggedCall],
        fields: Sequence[Field],
        frame: FrameType | None,
    ) -> None:
        """`fields` are those of the step's batch, and `frame` is the one that failed."""
        self._recorder, self._layers, self._calls = recorder, layers, calls
        self._fields, self._frame = fields, frame
        self._nodes: dict[int, Any] = {}
        self._known: dict[object, Tensor] = {}

    def tensor_of(self, array: Any) -> Tensor | None:
        if not isinstance(array, torch.Tensor):
            return None
        if isinstance(array, torch.nn.Parameter):
            return weight_of(array, "", None)
        pending = [array.grad_fn] if array.grad_fn else []
        while pending:
            node = pending.pop()
            if private.node_number(node) not in self._nodes:
                self._nodes[private.node_number(node)] = node
                pending += [earlier for earlier, _ in node.next_functions if earlier is not None]
        return self._tensor(mark_of(array), len(self._calls), 0)

    def latest_output(self, module: Any) -> Tensor | None:
        for index in reversed(range(len(self._calls))):
            call = self._calls[index]
            if call.module() is module:
                alone = len(call.outputs) == 1
                return self._tensor(call.outputs[0], index + 1, 0) if alone else None
        return None

    def _tensor(self, mark: Mark, before: int, depth: int) -> Tensor:
        """The tensor as the first `before` calls left it."""
        has_node = type(mark.key) is tuple
        index, slot = self._maker(mark, before)
        identity = (mark.key if has_node else id(mark.key), index)
        if identity not in self._known:
            op = None
            with suppress(Exception):  # an operation that cannot be read only ends the trail
                if index is not None and depth < _DEEPEST:
                    op = self._layer_op(index, depth + 1)
                elif has_node and mark.key[0] in self._nodes and depth < _DEEPEST:
                    op = self._node_op(self._nodes[mark.key[0]], mark, before, depth + 1)
            shape, dtype = arrays.shape_of(mark), arrays.dtype_of(mark)
            learned = _has_learned(op) if op and op.inputs else has_node
            made = Tensor(shape, dtype, op, slot, fed=True, learned=learned)
            self._known[identity] = made if op or has_node else self._given(mark, before, depth)
        return self._known[identity]

    def _maker(self, mark: Mark, before: int) -> tuple[int | None, int]:
        for index in reversed(range(before)):
            call = self._calls[index]
            for slot, output in enumerate(call.outputs if call.inputs else ()):
                if output.key is mark.key or (type(mark.key) is tuple and _is(output, mark.key)):
                    return index, slot
        return None, 0

    def _given(self, mark: Mark, before: int, depth: int) -> Tensor:
        """One with no autograd node: data, a constant, or a result of code that learns nothing."""
        shape, dtype = arrays.shape_of(mark), arrays.dtype_of(mark)
        if (array := mark.key()) is not None and (known := self._recorder.known(array)):
            return known.tensor
        keys = [f.key for f in self._fields if shape and (f.shape, f.dtype) == (shape, dtype)]
        latest = self._calls[before - 1].outputs[:1] if before else []
        if len(keys) == 1:
            return Tensor(shape, dtype, role="data", name=keys[0], fed=True)
        if not latest or type(latest[0].key) is tuple or latest[0].dtype != mark.dtype:
            return Tensor(shape, dtype)
        # With gradients off, only a like shape ties a tensor to the layer that ran last.
        if latest[0].shape == mark.shape and latest[0].key is not mark.key and depth < _DEEPEST:
            return self._tensor(latest[0], before, depth + 1)
        return Tensor(shape, dtype, fed=True, learned=self._calls[before - 1].code is self._code)

    @property
    def _code(self) -> object:
        return self._frame and self._frame.f_code

    def _layer_op(self, index: int, depth: int) -> Op | None:
        logged = self._calls[index]
        if (module := logged.module()) is None:
            return None
        inputs = [self._tensor(mark, index, depth) for mark in logged.inputs]
        at = frames.users_places([(logged.code.co_filename, logged.line)])
        with self._recorder.inside(self._layers.describe(module)):
            return self._recorder.op(module_call(module, inputs)._replace(at=at))

    def _node_op(self, node: Any, mark: Mark, before: int, depth: int) -> Op:
        inputs = [self._input(edge, slot, before, depth) for edge, slot in node.next_functions]
        call = _node_call(node, inputs, arrays.shape_of(mark))
        with self._recorder.inside(None):
            return self._recorder.op(call._replace(at=self._line_of(call, mark.key)))

    def _input(self, node: Any, slot: int, before: int, depth: int) -> Tensor | None:
        if node is None:  # it needed no gradient
            return None
        if hasattr(node, "variable"):
            return weight_of(node.variable, "", None)
        made = private.node_output(node, slot)
        mark = Mark((private.node_number(node), slot), made.shape, made.dtype)
        return self._tensor(mark, before, depth)

    def _line_of(self, call: Call, key: tuple[int, int]) -> Stack:
        """Autograd keeps no lines. It is known if just one between two layers names the like."""
        numbered = [c for c in self._calls if c.inputs and c.outputs and _is_numbered(c.outputs[0])]
        ran = [(c.code, c.line) for c in numbered if c.outputs[0].key < key][-1:]
        to_run = [(c.code, c.line) for c in numbered if c.outputs[0].key > key]
        to_run += [(self._frame.f_code, self._frame.f_lineno)] if self._frame else []
        found = set()
        for code in {code for code, _ in (*ran, *to_run[:1]) if code.co_name != "<module>"}:
            first = next((line for own, line in ran if own is code), 0)
            last = next((line for own, line in to_run[:1] if own is code), None)
            found |= {(code.co_filename, n) for n in _lines_calling(code, call, first, last)}
        return frames.users_places(found) if len(found) == 1 and call.kind != "other" else ()


def _is(mark: Mark, key: tuple[int, int]) -> bool:
    return _is_numbered(mark) and bool(mark.key == key)


def _is_numbered(mark: Mark) -> bool:
    return type(mark.key) is tuple


def _has_learned(op: Op) -> bool:
    return op.attrs.makes is not None or any(tensor.learned for tensor in op.inputs)


def _lines_calling(code: Any, call: Call, first: int, last: int | None) -> Iterator[int]:
    for line in {
        line for _, _, line in code.co_lines() if line and first <= line <= (last or line)
    }:
        names = re.findall(r"\.(\w+)\(", linecache.getline(code.co_filename, line))
        if call.kind in map(operator_kinds.kind_of, names):
            yield line


def module_call(module: Any, inputs: Sequence[Any]) -> Call:
    """The function that a built-in layer applies, worked out from the layer's settings."""
    nn, first = torch.nn, inputs[0]
    cls = next(cls for cls in type(module).__mro__ if cls.__module__.startswith("torch.nn.modules"))
    name, weight = _snake_case(cls.__name__), private.member(module, "weight")
    if isinstance(module, translate.WHOLE_LAYERS):
        return translate.layer_call(module, inputs, {}) or Call(name, "other", inputs)
    if isinstance(module, (nn.Linear, nn.Embedding)) and weight is not None:
        return translate.translate(name, [first, weight], {})
    if name.startswith("conv") and weight is not None:
        settings = {
            key: getattr(module, key) for key in ("stride", "padding", "dilation", "groups")
        }
        return translate.translate(name, [first, weight], settings)
    if name == "upsample":
        return translate.translate("interpolate", [first, module.size], {})
    if "norm" in name:
        return translate.layer_call(module, inputs, {}) or Call(name, "layer", [first])
    if "pool" in name:
        return translate.translate(name, [first], vars(module))
    return translate.translate("pad" if "pad" in name else name, [first], {})


def _node_call(node: Any, edges: list[Tensor | None], shape: Sequence[int]) -> Call:
    """The function behind an autograd node. Its inputs that needed no gradient are None."""
    name = _snake_case(re.sub(r"Backward\d*$", "", type(node).__name__))
    name, inputs = _OTHER_NAMES.get(name, name), [edge for edge in edges if edge is not None]
    kind = operator_kinds.kind_of(name)

    def settings(*names: str) -> list[Any]:
        values = (private.node_setting(node, name) for name in names)
        return [value for value in values if value is not None]

    if kind == "elementwise" or not inputs:
        return Call(name, kind, inputs)
    # A product of many axes is made of reshapes that the script never asked for.
    earlier = type(node.next_functions[0][0]).__name__
    if None in edges[:2] or (kind == "reshape" and earlier.startswith(_PRODUCTS)):
        return Call(name, "other", inputs)
    if name == "convolution":
        name = f"conv{'_transpose' * settings('transposed')[0]}{len(shape) - 2}d"
        keys = ("stride", "padding", "dilation", "groups")
        return translate.translate(name, inputs[:2], dict(zip(keys, settings(*keys), strict=True)))
    if "pool" in name:
        return translate.translate(
            name, [*inputs, *settings("kernel_size", "stride", "padding")], {}
        )
    if name.startswith("upsample"):
        size = None if settings("scales", "scales_h") else shape[2:]
        return translate.translate("interpolate", [*inputs, size], {})
    if name == "select":
        axis = settings("dim")[0] % (len(shape) + 1)
        return operator_kinds.index_call("indexing", inputs[0], (*[slice(None)] * axis, 0))
    if name in ("view", "reshape"):
        return translate.translate(name, [*inputs, shape], {})
    if kind == "join":
        return translate.translate(
            name if None not in edges else "join", [inputs, *settings("dim")], {}
        )
    return translate.translate(name, [*edges, *settings("dim", "dims", "dim0", "dim1")], {})


def _snake_case(name: str) -> str:
    """`MaxPool2DWithIndices` is `max_pool2d_with_indices`, and `ReLU` is `relu`."""
    return re.sub(r"(?<=[a-zA-Z])(?=[A-Z][a-z])", "_", name).lower()
