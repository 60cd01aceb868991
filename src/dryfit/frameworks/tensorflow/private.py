"""Every private part of TensorFlow that dryfit relies on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FrameType
from typing import Any

from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.data.ops.dataset_ops import DatasetV2
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.data.util import structure
from tensorflow.python.distribute.distribute_lib import StrategyBase as Strategy
from tensorflow.python.distribute.input_lib import DistributedDataset
from tensorflow.python.distribute.input_lib import DistributedIteratorBase as DistributedIterator
from tensorflow.python.eager import execute
from tensorflow.python.eager.context import context
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import func_graph, op_def_registry
from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback
from tensorflow.python.ops import script_ops
from tensorflow.python.ops.handle_data_util import get_resource_handle_data
from tensorflow.python.util import traceback_utils

__all__ = [
    "DatasetV2",
    "DistributedDataset",
    "DistributedIterator",
    "Function",
    "OwnedIterator",
    "Strategy",
    "add_op_callback",
    "autograph",
    "func_graph",
    "remove_op_callback",
    "script_ops",
    "traceback_utils",
]

TRACEBACK_FILTER = "_process_traceback_frames"
CONVERTER = "_convert_actual"
PYTHON_OP_MAKER = "_internal_py_func"
GRAPH_BUILDER = "func_graph_from_py_func"


@functools.cache
def definition_of(function_name: str) -> Any:
    """The definition of the op behind a generated function such as `mat_mul`."""
    import tensorflow as tf

    bare = function_name.removesuffix("_eager_fallback").replace("_", "")
    name = next((name for name in dir(tf.raw_ops) if name.lower() == bare), None)
    return op_def_registry.get(name) if name else None


def has_op_callback(callback: Any) -> bool:
    return callback in context().op_callbacks


def uses_autograph(function: Any) -> bool:
    return bool(function._autograph)


def uses_xla(function: Any) -> bool:
    return bool(function._jit_compile)


def upstream(dataset: Any) -> list[Any]:
    if hasattr(dataset, "_dataset"):  # the adapter around a TensorFlow 1 data set
        return [dataset._dataset]
    return list(dataset._inputs())


def stage_function(dataset: Any) -> Any:
    """The traced function of a map, filter, flat_map or interleave."""
    return dataset._functions()[0]


def traces_a_stage(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith("structured_function.py")


def stage_graphs(dataset: Any) -> list[Any]:
    return [function.function.graph for function in dataset._functions()]


def apply(function: Any, element: Any) -> Any:
    flat = function.function(*structure.to_tensor_list(function._input_structure, element))
    flat = flat if isinstance(flat, (list, tuple)) else [flat]
    return structure.from_compatible_tensor_list(function.output_structure, flat)


def apply_eagerly(function: Any, element: Any) -> Any:
    return function._func(*element) if type(element) is tuple else function._func(element)


def reads_files(function: Any) -> bool:
    return any(op.type == "ReadFile" for op in function.function.graph.get_operations())


def count_of(dataset: Any) -> int:
    """The argument of a take or skip."""
    return int(dataset._count)


def batch_size_of(dataset: Any) -> int | None:
    size = getattr(dataset, "_batch_size", None)
    return None if size is None else int(size)


def zipped(dataset: Any) -> Any:
    return dataset._datasets


def record_files(dataset: Any) -> tuple[Any, Any]:
    """The files of a TFRecordDataset or TextLineDataset, and their compression."""
    return dataset._filenames, dataset._compression_type


def normalise(element: Any, function: Any) -> Any:
    return structure.normalize_element(element, function._input_structure)


def undistributed(dataset: Any) -> Any:
    return getattr(dataset, "_original_dataset", dataset)


def graph_call_in(frame: FrameType) -> tuple[Any, list[Any]] | None:
    """The graph that a frame of TensorFlow's is running, and the tensors that it was given."""
    if frame.f_code is not ConcreteFunction._call_flat.__code__:
        return None
    names = frame.f_locals
    return names["self"].graph, [*names["tensor_inputs"], *names["captured_inputs"]]


def graphs_called_by(op: Any) -> list[Any]:
    """The bodies of a call, a loop or a branch."""
    attrs = op.node_def.attr.values()
    names = [function.name for attr in attrs for function in (attr.func, *attr.list.func)]
    return [op.graph._get_function(name).graph for name in names if name]


def is_stateful(op: Any) -> bool:
    return bool(op._is_stateful)


def run_op(op: Any, inputs: list[Any]) -> list[Any]:
    """Run one op of a graph eagerly."""
    attrs: list[Any] = []
    for attr in op.op_def.attr:
        value = op.get_attr(attr.name)
        as_given = _ATTRIBUTE_FORMS.get(attr.type.removeprefix("list(").rstrip(")"), lambda v: v)
        attrs += [attr.name, [*map(as_given, value)] if type(value) is list else as_given(value)]
    outputs = execute.quick_execute(op.type, len(op.outputs), inputs, tuple(attrs), context())
    return list(outputs or ())


_ATTRIBUTE_FORMS: dict[str, Callable[[Any], Any]] = {
    "type": lambda dtype: dtype.as_datatype_enum,
    "shape": lambda shape: None if shape.unknown_rank else [axis.size for axis in shape.dim],
    "func": lambda function: function.name,
}


def shape_held_by(tensor: Any) -> tuple[int, ...]:
    """That of a tensor, or of the variable behind a handle. Unknown sizes are -1."""
    if tensor.dtype.name != "resource":
        return tuple(-1 if n is None else n for n in tensor.shape) if tensor.shape.rank else ()
    held = get_resource_handle_data(tensor).shape_and_type
    return tuple(axis.size for axis in held[0].shape.dim) if held else ()
