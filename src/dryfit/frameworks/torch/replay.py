"""Stand in for a model's forward pass with a copy of its last real output."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from dryfit.evidence.attributes import Attrs
from dryfit.evidence.data import Field
from dryfit.evidence.graph import Shape, Tensor
from dryfit.frameworks.torch import private
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.policy.novelty import predict_shape
from dryfit.tracing.session import Session

# The first call may build things lazily, so it takes a second to see what every call changes.
_WARM_UP_CALLS = 2
_MOST_MODES = 32
_MOST_EXAMPLES = 2_000
_PLAIN = (type(None), bool, int, float, str)


class Model:
    """One outermost module: whether it may be replayed, and a `RecordedOutput` for each mode."""

    def __init__(self, module: Any) -> None:
        self.parameters = list(module.parameters())
        self._zeros: dict[int, Any] = {}  # for each parameter that a real step gave a gradient
        self.calls = 0
        self.backward_passes = 0
        self.keeps_state = False
        self._children = list(module.modules())[1:]
        self._recordings: dict[tuple[Any, ...], RecordedOutput] = {}

    def recording(self, session: Session, module: Any, leaves: list[Any]) -> RecordedOutput | None:
        """None where this call must be computed whatever its shapes."""
        if self.keeps_state or private.has_hooks([module, *self._children]):
            return None
        options = tuple(type(a) if type(a) is float else a for a in leaves if isinstance(a, _PLAIN))
        trainable = sum(parameter.requires_grad for parameter in self.parameters)
        mode = (module.training, torch.is_grad_enabled(), trainable, options, _state(module, []))
        if mode not in self._recordings and len(self._recordings) < _MOST_MODES:
            self._recordings[mode] = RecordedOutput(session)
        return self._recordings.get(mode)

    def state(self, module: Any) -> Hashable:
        return _state(module, self._children)

    def note_gradients(self) -> None:
        self.backward_passes += 1
        for parameter in self.parameters:
            if parameter.grad is not None:
                self._zeros.setdefault(id(parameter), None)

    def fill_in_gradients(self) -> None:
        """Zeros, since a script that updates by hand would apply a stale gradient for ever."""
        for parameter in self.parameters:
            if id(parameter) in self._zeros and parameter.grad is None and parameter.requires_grad:
                zero = self._zeros[id(parameter)]
                try:
                    parameter.grad = zero
                except RuntimeError:  # it has moved, or changed its dtype, since
                    zero = None
                if zero is None:
                    parameter.grad = self._zeros[id(parameter)] = torch.zeros_like(parameter)


def _state(module: Any, children: Sequence[Any]) -> Hashable:
    """What a forward pass could change that may bear on a shape or an index."""
    state: list[Any] = []
    for part in (module, *children):
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor):
                state.append(id(value))
            elif isinstance(value, (list, dict)):
                state.append(len(value) if name[0] != "_" or type(value) is list else None)
            else:
                state.append(value if isinstance(value, (int, str)) else type(value))
        if not isinstance(part, private.NormBase):
            buffers = [b for b in private.own_buffers(part).values() if b is not None]
            state += [b.shape if b.is_floating_point() else private.version_of(b) for b in buffers]
    return tuple(state)


class RecordedOutput:
    """The last real output of a model in one mode, and the output shapes of earlier calls."""

    def __init__(self, session: Session) -> None:
        self.policy = session.new_policy()
        self._recorder = session.recorder
        self._calls = 0
        self._usable = True
        self._layout: Any = None
        self._leaves: list[Any] = []
        self._nodes: list[Tensor] = []
        self._needs_grad: list[bool] = []
        self._shapes: dict[Shape, list[Shape]] = {}
        self._structure: Hashable = None

    def keep(self, fields: Sequence[Field], output: Any) -> None:
        leaves, layout = private.tree_flatten(output)
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        plain = all(_is_ordinary(leaf) or isinstance(leaf, _PLAIN) for leaf in leaves)
        structure = (_keys(fields), len(tensors))
        if structure != self._structure:
            self._structure, self._shapes = structure, {}
        shapes = [arrays.shape_of(tensor) for tensor in tensors]
        known = self._shapes.get(_sizes(fields), shapes)
        # Outputs whose shapes depend on values cannot be faked.
        self._usable = self._usable and plain and bool(tensors) and known == shapes
        if not self._usable:
            self._leaves = []
            return
        if len(self._shapes) < _MOST_EXAMPLES:
            self._shapes[_sizes(fields)] = shapes
        self._calls += 1
        self._layout = layout
        self._leaves = [a.detach().clone() if isinstance(a, torch.Tensor) else a for a in leaves]
        self._nodes = [self._recorder.entry(tensor).tensor for tensor in tensors]
        self._needs_grad = [tensor.requires_grad for tensor in tensors]

    def output_shapes(self, fields: Sequence[Field]) -> list[Shape] | None:
        """None where they cannot be told without computing."""
        count = len(self._nodes)
        if not self._usable or self._calls < _WARM_UP_CALLS:
            return None
        if (_keys(fields), count) != self._structure:
            return None
        sizes = _sizes(fields)
        shapes: list[Any] | None = self._shapes.get(sizes)
        if shapes is None:
            examples = list(self._shapes.items())
            shapes = [predict_shape([(i, o[n]) for i, o in examples], sizes) for n in range(count)]
        kept = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]
        for tensor, shape in zip(kept, shapes, strict=True):
            stretchable = tensor.is_floating_point() and tensor.numel() and shape is not None
            if shape != tuple(tensor.shape) and not stretchable:
                return None
        return shapes

    def replay(self, shapes: list[Shape], inputs: Sequence[Any]) -> Any:
        # Gradients must still reach the inputs, though they are zero.
        links = [0 * a.sum() for a in inputs if a.requires_grad and torch.is_grad_enabled()]
        pending = iter(zip(shapes, self._needs_grad, self._nodes, strict=True))
        leaves = []
        for leaf in self._leaves:
            if isinstance(leaf, torch.Tensor):
                shape, needs_grad, node = next(pending)
                leaf = _stretched(leaf, shape)
                if needs_grad:
                    leaf = leaf.detach().requires_grad_()
                    leaf = sum((link.to(leaf) for link in links), leaf)
                leaf = leaf.clone()
                if shape == node.shape:
                    self._recorder.bind(leaf, node)
                else:
                    self._recorder.record(
                        Call("the model", "other", [], Attrs(learned=True)), [leaf]
                    )
            leaves.append(leaf)
        return private.tree_unflatten(leaves, self._layout)


def _stretched(tensor: Any, shape: Shape) -> Any:
    if tuple(tensor.shape) == shape:
        return tensor
    count = math.prod(shape)
    return tensor.flatten().repeat(-(-count // tensor.numel()))[:count].view(shape)


def _is_ordinary(leaf: Any) -> bool:
    return type(leaf) is torch.Tensor and leaf.layout == torch.strided and not leaf.is_nested


def _keys(fields: Sequence[Field]) -> Hashable:
    return tuple((field.key, len(field.shape)) for field in fields)


def _sizes(fields: Sequence[Field]) -> Shape:
    return tuple(size for field in fields for size in field.shape)
