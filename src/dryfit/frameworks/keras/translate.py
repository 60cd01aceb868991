"""Reduce Keras's built-in layers and losses to dryfit's kinds, the same on every backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dryfit.evidence.attributes import (
    Attrs,
    Join,
    LayerCall,
    Lookup,
    Loss,
    Permute,
    Reduce,
    Reshape,
    Spatial,
)
from dryfit.evidence.graph import ANY, OpKind, Shape
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call

_SAME_SHAPE = (
    *("Activation", "ReLU", "ELU", "Softmax", "Dropout", "Normalization", "Rescaling", "Masking"),
    *("Noise", "Identity", "Regularization", "RandomFlip", "RandomRotation", "RandomZoom"),
)
_MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum")
_OPAQUE = ("Lambda", "Wrapper", "InputLayer", "StackedRNNCells", "TFOpLambda", "SlicingOpLambda")


def is_whole(layer: Any) -> bool:
    """Whether to record a layer as one operation rather than look inside it."""
    module, name = type(layer).__module__, type(layer).__name__
    if name == "TimeDistributed":
        return is_whole(layer.layer)
    return "keras.src.layers." in module and not name.endswith(_OPAQUE)


def layer_call(layer: Any, inputs: list[Any]) -> Call:
    name, shape = type(layer).__name__, arrays.shape_of(inputs[0])
    kind, attrs = _describe(layer, name, shape)
    if kind not in ("join", "elementwise", "other") and "Attention" not in name:
        inputs = inputs[:1]
    if expects := _expected(layer, shape):
        attrs.expects = (expects,)
    return Call(name, kind, inputs, attrs)


def _describe(layer: Any, name: str, shape: Shape) -> tuple[OpKind, Attrs]:
    rank = len(shape)
    first = getattr(layer, "data_format", None) == "channels_first"
    channel_axis = 1 if first else rank - 1
    if name in ("TimeDistributed", "Bidirectional"):
        inner = getattr(layer, "forward_layer", None) or layer.layer
        keeps_axes = name == "Bidirectional" or type(inner).__name__ == "Dense"
        return _describe(inner, type(inner).__name__, shape) if keeps_axes else ("other", Attrs())
    if name == "Dense":
        return "layer", LayerCall(makes=-1)
    if name == "Embedding":
        return "lookup", Lookup(limit=layer.input_dim, makes=-1)
    if hasattr(layer, "return_sequences"):
        axes = (*range(rank - 1), None) if layer.return_sequences else (0, None)
        outputs, last_only = (axes, (0, None), (0, None)), not layer.return_sequences
        return "layer", LayerCall(makes=-1, axes=outputs, batch_axis=0, last_step_only=last_only)
    if name.startswith("Global"):
        return "reduce", Reduce(axes=tuple(a for a in range(1, rank) if a != channel_axis))
    if hasattr(layer, "strides"):
        return "window", _window(layer, name, channel_axis)
    if name.startswith("UpSampling") or name in ("Resizing", "CenterCrop", "RandomCrop"):
        return "resize", Spatial(channel_axis=channel_axis, to_size=name[:2] != "Up")
    return _describe_weightless(layer, name, shape)


def _describe_weightless(layer: Any, name: str, shape: Shape) -> tuple[OpKind, Attrs]:
    if name in ("Flatten", "Reshape"):
        return "reshape", Reshape(target=(*shape[:1], *getattr(layer, "target_shape", (ANY,))))
    if name == "Permute":
        return "permute", Permute(order=(0, *layer.dims))
    if name == "Concatenate":
        return "join", Join(axis=layer.axis)
    if name == "RepeatVector":
        return "layer", LayerCall(axes=((0, None, 1),))
    if name.startswith(("ZeroPadding", "Cropping")):
        return "pad", Attrs()
    if name in _MERGES:
        return "elementwise", Attrs()
    keeps_axes = any(part in name for part in (*_SAME_SHAPE, "Attention"))
    return "layer" if keeps_axes else "other", Attrs()


def _window(layer: Any, name: str, channel_axis: int) -> Spatial:
    kernel = getattr(layer, "kernel_size", None) or layer.pool_size
    return Spatial(
        makes=channel_axis if getattr(layer, "filters", None) else None,
        channel_axis=channel_axis,
        kernel=tuple(kernel),
        stride=tuple(layer.strides or kernel),
        padding="valid" if layer.padding == "valid" else "same",
        dilation=tuple(getattr(layer, "dilation_rate", ())),
        transposed="Transpose" in name,
    )


def _expected(layer: Any, shape: Shape) -> Shape | None:
    specs = getattr(layer, "input_spec", None)
    spec: Any = specs[0] if isinstance(specs, (list, tuple)) and specs else specs
    if not hasattr(spec, "min_ndim"):
        return None
    if spec.shape is not None:
        return as_pattern(spec.shape)
    exact = hasattr(layer, "strides") and spec.min_ndim
    pattern = [ANY] * (spec.ndim or exact or max(len(shape), spec.min_ndim or 0))
    for axis, size in (spec.axes or {}).items():
        if size is not None and -len(pattern) <= int(axis) < len(pattern):
            pattern[int(axis)] = int(size)
    return tuple(pattern)


def fits_any(shape: Shape, patterns: Sequence[Shape]) -> bool:
    """Whether a declared input takes that shape. Keras adds or drops a last axis of one."""
    variants = (shape, (*shape, 1), *([shape[:-1]] if shape[-1:] == (1,) else []))
    return any(
        len(pattern) == len(given)
        and all(ANY in (a, b) or a == b for a, b in zip(pattern, given, strict=True))
        for pattern in patterns
        for given in variants
    )


def as_pattern(shape: Sequence[Any]) -> Shape:
    return tuple(ANY if size is None else int(size) for size in shape)


def constructor_arguments(layer: Any) -> dict[str, tuple[str, int]]:
    name = type(layer).__name__
    if name == "Embedding":
        return {"limit": ("input_dim", 0), "makes": ("output_dim", 1)}
    if name == "InputLayer":
        return {"takes": ("shape", 0)}
    width = next((key for key in ("units", "filters") if hasattr(layer, key)), None)
    return {"makes": (width, 0)} if width else {}


def loss_call(loss: Any, target: Any, prediction: Any) -> Call | None:
    """None for the user's own losses, which are traced op by op."""
    function = getattr(loss, "fn", type(loss))
    built_in = "keras.src.losses" in getattr(function, "__module__", "")
    if not built_in or not arrays.is_array(target) or not arrays.is_array(prediction):
        return None
    return paired_call(function.__name__, target, prediction, getattr(loss, "_fn_kwargs", {}))


def paired_call(name: str, target: Any, prediction: Any, options: dict[str, Any]) -> Call:
    """A built-in loss or metric. Keras adds or drops a last axis of one by itself."""
    bare, shape = name.replace("_", "").lower(), arrays.shape_of(prediction)
    attrs = Loss(wants="same", class_axis=options.get("axis", -1), lenient=True)
    if "sparse" in bare and shape:
        ignored = options.get("ignore_class")
        attrs.wants, attrs.limit = "ids", shape[attrs.class_axis]
        attrs.allowed = () if ignored is None else (ignored,)
    elif "categorical" in bare:
        attrs.wants = "one-hot"
    elif bare == "ctc":
        return Call(name, "other", [prediction, target])
    else:
        attrs.broadcasts = "crossentropy" not in bare
    return Call(name, "loss", [prediction, target], attrs)
