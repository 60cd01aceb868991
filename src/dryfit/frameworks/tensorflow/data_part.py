"""Cut out of a TensorFlow graph the part that depends on no weight."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dryfit.frameworks.tensorflow import private, side_effects
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.data_graph import DataGraph, IdUse, Value

Known = list[Value | None]  # None for a tensor that depends on weights or on chance

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_CONDITIONAL = ("If", "StatelessIf", "Case", "StatelessCase", "Assert")
_COMPARISONS = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_BY_COORDINATES = ("GatherNd", "ResourceGatherNd", "TensorScatterUpdate", "TensorScatterAdd")
_BY_POSITIONS = (*_GATHERS, *_BY_COORDINATES, "Slice", "StridedSlice", "Reshape", "Tile", "Range")
_LONGEST_SHAPE = 8


def cut(function: Any, positions: Sequence[int]) -> DataGraph:
    """`positions` tell where each argument of the concrete function is among the step's leaves."""
    graph = DataGraph(compile=lambda run: lambda given: run([*map(tf.convert_to_tensor, given)]))
    captured = [graph.constant(functools.partial(_same, t)) for t in function.captured_inputs]
    _add_all(graph, function.graph, [*map(graph.argument, positions), *captured])
    _follow_counters(graph, function.graph, [False] * len(function.graph.inputs))
    return graph


def _follow_counters(graph: DataGraph, source: Any, given: list[bool]) -> list[bool]:
    """Which outputs come of a variable that holds one whole number, as `given` tells of inputs."""
    counted = {id(tensor) for tensor, is_one in zip(source.inputs, given, strict=True) if is_one}
    for op in source.get_operations():
        taken = [id(tensor) in counted for tensor in op.inputs]
        if op.type in _CALLS:
            made = _follow_counters(graph, private.graphs_called_by(op)[0], taken)
        elif op.type == "ReadVariableOp":
            made = [op.outputs[0].dtype.is_integer and op.outputs[0].shape.rank == 0]
        else:
            if op.type in _BY_POSITIONS:
                places = itertools.compress([*op.inputs][1:], taken[1:])
                graph.follows_a_counter |= any(tensor.dtype.is_integer for tensor in places)
            made = [any(taken) and "Random" not in op.type and op.type != "Shape"] * len(op.outputs)
        counted.update(id(t) for t, is_one in zip(op.outputs, made, strict=False) if is_one)
    return [id(tensor) in counted for tensor in source.outputs]


def _add_all(graph: DataGraph, source: Any, given: Known) -> Known:
    values = dict(zip(map(id, source.inputs), given, strict=True))
    for op in source.get_operations():
        graph.size += 1
        if op.type != "Placeholder":
            made = _add(graph, op, [values.get(id(tensor)) for tensor in op.inputs])
            values.update(zip(map(id, op.outputs), made, strict=False))
    return [values.get(id(tensor)) for tensor in source.outputs]


def _add(graph: DataGraph, op: Any, given: Known) -> Sequence[Value | None]:
    if op.type in _CALLS:
        return _add_all(graph, private.graphs_called_by(op)[0], given)
    if op.type == "Const" or (op.type == "Shape" and op.inputs[0].shape.is_fully_defined()):
        return [graph.constant(functools.cache(lambda: _constant(op.outputs[0])))]
    _note_ids(graph, op, given)
    known = [value for value in given if value is not None]
    if op.type in _COMPARISONS and not any(map(_is_zero, op.inputs)):
        graph.compared.update(value.node for value in known)
    if op.type in _CONDITIONAL and given[0] is not None:
        graph.conditions.append(given[0])
    if len(known) == len(given) and _can_run(op):
        made = graph.add(functools.partial(private.run_op, op), known, len(op.outputs))
        graph.masked += [v for v, tensor in zip(made, op.outputs, strict=True) if _varies(tensor)]
        return made
    if op.type.startswith("Segment") and given[1] is not None:  # it has a row up to the last id
        graph.sizes += graph.add(lambda ids: [ids[0][-1:] + 1], [given[1]], 1)
    elif any(map(_varies, op.outputs)) and op.type not in _GATHERS:
        graph.sizes += [v for v, t in zip(given, op.inputs, strict=True) if v and _may_be_sizes(t)]
    return []


def _can_run(op: Any) -> bool:
    """Of the ops that read a resource, only those of lookup tables give the same every time."""
    if op.type.startswith("LookupTable"):
        return side_effects.is_harmless(op)
    has_body = any(attr.type in ("func", "list(func)") for attr in op.op_def.attr)
    is_pure = not has_body and not private.is_stateful(op) and side_effects.is_harmless(op)
    return is_pure and bool(op.outputs)


def _note_ids(graph: DataGraph, op: Any, given: Known) -> None:
    at, limits = _limits(op)
    ids = given[at] if limits else None
    if ids is None:
        return
    shape = arrays.shape_of(op.inputs[at])
    for column, limit in enumerate(limits):
        if limit is not None and limit > 0:
            own = ids
            if op.type.endswith("Nd") or op.type in _BY_COORDINATES:
                own = graph.add(functools.partial(_column, column), [ids], 1)[0]
            graph.id_uses.append(IdUse(own, shape, int(limit)))


def _limits(op: Any) -> tuple[int, Sequence[Any]]:
    """Which input holds ids, and the size of each axis that they pick from."""
    inputs = op.inputs
    if op.type == "OneHot":
        return 0, [tf.get_static_value(inputs[1])]
    if op.type == "SparseSoftmaxCrossEntropyWithLogits":
        return 1, arrays.shape_of(inputs[0])[-1:]
    if op.type.startswith("UnsortedSegment"):
        return 1, [tf.get_static_value(inputs[2])]
    if op.type in _GATHERS:
        table = private.shape_held_by(inputs[0])
        axis = tf.get_static_value(inputs[2]) if op.type == "GatherV2" else 0
        axis = op.get_attr("batch_dims") if op.type == "ResourceGather" else axis
        return 1, [table[int(axis)]] if table and axis is not None else []
    if op.type in (*_BY_COORDINATES, "ScatterNd"):
        at = int(op.type != "ScatterNd")
        table = private.shape_held_by(inputs[0]) if at else arrays.shape_of(op.outputs[0])
        return at, table[: max((0, *arrays.shape_of(inputs[at])[-1:]))]
    return 0, []


def _varies(tensor: Any) -> bool:
    """The graph was traced for exact shapes, so a size that it lacks depends on values."""
    return tensor.dtype not in (tf.variant, tf.resource) and not tensor.shape.is_fully_defined()


def _may_be_sizes(tensor: Any) -> bool:
    count = tensor.shape.num_elements()
    return bool(tensor.dtype.is_integer) and count is not None and count <= _LONGEST_SHAPE


def _is_zero(tensor: Any) -> bool:
    value = tf.get_static_value(tensor) if tensor.shape.rank == 0 else None
    return value is not None and bool(value == 0)


def _constant(tensor: Any) -> Any:
    return tf.constant(tf.get_static_value(tensor), tensor.dtype)


def _same(tensor: Any) -> Any:
    return tensor


def _column(column: int, given: list[Any]) -> list[Any]:
    return [given[0].numpy()[..., column]]
