"""Reduce PyTorch's functions and built-in layers to dryfit's kinds of operation."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from dryfit.evidence.attributes import Attrs, Contract, LayerCall, Lookup, Loss, Spatial
from dryfit.evidence.graph import ANY, Shape, Tensor
from dryfit.frameworks.torch.private import NormBase
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call

_CONVOLUTION = re.compile(r"conv(_transpose)?(\d)d")
_POOL = re.compile(r"_?(adaptive_)?(?:max|avg|lp)_pool(\d)d(?:_with_indices)?")
_ALONG_AN_AXIS = (
    "gather scatter scatter_ scatter_add scatter_add_ index_select index_add index_add_".split()
)
_BROADCASTING_LOSSES = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div")


class _Arguments:
    """A call's arguments, whether given by position or by name."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.first = self.get(0, "input")
        self.shape: Shape = arrays.shape_of(self.first) if arrays.is_array(self.first) else ()

    def get(self, position: int, name: str, default: Any = None) -> Any:
        value = self.args[position] if position < len(self.args) else self.kwargs.get(name)
        return default if value is None else value


def translate(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    if name in _RULES:
        return _RULES[name](name, _Arguments(args, kwargs))
    if "d" in name and (match := _CONVOLUTION.fullmatch(name)):
        return _convolution(name, _Arguments(args, kwargs), int(match[2]), bool(match[1]))
    if "pool" in name and (match := _POOL.fullmatch(name)):
        return _pool(name.strip("_"), _Arguments(args, kwargs), int(match[2]), bool(match[1]))
    return operator_kinds.translate(name, args, kwargs)


def _ending_in(shape: Shape, tail: Sequence[int]) -> Shape:
    return (ANY,) * (len(shape) - len(tail)) + tuple(tail)


def _each(value: Any, count: int) -> tuple[int, ...]:
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    return values * count if len(values) == 1 else values


def _linear(name: str, given: _Arguments) -> Call:
    weight = given.get(1, "weight")
    attrs = Attrs(expects=(_ending_in(given.shape, weight.shape[-1:]),), makes=-1)
    return Call(name, "layer", [given.first], attrs)


def _convolution(name: str, given: _Arguments, spatial: int, transposed: bool) -> Call:
    weight, groups = given.get(1, "weight"), given.get(6, "groups", 1)
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    batched = len(given.shape) != spatial + 1
    padding = given.get(4, "padding", 0)
    attrs = Spatial(
        expects=((ANY,) * batched + (channels,) + (ANY,) * spatial,),
        makes=int(batched),
        channel_axis=int(batched),
        kernel=tuple(weight.shape[2:]),
        stride=_each(given.get(3, "stride", 1), spatial),
        padding=padding if isinstance(padding, str) else _each(padding, spatial),
        dilation=_each(given.get(7 if transposed else 5, "dilation", 1), spatial),
        transposed=transposed,
    )
    return Call(name, "window", [given.first], attrs)


def _pool(name: str, given: _Arguments, spatial: int, adaptive: bool) -> Call:
    channel_axis = len(given.shape) - spatial - 1
    expects = () if channel_axis in (0, 1) else ((ANY,) * (spatial + 2),)
    attrs = Spatial(expects=expects, channel_axis=channel_axis, to_size=adaptive)
    if adaptive:
        return Call(name, "resize", [given.first], attrs)
    attrs.kernel = _each(given.get(1, "kernel_size"), spatial)
    attrs.stride = _each(given.get(2, "stride") or attrs.kernel, spatial)
    attrs.padding = _each(given.get(3, "padding", 0), spatial)
    attrs.ceil = bool(given.kwargs.get("ceil_mode"))
    return Call(name, "window", [given.first], attrs)


def _interpolate(name: str, given: _Arguments) -> Call:
    to_size = name == "interpolate" and given.get(1, "size") is not None
    return Call(name, "resize", [given.first], Spatial(channel_axis=1, to_size=to_size))


def _channel_norm(name: str, given: _Arguments) -> Call:
    others = arrays.arrays_in([*given.args[1:], *given.kwargs.values()])
    attrs = LayerCall(batch_statistics=name == "batch_norm")
    if others and len(given.shape) > 1:
        attrs.expects = ((ANY, others[0].shape[0], *[ANY] * (len(given.shape) - 2)),)
    return Call(name, "layer", [given.first], attrs)


def _layer_norm(name: str, given: _Arguments) -> Call:
    tail = _each(given.get(1, "normalized_shape"), 1)
    return Call(name, "layer", [given.first], LayerCall(expects=(_ending_in(given.shape, tail),)))


def _embedding(name: str, given: _Arguments) -> Call:
    table = given.get(1, "weight")
    return Call(name, "lookup", [given.first], Lookup(limit=table.shape[0], makes=-1))


def _one_hot(name: str, given: _Arguments) -> Call:
    depth = int(given.get(1, "num_classes", ANY))
    return Call(name, "lookup", [given.first], Lookup(limit=depth or ANY, one_hot=True))


def _along_axis(name: str, given: _Arguments) -> Call:
    index, axis = given.get(2, "index"), given.get(1, "dim")
    if not -len(given.shape) <= axis < len(given.shape):
        return Call(name, "other", [given.first, index])
    attrs = Lookup(limit=given.shape[axis], table_axis=axis % len(given.shape))
    if not name.startswith("index_"):
        attrs.expects = ((ANY,) * len(given.shape),)
    added = arrays.arrays_in(given.args[3:4]) if name != "gather" else []
    return Call(
        name, "lookup" if name == "gather" else "other", [index, *added, given.first], attrs
    )


def _class_loss(name: str, given: _Arguments) -> Call:
    target = given.get(1, "target")
    axis = int(len(given.shape) > 1)
    inputs = [given.first, target]
    if name == "cross_entropy" and target.is_floating_point() and target.ndim == len(given.shape):
        return Call(name, "loss", inputs, Loss(wants="same", class_axis=axis))
    attrs = Loss(
        wants="ids",
        class_axis=axis,
        limit=given.shape[axis] if given.shape else 0,
        allowed=(given.get(4, "ignore_index", -100),),
    )
    weight = given.get(2, "weight")
    return Call(name, "loss", inputs + ([] if weight is None else [weight]), attrs)


def _paired_loss(name: str, given: _Arguments) -> Call:
    attrs = Loss(wants="same", broadcasts=name in _BROADCASTING_LOSSES)
    return Call(name, "loss", [given.first, given.get(1, "target")], attrs)


def _expand(name: str, given: _Arguments) -> Call:
    if name == "expand_as":
        return Call(name, "elementwise", [given.first, given.get(1, "other")])
    sizes = given.args[1:] if type(given.get(1, "size")) is int else given.get(1, "size", ())
    target = Tensor(tuple(1 if size == -1 else int(size) for size in sizes), role="declared")
    return Call(name, "elementwise", [given.first, target])


def _keeps_first_axes(name: str, given: _Arguments) -> Call:
    return Call(name, "layer", arrays.arrays_in(given.args)[:1])


def _dot_product_attention(name: str, given: _Arguments) -> Call:
    if given.kwargs.get("enable_gqa"):  # the keys may then have fewer heads
        return _keeps_first_axes(name, given)
    inputs = [given.get(n, key) for n, key in enumerate(("query", "key", "value"))]
    return Call(name, "contract", inputs, Contract(equation="...ld,...sd,...se->...le"))


def _product_of_rank(rank: int) -> Callable[[str, _Arguments], Call]:
    """Unlike `matmul`, these broadcast nothing."""
    attrs = Contract(expects=((ANY,) * rank,) * 2)
    return lambda name, given: Call(name, "contract", [given.first, given.get(1, "mat2")], attrs)


_RULES: dict[str, Callable[[str, _Arguments], Call]] = {
    "linear": _linear,
    "addmm": lambda name, given: Call(name, "contract", given.args[1:3]),
    **dict.fromkeys(("embedding", "embedding_bag"), _embedding),
    "one_hot": _one_hot,
    "copy_": lambda name, given: Call(name, "assign", given.args[:2]),
    "__getitem__": lambda _, given: operator_kinds.index_call("indexing", *given.args),
    **dict.fromkeys(("interpolate", "pixel_shuffle"), _interpolate),
    **dict.fromkeys(("batch_norm", "group_norm", "instance_norm"), _channel_norm),
    **dict.fromkeys(("layer_norm", "rms_norm"), _layer_norm),
    **dict.fromkeys(_ALONG_AN_AXIS, _along_axis),
    **dict.fromkeys(("cross_entropy", "nll_loss"), _class_loss),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), _expand),
    "scaled_dot_product_attention": _dot_product_attention,
    "prelu": _keeps_first_axes,
    "mm": _product_of_rank(2),
    "bmm": _product_of_rank(3),
    **dict.fromkeys(
        ("binary_cross_entropy", "binary_cross_entropy_with_logits", *_BROADCASTING_LOSSES),
        _paired_loss,
    ),
}

