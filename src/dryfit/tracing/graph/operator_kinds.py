"""The kinds of the operators whose names NumPy, PyTorch, TensorFlow, JAX and Keras share."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from dryfit.evidence.attributes import (
    NO_ATTRS,
    Attrs,
    Contract,
    Index,
    Join,
    Lookup,
    Permute,
    Reduce,
    Reshape,
    Select,
)
from dryfit.evidence.graph import OpKind, Shape
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call

_NAMES: dict[OpKind, str] = {
    "copy": """to cpu cuda float double half bfloat16 long int short byte bool type typeas clone
        detach contiguous data requiresgrad pinmemory cast identity stopgradient convertelementtype
        astype copy deviceput asarray astensor converttotensor ensureshape snapshot numpy
        shardingconstraint""",
    "elementwise": """add addv2 addn sub subtract rsub mul multiply div divide truediv truedivide
        realdiv divnonan floordiv floordivide mod floormod remainder pow power integerpow neg
        negative abs absolute square sqrt rsqrt exp log log1p log2 expm1 sign sin cos tanh sigmoid
        logistic erf maximum minimum clip clamp clipbyvalue round floor ceil eq ne lt le gt ge
        equal notequal less lessequal greater greaterequal and or xor not invert logicaland
        logicalor logicalnot where select selectv2 selectn maskedfill squareddifference relu relu6
        leakyrelu elu selu gelu silu swish mish softplus hardtanh hardswish hardsigmoid logsigmoid
        softmax logsoftmax dropout dropout1d dropout2d dropout3d normalize cumsum cumprod flip
        reverse reversev2 roll tril triu zeroslike oneslike fulllike randlike randnlike emptylike
        biasadd lerp nantonum isnan isfinite reciprocal xlogy logaddexp bernoulli isclose fill
        zero""",
    "reshape": """reshape view viewas reshapeas flatten unflatten ravel squeeze unsqueeze
        expanddims atleast1d atleast2d atleast3d""",
    "permute": "permute transpose t mt swapaxes moveaxis movedim",
    "pad": """pad padv2 mirrorpad narrow slice dynamicslice split splitv chunk tile repeat
        repeatinterleave topk topkv2 sort argsort glu""",
    "contract": "matmul mm bmm dot batchmatmul batchmatmulv2 batchmatmulv3 einsum mv",
    "join": "cat concat concatv2 concatenate stack pack vstack hstack columnstack",
    "reduce": """sum mean max min amax amin argmax argmin prod std var norm all any logsumexp
        median reducesum reducemax reducemin reduceprod reduceand reduceor countnonzero
        vectornorm average unbind unpack""",
    "select": "maskedselect booleanmask nonzero argwhere unique uniquev2 uniqueconsecutive",
    "create": """zeros ones empty full rand randn randint arange range iota linspace eye normal
        uniform newzeros newones newfull newempty randomstandardnormal randomuniform
        statelessrandomnormalv2 statelessrandomuniformv2 randperm truncatednormal""",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_AXIS_KEYWORDS = ("dim", "axis", "dims", "axes", "dimension", "dimensions")


@functools.cache
def plain(name: str) -> str:
    """`__iadd__`, `add_` and `Add` are all "add"."""
    bare = name.replace("_", "").lower()
    if name.startswith("__") and bare[:1] in "ir" and bare[1:] in _KINDS:
        return bare[1:]
    return bare


def kind_of(name: str) -> OpKind:
    return _KINDS.get(plain(name), "other")


def translate(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """A call in the NumPy style: arrays first, then axes or sizes."""
    kind, bare = kind_of(name), plain(name)
    inputs = arrays.arrays_in([*args, *(v for k, v in kwargs.items() if k != "out")])
    numbers = _numbers([a for a in args[1:] if not arrays.is_array(a)])
    named = [_numbers([kwargs[key]]) for key in _AXIS_KEYWORDS if key in kwargs]
    axes = named[0] if named else numbers
    attrs = NO_ATTRS
    if kind == "reduce" and bare in ("max", "min") and len(inputs) == 2:
        kind = "elementwise"
    elif kind == "elementwise" and bare == "where" and len(args) == 1 and not kwargs:
        kind = "select"
    elif kind == "reduce":
        attrs = Reduce(axes=axes)
    elif kind == "join":
        attrs = _join(bare, inputs, axes)
    elif kind == "permute" and inputs:
        attrs = Permute(order=_order(bare, len(arrays.shape_of(inputs[0])), axes))
    elif kind == "reshape":
        attrs = _reshape(bare, inputs, axes or _numbers(list(kwargs.values())))
    elif kind == "contract" and args and isinstance(args[0], str):
        attrs = Contract(equation=args[0].replace(" ", ""))
    elif kind == "contract" and name == "__rmatmul__":
        inputs.reverse()
    keep = {"create": 0, "copy": 1, "reshape": 1, "permute": 1, "pad": 1, "reduce": 1}.get(kind)
    shown = name.strip("_") if bare == name.replace("_", "").lower() else bare
    return Call(shown, kind, inputs[:keep], attrs)


def _numbers(values: Sequence[Any]) -> tuple[int, ...]:
    found: list[int] = []
    for value in values:
        if isinstance(value, (tuple, list)):
            found += _numbers(value)
        elif not isinstance(value, bool) and (
            isinstance(value, int) or type(value).__name__ in ("int64", "int32")
        ):
            found.append(int(value))
    return tuple(found)


def _join(name: str, inputs: Sequence[Any], axes: Shape) -> Attrs:
    vectors = bool(inputs) and len(arrays.shape_of(inputs[0])) == 1
    if name in ("hstack", "columnstack"):
        axes = (0 if vectors and name == "hstack" else 1,)
    stacks = name in ("stack", "pack") or (vectors and name in ("vstack", "columnstack"))
    return Join(axis=axes[0] if axes else 0, stacks=stacks)


def _order(name: str, rank: int, axes: Shape) -> Shape | None:
    order = list(range(rank))
    if not axes:
        return (*order[:-2], *order[:-3:-1]) if name == "mt" else tuple(order[::-1])
    if not all(-rank <= axis < rank for axis in axes):
        return axes
    axes = tuple(axis % rank for axis in axes)
    if name in ("moveaxis", "movedim"):
        if len(axes) != 2:
            return None
        order.insert(axes[1], order.pop(axes[0]))
    elif len(axes) == 2 and (name == "swapaxes" or (name == "transpose" and rank != 2)):
        order[axes[0]], order[axes[1]] = order[axes[1]], order[axes[0]]
    else:
        return (1, 0) if name == "transpose" and rank == 2 else axes
    return tuple(order)


def _reshape(name: str, inputs: Sequence[Any], sizes: Shape) -> Attrs:
    if name == "squeeze":
        return Reshape(squeezes_all=not sizes)
    if name in ("viewas", "reshapeas") and len(inputs) == 2:
        return Reshape(target=arrays.shape_of(inputs[1]))
    return Reshape(target=sizes) if name in ("reshape", "view") and sizes else NO_ATTRS


def index_call(name: str, array: Any, index: Any) -> Call:
    """Indexing as NumPy does it: by slices, a mask, or one array of positions."""
    shape = arrays.shape_of(array)
    items = list(index) if isinstance(index, tuple) else [index]
    picks = [item for item in items if arrays.is_array(item) and arrays.shape_of(item)]
    masks = [item for item in picks if arrays.dtype_of(item) == "bool"]
    if masks:
        axis = next(n for n, item in enumerate(items) if item is masks[0])
        leading = all(isinstance(item, slice) for item in items[:axis])
        return Call("mask", "select", [array, masks[0]], Select(axis=axis if leading else None))
    whole = all(isinstance(item, slice) and item == slice(None) for item in items[:-1])
    if picks and items[-1] is picks[0] and whole and len(items) <= len(shape):
        axis = len(items) - 1
        return Call(name, "lookup", [picks[0], array], Lookup(limit=shape[axis], table_axis=axis))
    if picks or any(isinstance(item, list) for item in items):
        return Call(name, "other", [array, *picks])
    return Call(name, "index", [array], _sliced(shape, items))


def _sliced(shape: Shape, items: list[Any]) -> Attrs:
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > len(shape):
        return Attrs(expects=((-1,) * used,))
    rest = [slice(None)] * (len(shape) - used)
    at = next((n for n, item in enumerate(items) if item is Ellipsis), len(items))
    axes: list[int | None] = []
    asked: list[int | None] = []
    axis = 0
    for item in [*items[:at], *rest, *items[at + 1 :]]:
        if item is None or isinstance(item, slice):
            axes.append(None if item is None else axis)
            asked.append(None if item is None else _asked(item))
        axis += item is not None
    return Index(axes=tuple(axes), asked=tuple(asked))


def _asked(part: slice) -> int | None:
    """How many items a slice asks for; it gets fewer where the axis ends first."""
    start, stop = part.start if part.start is not None else 0, part.stop
    plain_bounds = type(start) is int and type(stop) is int and part.step is None
    return stop - start if plain_bounds and 0 <= start <= stop else None
