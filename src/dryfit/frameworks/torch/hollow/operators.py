"""Below autograd, check the shapes of each operator on hollow tensors in place of computing it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from dryfit.frameworks.torch.hollow import checks, marks, private
from dryfit.frameworks.torch.hollow.marks import EMPTY, EXACT, SMALL, WEIGHT, Outline
from dryfit.frameworks.torch.hollow.signatures import signature, tensors_in

MOST_REMEMBERED = 100_000
_LIBRARIES = ("aten", "prims", "torchvision")  # others may do more than arithmetic
_READS_NOTHING = frozenset("_unsafe_view empty_like new_empty new_empty_strided set".split())
_READS_ONLY_A_SHAPE = frozenset(
    "zeros_like ones_like full_like rand_like randn_like randint_like new_zeros new_ones "
    "new_full".split()
)
_LENIENT = frozenset("_to_copy copy cat stack".split())
_MAY_REFUSE = re.compile("linalg_(?!vector_norm)|cholesky|assert|multinomial|normal|poisson")
# Their positions must be distinct.
_ORDERING = frozenset(("topk", "sort"))
# The position of an extreme is worth computing only in a tensor of this size.
_FINDS_AN_EXTREME, _LARGEST_SEARCH = frozenset(("argmax", "argmin", "max", "min")), 1 << 18
_MOST_BOXES = 500


class _Traits(NamedTuple):
    name: str
    reads_nothing: bool
    is_composite: bool
    is_opaque: bool  # its effect, or the shape of its result, is known only by running it
    broadcasts: bool  # its one result has the shape to which its tensors broadcast
    is_lenient: bool  # it takes any dtypes, and empty tensors
    written: tuple[tuple[int, str], ...]  # the positions and names of the arguments that it changes


@functools.cache
def _traits(op: Any) -> _Traits:
    name, tags = op.overloadpacket.__name__.rstrip("_"), op.tags
    by_value = torch.Tag.dynamic_output_shape in tags or torch.Tag.data_dependent_output in tags
    return _Traits(
        name,
        op.is_view or torch.Tag.inplace_view in tags or name in _READS_NOTHING,
        private.is_composite(op),
        op.namespace not in _LIBRARIES
        or (by_value and name != "index")
        or name in checks.LEFT_TO_THE_REAL_KERNEL,
        torch.Tag.pointwise in tags and not private.written_arguments(op),
        torch.Tag.pointwise in tags or name in _LENIENT or "backward" in name,
        private.written_arguments(op),
    )


class SkippingOperators(private.DispatchMode):
    """Its flags tell what the operators since the last `reset` did."""

    def __init__(self) -> None:
        super().__init__()
        self._results: dict[Hashable, Any] = {}
        self._broadcast: dict[Hashable, Outline] = {}  # for each operator and its dtypes
        self._accepted_dtypes: set[Hashable] = set()
        self.has_ever_skipped = False
        self.on_operator: Callable[[Any, Any], None] | None = None
        self.notes_changes = False  # a whole backward pass would keep its tensors alive
        self.reset()

    def reset(self) -> None:
        self.skipped = False
        self.computed = False  # with a weight, or with stand-in values
        self.looked_at_values = False  # so the same shapes could fare otherwise
        self.changed: list[Any] = []  # the tensors that a skipped operator would have written

    def __torch_dispatch__(
        self, op: Any, types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, traits = kwargs or {}, _traits(op)
        if traits.is_composite:  # only under `inference_mode` do these come this far
            with self:
                return private.decompose(op, args, kwargs)
        if traits.reads_nothing:
            return op(*args, **kwargs)
        if self.on_operator:
            self.on_operator(op, args)
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        found = [marks.mark_of(tensor) for tensor in tensors]
        is_small = sum(map(marks.cost_of, tensors, found)) <= SMALL
        if not any(found) or (traits.name in _READS_ONLY_A_SHAPE and is_small):
            self.looked_at_values |= traits.is_opaque or traits.name in checks.OF_VALUES
            return op(*args, **kwargs)
        written = tensors_in(
            args[at] if at < len(args) else kwargs.get(name) for at, name in traits.written
        )
        keeps_weights = any(marks.mark_of(tensor) == WEIGHT for tensor in written)
        if (keeps_weights or not is_small) and all(map(marks.is_plain, tensors)):
            outlines = self._check(op, traits, args, kwargs, tensors)
            if outlines is not NotImplemented:
                self.skipped = self.has_ever_skipped = True
                self.changed += written if self.notes_changes else ()
                for tensor in written:
                    marks.mark_derived(tensor)
                return _made(outlines, tensors)
        self.computed = self.looked_at_values = True
        kernel = functools.partial(_suppress_among_the_best, op) if traits.name == "nms" else op
        result = compute(kernel, args, kwargs, tensors, written)
        self._accepted_dtypes.add(_dtypes(op, tensors))
        return result

    def _check(self, op: Any, traits: _Traits, args: Any, kwargs: Any, tensors: list[Any]) -> Any:
        """The outlines of the results, or NotImplemented if only the real kernel can tell."""
        if traits.is_opaque:
            return NotImplemented
        if not traits.is_lenient:  # `meta` kernels overlook mixed dtypes and empty axes
            is_mixed = len({t.dtype for t in tensors if t.is_floating_point()}) > 1
            if is_mixed and _dtypes(op, tensors) not in self._accepted_dtypes:
                return NotImplemented
            if traits.name not in checks.OF_VALUES and not all(t.numel() for t in tensors):
                return NotImplemented
        try:
            if check := checks.OF_VALUES.get(traits.name):
                self.looked_at_values = True
                if "index" in traits.name and isinstance(args[1], (list, tuple)):
                    args = (args[0], checks.as_positions(args[0], args[1]), *args[2:])
                    tensors = tensors_in((*args, *kwargs.values()))
                if not check(*args):
                    return NotImplemented
            elif not traits.is_lenient and any(map(holds_positions, tensors)):
                return NotImplemented
            key = (op, signature(args), signature(kwargs.items()))
            if key not in self._results:
                if len(self._results) > MOST_REMEMBERED:
                    self._results.clear()
                self._results[key] = self._outlines(op, traits, args, kwargs, tensors)
            return self._results[key]
        except Exception:  # a wrong shape, or no kernel for `meta`
            return NotImplemented

    def _outlines(self, op: Any, traits: _Traits, args: Any, kwargs: Any, tensors: Any) -> Any:
        """`meta` kernels are written in Python and slow, so plain broadcasting is done here."""
        if not traits.broadcasts or not all(tensor.is_contiguous() for tensor in tensors):
            return _on_meta(op, traits, args, kwargs, tensors)
        given = (*args, *kwargs.values())
        kinds: Any = (
            op,
            *((a.dtype, a.ndim, a.device) if torch.is_tensor(a) else type(a) for a in given),
        )
        if (like := self._broadcast.get(kinds)) is None:
            like = _on_meta(op, traits, args, kwargs, tensors)
            if type(like) is Outline:
                self._broadcast[kinds] = like
            return like
        shape = functools.reduce(private.broadcast, (tensor.shape for tensor in tensors))
        return Outline.of(torch.empty(shape, dtype=like.dtype, device="meta"), like.device)


def _suppress_among_the_best(nms: Any, boxes: Any, scores: Any, threshold: float) -> Any:
    """Its time grows with the square of the boxes, and most stand-in scores pass any threshold."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4) or len(scores) <= _MOST_BOXES:
        return nms(boxes, scores, threshold)
    best = scores.topk(_MOST_BOXES).indices
    return best[nms(boxes[best], scores[best], threshold)]