# Layers that check shapes in Python, or whose insides would only obscure a trail.
WHOLE_LAYERS = (torch.nn.RNNBase, torch.nn.RNNCellBase, torch.nn.MultiheadAttention)


def layer_call(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call | None:
    """A built-in layer taken as one operation."""
    name, inputs = type(module).__name__, arrays.arrays_in([*args, *kwargs.values()])
    if not inputs:
        return None
    shape = arrays.shape_of(inputs[0])
    if isinstance(module, torch.nn.RNNBase):
        return _recurrent(module, args, inputs)
    if isinstance(module, torch.nn.RNNCellBase):
        state = (*shape[:-1], module.hidden_size)
        expects = (_ending_in(shape[-2:], [module.input_size]), *[state] * len(inputs[1:]))
        return Call(name, "layer", inputs, LayerCall(expects=expects, makes=-1, has_state=True))
    if isinstance(module, torch.nn.MultiheadAttention):
        return _attention(module, inputs, kwargs)
    if isinstance(module, NormBase) and name[-2:-1].isdigit():
        pattern = (ANY, module.num_features, *[ANY] * int(name[-2]))
        return Call(name, "layer", inputs[:1], LayerCall(expects=(pattern,)))
    return None


def _recurrent(module: Any, args: Sequence[Any], inputs: list[Any]) -> Call:
    name, shape = type(module).__name__, arrays.shape_of(inputs[0])
    if args and isinstance(args[0], torch.nn.utils.rnn.PackedSequence):
        attrs = LayerCall(expects=((ANY, module.input_size),), makes=-1, axes=())
        return Call(name, "layer", inputs[:1], attrs)
    batch_axis = None if len(shape) == 2 else int(not module.batch_first)
    batch = () if batch_axis is None else (shape[batch_axis] if len(shape) == 3 else ANY,)
    layers = module.num_layers * (1 + module.bidirectional)
    state = (layers, *batch, ANY if module.proj_size else module.hidden_size)
    sequence = (*[ANY] * (1 + len(batch)), module.input_size)
    state_axes = (None, *([batch_axis] if batch else []), None)
    attrs = LayerCall(
        expects=(sequence, *[state] * len(inputs[1:])),
        makes=-1,
        axes=((*range(len(sequence) - 1), None), state_axes, state_axes),
        batch_axis=batch_axis,
        bidirectional=bool(module.bidirectional),
        has_state=True,
    )
    return Call(name, "layer", inputs, attrs)


def _attention(module: Any, inputs: list[Any], kwargs: Mapping[str, Any]) -> Call:
    given = inputs[:3]
    shapes = [arrays.shape_of(tensor) for tensor in given]
    widths = (module.embed_dim, module.kdim, module.vdim)
    expects = [list(_ending_in(s[-3:], [w])) for s, w in zip(shapes, widths, strict=False)]
    batch_axis = int(not module.batch_first)
    if [len(shape) for shape in shapes] == [3, 3, 3]:
        batch, length = shapes[0][batch_axis], shapes[1][1 - batch_axis]
        expects[1][batch_axis] = expects[2][batch_axis] = batch
        masks = {
            "key_padding_mask": [batch, length],
            "attn_mask": [shapes[0][1 - batch_axis], length],
        }
        for key, pattern in masks.items():
            if (mask := kwargs.get(key)) is not None and mask.ndim == 2:
                given, expects = [*given, mask], [*expects, pattern]
    attrs = LayerCall(
        expects=tuple(map(tuple, expects)),
        axes=(tuple(range(len(shapes[0]))),),
        batch_axis=batch_axis if len(shapes[0]) == 3 else None,
    )
    return Call(type(module).__name__, "layer", given, attrs)


def constructor_arguments(module: Any) -> dict[str, tuple[str, int]]:
    """Which of a built-in layer's arguments set its widths."""
    for takes, makes in (
        ("in_features", "out_features"),
        ("in_channels", "out_channels"),
        ("input_size", "hidden_size"),
    ):
        if hasattr(module, takes):
            return {"takes": (takes, 0), "makes": (makes, 1)}
    if hasattr(module, "num_embeddings"):
        return {"limit": ("num_embeddings", 0), "makes": ("embedding_dim", 1)}
    if hasattr(module, "num_channels"):
        return {"takes": ("num_channels", 1)}
    names = ("num_features", "normalized_shape", "embed_dim")
    width = next((name for name in names if hasattr(module, name)), None)
    return {"takes": (width, 0)} if width else {}
