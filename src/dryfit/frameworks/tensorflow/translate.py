"""Reduce TensorFlow's raw ops to dryfit's kinds of operation."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dryfit.evidence.attributes import (
    Contract,
    Lookup,
    Loss,
    Other,
    Select,
    Signature,
    Spatial,
    Wants,
)
from dryfit.evidence.graph import ANY
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call

_WINDOWS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "MaxPool3D")
# Ops whose last input gives axes or sizes, not data.
_WITH_NUMBERS = frozenset(
    "Reshape Transpose ExpandDims Sum Mean Max Min Prod All Any ArgMax ArgMin".split()
)
_LOSSES: dict[str, Wants] = {
    "SparseSoftmaxCrossEntropyWithLogits": "ids",
    "SoftmaxCrossEntropyWithLogits": "one-hot",
}


def translate(op: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Call:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"V\d$", "", op)).lower()
    if op in _WITH_NUMBERS:
        return operator_kinds.translate(name, [_array(inputs[0]), _static(inputs[1])], {})
    if op == "ConcatV2":
        return operator_kinds.translate(
            name, [[*map(_array, inputs[:-1])], _static(inputs[-1])], {}
        )
    if op in ("Pack", "Unpack"):
        stacked = {"Pack": "stack", "Unpack": "unbind"}[op]
        return operator_kinds.translate(stacked, [list(inputs), attrs.get("axis") or 0], {})
    if op == "Squeeze":
        axes = attrs.get("squeeze_dims") or attrs.get("axis") or []
        return operator_kinds.translate(name, [inputs[0], list(axes)], {})
    if op == "StridedSlice":
        return _strided_slice(inputs, attrs)
    if op in _WINDOWS:
        return _window(name, inputs, attrs)
    if op in _LOSSES:
        return loss_call(name, _LOSSES[op], *inputs[:2])
    if op.startswith("Resize"):
        return Call(name, "resize", inputs[:1], Spatial(channel_axis=3, to_size=True))
    if "MatMul" in op:
        return _product(inputs, attrs)
    return _others(op, name, inputs, attrs)


def _others(op: str, name: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Call:
    if op == "Einsum":
        return Call(name, "contract", inputs, Contract(equation=_text(attrs["equation"])))
    if op == "Where":
        masking = any(frame.f_code.co_name == "boolean_mask" for frame, _ in frames.callers())
        return Call("boolean_mask" if masking else name, "select", inputs[:1], Select(axis=0))
    if op == "OneHot" and (depth := _static(inputs[1])) is not None:
        return Call(name, "lookup", [_array(inputs[0])], Lookup(limit=depth, one_hot=True))
    if op == "GatherV2" and (axis := _static(inputs[2])) is not None:
        return _gather(name, _array(inputs[0]), _array(inputs[1]), axis, attrs)
    if op == "EnsureShape":
        return Call(name, "signature", inputs[:1], Signature(expects=(_shape(attrs["shape"]),)))
    if op == "ParseExampleV2":
        keys = map(_text, _static(inputs[3]) or ())
        shapes = map(_shape, attrs["dense_shapes"])
        return Call(name, "other", [], Other(declares=dict(zip(keys, shapes, strict=False))))
    if op == "DecodeRaw":
        return Call(name, "other", [], Other(decodes_bytes=True))
    if op in ("Fill", "RandomUniformInt", "TruncatedNormal"):
        return Call(name, "create", [])
    if op in ("Split", "BroadcastTo"):
        return Call(name, "pad", inputs[1:] if op == "Split" else inputs[:1])
    return operator_kinds.translate(name, [_array(value) for value in inputs], {})


def _gather(name: str, table: Any, ids: Any, axis: int, attrs: Mapping[str, Any]) -> Call:
    shape = arrays.shape_of(table)
    if not shape or attrs.get("batch_dims"):
        return Call(name, "other", [ids, table])
    picking = Lookup(limit=shape[axis], table_axis=axis % len(shape))
    return Call(name, "lookup", [ids, table], picking)


def _product(inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Call:
    left = "ji" if attrs.get("transpose_a") or attrs.get("adj_x") else "ij"
    right = "kj" if attrs.get("transpose_b") or attrs.get("adj_y") else "jk"
    equation = f"...{left},...{right}->...ik"
    return Call("matmul", "contract", [*map(_array, inputs)], Contract(equation=equation))


def loss_call(name: str, wants: Wants, logits: Any, labels: Any) -> Call:
    shape = arrays.shape_of(logits)
    limit = shape[-1] if wants == "ids" and shape else ANY
    return Call(name, "loss", [logits, labels], Loss(wants=wants, limit=limit))


def _window(name: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Call:
    strides = tuple(attrs["strides"])
    first = _text(attrs.get("data_format") or "NHWC").startswith("NC")
    spatial = slice(2, None) if first else slice(1, -1)
    channel_axis = 1 if first else len(strides) - 1
    padding = _text(attrs["padding"]).lower()
    window = Spatial(channel_axis=channel_axis, stride=strides[spatial], padding=padding)
    if len(inputs) == 1:
        window.kernel = tuple(attrs["ksize"])[spatial]
    else:
        weight = arrays.shape_of(inputs[1])
        pattern = tuple(weight[-2] if axis == channel_axis else ANY for axis in range(len(strides)))
        window.kernel, window.expects, window.makes = weight[:-2], (pattern,), channel_axis
    return Call(name, "window", inputs[:1], window)


def _strided_slice(inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Call:
    count = (arrays.shape_of(_array(inputs[1])) or (0,))[0]
    begin, end = (_static(bounds) or [None] * count for bounds in inputs[1:3])

    def has(mask: str, position: int) -> bool:
        return bool((attrs.get(f"{mask}_mask") or 0) >> position & 1)

    def item(n: int) -> Any:
        if has("ellipsis", n) or has("new_axis", n):
            return Ellipsis if has("ellipsis", n) else None
        if has("shrink_axis", n):
            return 0
        return slice(None if has("begin", n) else begin[n], None if has("end", n) else end[n])

    return operator_kinds.index_call("indexing", _array(inputs[0]), tuple(map(item, range(count))))


def _static(value: Any) -> Any:
    known = tf.get_static_value(value) if tf.is_tensor(value) else value
    if isinstance(known, (list, tuple)):
        return [_static(item) for item in known]
    return known.tolist() if hasattr(known, "tolist") else known


def _array(value: Any) -> Any:
    """A failed call's operands may not have been converted yet."""
    return tf.constant(value) if isinstance(value, (list, tuple, int, float)) else value


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(ANY if size is None else size for size in tf.TensorShape(shape).as_list())


def _text(value: Any) -> str:
    if hasattr(value, "s"):  # an attribute of a graph node
        value = value.s
    return value.decode() if isinstance(value, bytes) else str(value)