def _dtypes(op: Any, tensors: list[Any]) -> Hashable:
    return (op, *(tensor.dtype for tensor in tensors))


def goes_by_values(op: Any, args: Any) -> bool:
    """Whether tensors of the same shapes could make it fail, or give another shape."""
    traits = _traits(op)
    if traits.reads_nothing:
        return False
    if traits.is_opaque or traits.name in checks.OF_VALUES or _MAY_REFUSE.search(traits.name):
        return True
    # A single number, such as batch norm's count of batches, can matter only if it is read.
    return any(tensor.ndim and holds_positions(tensor) for tensor in tensors_in(args))


def holds_positions(tensor: Any) -> bool:
    dtype = tensor.dtype
    return not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)


def compute(function: Any, args: Any, kwargs: Any, tensors: list[Any], written: list[Any]) -> Any:
    """Run it for real, on stand-in values, and mark what comes of it."""
    exact = [tensor for tensor in tensors if marks.fill(tensor) == EXACT]
    result = function(*args, **kwargs)
    for tensor in written:
        marks.mark_derived(tensor)
    for made in (result,) if type(result) is torch.Tensor else tensors_in((result,)):
        if not (exact and any(private.share_memory(made, tensor) for tensor in exact)):
            marks.mark_derived(made)
    return result


class _Argument(int):
    """A result that is the call's own tensor at this position."""


def _on_meta(op: Any, traits: _Traits, args: Any, kwargs: Any, tensors: list[Any]) -> Any:
    fits = checks.OF_SIZES.get(traits.name)
    if traits.name in _ORDERING or (fits and not fits(*args, **kwargs)):
        return NotImplemented
    if traits.name in _FINDS_AN_EXTREME and tensors[0].numel() <= _LARGEST_SEARCH:
        return NotImplemented
    # A CPU scalar may be mixed with tensors on any device.
    device = kwargs.get("device") or max(tensors, key=lambda tensor: not tensor.is_cpu).device
    twins = {id(tensor): Outline.of(tensor, "meta").make(EXACT) for tensor in tensors}
    positions = {id(twins[id(tensor)]): at for at, tensor in reversed([*enumerate(tensors)])}

    def twin(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [*map(twin, value)]
        return (
            torch.device("meta") if isinstance(value, torch.device) else twins.get(id(value), value)
        )

    def outline(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [*map(outline, value)]
        if id(value) in positions:
            return _Argument(positions[id(value)])
        return Outline.of(value, device) if isinstance(value, torch.Tensor) else value

    kernel = checks.ON_META.get(traits.name, op)
    result = kernel(*twin(args), **{name: twin(value) for name, value in kwargs.items()})
    outputs = tensors_in((result,))
    if traits.name == "convolution" and not outputs[0].numel():
        return NotImplemented
    if any(twins[id(tensor)].shape != tensor.shape for tensor in tensors):
        return NotImplemented  # it resizes an argument
    # A mask or a count decides what the script does next, so it must come from the stand-ins.
    is_a_decision = outputs and not any(o.is_floating_point() or o.is_complex() for o in outputs)
    if is_a_decision and traits.name not in _FINDS_AN_EXTREME:
        return NotImplemented
    return outline(result)


def _made(outlines: Any, tensors: list[Any]) -> Any:
    if type(outlines) is Outline:
        return outlines.make(EMPTY)
    if type(outlines) is list:
        return tuple(_made(each, tensors) for each in outlines)
    return tensors[outlines] if type(outlines) is _Argument else outlines
