"""Run one call of a PyTorch function in a hollow step, remembering how its like went."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from dryfit.evidence import messages
from dryfit.frameworks.torch.hollow import checks, marks, private, recurrent
from dryfit.frameworks.torch.hollow.marks import EMPTY, SMALL, WEIGHT, Outline
from dryfit.frameworks.torch.hollow.operators import (
    MOST_REMEMBERED,
    SkippingOperators,
    compute,
    holds_positions,
)
from dryfit.frameworks.torch.hollow.signatures import signature

# These touch no memory, whatever their arguments.
_VIEWS = frozenset(
    "view view_as transpose permute t T mT unsqueeze squeeze expand expand_as unflatten split "
    "chunk unbind narrow select movedim swapaxes detach data requires_grad_ retain_grad "
    "register_hook nelement ndimension get_device".split()
)
# These hand a tensor's values to Python.
READS = frozenset(
    "item tolist numpy __array__ __dlpack__ __bool__ __int__ __float__ __index__ __repr__ "
    "__format__ __reduce_ex__ __deepcopy__ untyped_storage storage share_memory_ equal allclose "
    "is_nonzero __contains__".split()
)
_SHOWS_NAN = READS | {"isnan", "isinf", "isfinite"}
# These give back lengths, which come from the lengths that they were given.
_PACKING = frozenset(("_pack_padded_sequence", "_pad_packed_sequence"))
# Of all their tensors but the first, these read only the dtype, device or shape.
_CONVERSIONS = frozenset(("to", "type_as", "reshape_as"))
_FACTORIES = frozenset(
    "zeros_like ones_like full_like empty_like rand_like randn_like randint_like new_zeros "
    "new_ones new_full new_empty new_tensor new".split()
)
_COPIES = frozenset("cat clone to cpu cuda float double half bfloat16 type contiguous".split())
_WRITES = frozenset(
    f"__{name}__" for name in "setitem iadd isub imul itruediv idiv ipow imod iand ior".split()
)
_VIEW = object()


class _Remembered(NamedTuple):
    kind: type | None  # of the sequence that it returns, unless it returns one value
    outputs: tuple[Callable[[list[Any]], Any], ...]  # each is given the call's tensors
    changed: tuple[int, ...]

    def again(self, tensors: list[Any]) -> Any:
        for position in self.changed:
            marks.mark_derived(tensors[position])
        if self.kind is None:
            return self.outputs[0](tensors)
        return self.kind([make(tensors) for make in self.outputs])


class HollowCalls:
    def __init__(self, on_guess: Callable[[], None]) -> None:
        """`on_guess` is called when stand-in values become a mask, a position or a Python value."""
        self._on_guess = on_guess
        self.operators = SkippingOperators()
        self.builds_graph = False  # for a backward pass; a remembered call leaves a gap in it
        self.in_a_model = False
        self.reads = 0  # the times that the values of any tensor have gone to Python
        self._remembered: dict[Hashable, Any] = {}

    def run(
        self, function: Any, name: str, args: Any, kwargs: Any, tensors: list[Any], found: list[int]
    ) -> Any:
        """`found` holds the tensors' marks, of which at least one is not exact."""
        if name in _VIEWS:
            if self.builds_graph or len(tensors) > 1:
                return function(*args, **kwargs)
            with private.without_modes():  # each would cost more than the call, and find nothing
                return function(*args, **kwargs)
        is_small = sum(map(marks.cost_of, tensors, found)) <= SMALL
        key: Hashable = None
        if not is_small:
            try:
                key = (
                    function,
                    signature(args),
                    signature(kwargs.items()) if kwargs else (),
                    *found,
                )
                key += (torch.is_grad_enabled(), self.in_a_model, private.autocast_state())
                known = self._remembered.get(key)
            except TypeError:
                key = known = None
            if known is not None and not self.builds_graph:
                with private.without_modes():
                    return function(*args, **kwargs) if known is _VIEW else known.again(tensors)
            if known is _VIEW:
                return function(*args, **kwargs)
        if (name in _CONVERSIONS and not found[0]) or (name in _FACTORIES and is_small):
            return function(*args, **kwargs)
        if name in _COPIES and max(found) == WEIGHT and not self.in_a_model:
            return function(*args, **kwargs)  # another model, or a checkpoint, is being made
        pairs = zip(tensors, found, strict=True)
        if name in READS or any(mark and not t.is_floating_point() for t, mark in pairs):
            self._on_guess()
        if name in _SHOWS_NAN and self.operators.has_ever_skipped:
            marks.make_finite(tensors[0])
        if name in _PACKING:
            marks.fill(tensors[0])
            values, lengths = function(*args, **kwargs)
            marks.mark_derived(values)
            return values, lengths
        writes = name in _WRITES or (name[-1:] == "_" and name[-2:] != "__")
        spares_weights = (writes and found[0] == WEIGHT) or "out" in kwargs
        # With a graph, a checkpointed part runs again below autograd, and must go the same way.
        is_doubtful = name == "scaled_dot_product_attention" and not checks.attention(
            *args, **kwargs
        )
        # `nms` is slow even on a small tensor, and is cut short among the operators.
        is_cheap = is_small and name != "nms" and not spares_weights and not self.builds_graph
        if is_doubtful:
            with private.without_modes():
                return self._run_watched(compute, function, args, kwargs, tensors, [])
        if name in READS or is_cheap:
            return self._run_watched(compute, function, args, kwargs, tensors, tensors[:writes])
        if name in recurrent.NAMES and (outputs := recurrent.skip(args, tensors)):
            return outputs
        return self._skip(function, args, kwargs, tensors, key)

    def skipping(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Run a function with each of its operators skipped."""
        self.operators.reset()
        before, self.operators.notes_changes = self.operators.notes_changes, True
        try:
            with self.operators:
                return function(*args, **kwargs)
        finally:
            self.operators.notes_changes = before

    def _run_watched(self, run: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = run(*arguments)
        except Exception as error:
            if not messages.mentions_shapes(str(error)):
                self._on_guess()
            raise
        for value in result if isinstance(result, tuple) else (result,):
            if isinstance(value, torch.Tensor) and not value.is_floating_point():
                self._on_guess()
        return result

    def _skip(self, function: Any, args: Any, kwargs: Any, tensors: Any, key: Hashable) -> Any:
        operators = self.operators
        needed_gradients = [tensor.requires_grad for tensor in tensors]
        result = self._run_watched(self.skipping, function, args, kwargs)
        if key is None or operators.looked_at_values or any(map(holds_positions, tensors)):
            return result
        if len(self._remembered) > MOST_REMEMBERED:
            self._remembered.clear()
        if not operators.skipped:
            self._remembered[key] = _VIEW
        elif needed_gradients == [tensor.requires_grad for tensor in tensors]:
            self._remembered[key] = _remember(result, tensors, operators.changed, self.in_a_model)
        return result


def _remember(
    result: Any, tensors: list[Any], changed: list[Any], is_brief: bool
) -> _Remembered | None:
    """None unless each result is a new hollow tensor, or one that the call was given.

    What is made inside a model `is_brief`: it will not become a weight, or be saved.
    """
    is_many, outputs = isinstance(result, (list, tuple)), list[Any]()
    for value in result if is_many else (result,):
        position = next((at for at, tensor in enumerate(tensors) if tensor is value), None)
        if position is not None:
            outputs.append(operator.itemgetter(position))
        elif value is None:
            outputs.append(lambda _: None)
        elif not _is_new_and_empty(value, tensors):
            return None
        else:
            outputs.append(maker_of(Outline.of(value), value.requires_grad, is_brief))
    written = {*map(private.memory_of, changed)}
    positions = [at for at, tensor in enumerate(tensors) if private.memory_of(tensor) in written]
    return _Remembered(type(result) if is_many else None, tuple(outputs), tuple(positions))


def _is_new_and_empty(value: Any, tensors: list[Any]) -> bool:
    if type(value) is not torch.Tensor or marks.mark_of(value) != EMPTY:
        return False
    return not any(private.share_memory(value, tensor) for tensor in tensors)


def maker_of(outline: Outline, needs_gradients: bool, is_brief: bool) -> Callable[[object], Any]:
    if is_brief and math.prod(outline.shape) > SMALL and 0 not in outline.strides:
        pooled = outline.make_pooled().requires_grad_(needs_gradients)
        return (lambda _: private.alias(pooled)) if needs_gradients else lambda _: pooled.detach()
    if needs_gradients:
        return lambda _: private.alias(outline.make().requires_grad_())
    return lambda _: outline.make()
