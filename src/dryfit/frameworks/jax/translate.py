"""Reduce JAX's primitives and jitted NumPy functions to dryfit's kinds of operation."""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from dryfit.evidence.attributes import Contract, Index, Lookup, Spatial
from dryfit.evidence.graph import ANY
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call

LOOKUPS = ("take", "take_along_axis", "one_hot")


def primitive_call(name: str, inputs: Sequence[Any], params: Mapping[str, Any]) -> Call:
    if name == "dot_general":
        return dot_call(inputs, params["dimension_numbers"])
    if name == "conv_general_dilated":
        return convolution_call(inputs, params)
    if name.startswith("reduce_window"):
        return _pool(name, inputs, params)
    if name in ("slice", "dynamic_slice"):
        axes = tuple(range(len(arrays.shape_of(inputs[0]))))
        return Call("indexing", "index", inputs[:1], Index(axes=axes))
    if name == "broadcast_in_dim":
        return _broadcast(inputs, params)
    if name in ("custom_jvp_call", "custom_vjp_call") and len(inputs) == 1:
        return Call("activation", "layer", inputs)
    numbers = next(
        (params[key] for key in ("new_sizes", "permutation", "axes", "dimension") if key in params),
        params.get("dimensions") or params.get("axis") or (),
    )
    return operator_kinds.translate(name, [list(inputs), numbers], {})


def function_call(name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Call | None:
    """A jitted function of jax.numpy or jax.nn, where its name says more than its primitives."""
    shapes = [arrays.shape_of(array) for array in inputs]
    if name == "one_hot" and outputs:
        attrs = Lookup(limit=arrays.shape_of(outputs[0])[-1], one_hot=True)
        return Call(name, "lookup", inputs[:1], attrs)
    if name in LOOKUPS and len(inputs) >= 2 and shapes[0]:
        return _take(name, inputs, outputs)
    kind = operator_kinds.kind_of(name)
    if kind == "create":
        return Call(name, kind, [])
    return Call(name, kind, inputs) if kind == "elementwise" or name == "matmul" else None


def _take(name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Call:
    table, ids = map(arrays.shape_of, inputs[:2])
    if name == "take_along_axis":
        axes = [n for n, (a, b) in enumerate(zip(table, ids, strict=False)) if a != b and a != 1]
    else:
        made = arrays.shape_of(outputs[0]) if outputs else None
        axes = [n for n in range(len(table)) if (*table[:n], *ids, *table[n + 1 :]) == made]
    if len(axes) != 1 or (name == "take_along_axis" and len(table) != len(ids)):
        return Call(name, "other", inputs[:2])
    attrs = Lookup(limit=table[axes[0]], table_axis=axes[0])
    return Call(name, "lookup", [inputs[1], inputs[0]], attrs)


def dot_call(inputs: Sequence[Any], dimension_numbers: Any) -> Call:
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    letters = iter(string.ascii_letters)
    left, right = ([next(letters) for _ in arrays.shape_of(array)] for array in inputs[:2])
    pairs = zip((*left_summed, *left_batch), (*right_summed, *right_batch), strict=True)
    for mine, theirs in pairs:
        right[theirs] = left[mine]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    result = [left[axis] for axis in left_batch] + free
    equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
    return Call("dot", "contract", inputs[:2], Contract(equation=equation))


def convolution_call(inputs: Sequence[Any], params: Mapping[str, Any]) -> Call:
    weight = arrays.shape_of(inputs[1])
    layout = jax.lax.conv_dimension_numbers(weight, weight, params.get("dimension_numbers"))
    channel_axis, padding = layout.lhs_spec[1], params["padding"]
    channels = weight[layout.rhs_spec[1]] * params.get("feature_group_count", 1)
    upsampling = max(params.get("lhs_dilation") or (1,)) > 1
    attrs = Spatial(
        expects=(tuple(channels if n == channel_axis else ANY for n in range(len(weight))),),
        makes=channel_axis,
        channel_axis=channel_axis,
        kernel=tuple(weight[axis] for axis in layout.rhs_spec[2:]),
        stride=tuple(params["lhs_dilation"] if upsampling else params["window_strides"]),
        padding=padding.lower() if isinstance(padding, str) else _halves(padding),
        transposed=upsampling,
    )
    return Call("conv", "window", inputs[:1], attrs)


def _pool(name: str, inputs: Sequence[Any], params: Mapping[str, Any]) -> Call:
    window = tuple(params["window_dimensions"])
    last = window[-1] == 1
    spatial = slice(1, -1) if last else slice(2, None)
    attrs = Spatial(
        channel_axis=len(window) - 1 if last else 1,
        kernel=window[spatial],
        stride=tuple(params["window_strides"])[spatial],
        padding=_halves(tuple(params["padding"])[spatial]),
    )
    return Call("pool", "window", inputs[:1], attrs)


def _halves(padding: Sequence[tuple[int, int]]) -> Any:
    even = all(before == after for before, after in padding)
    return tuple(int(before) for before, _ in padding) if even else "same"


def _broadcast(inputs: Sequence[Any], params: Mapping[str, Any]) -> Call:
    kept = list(params["broadcast_dimensions"])
    if not kept:
        return Call("full", "create", [])
    axes = tuple(kept.index(n) if n in kept else None for n in range(len(params["shape"])))
    return Call("expand_dims", "index", inputs[:1], Index(axes=axes))
