"""Compare values with the TensorSpecs that were declared or inferred for them."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from dryfit.evidence.attributes import Signature
from dryfit.evidence.graph import Shape, Tensor
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call


def first_misfit(value: Any, signature: Any, inferred_from: int = 0) -> Call | None:
    """The first array in `value` that its spec refuses."""
    specs = _specs(signature)
    for key, leaf in arrays.leaves(value):
        shape = _shape(leaf)
        if key in specs and shape is not None and not _fits(shape, specs[key]):
            tensor = Tensor(shape, role="data", name=key, source=key, fed=True)
            attrs = Signature(expects=(specs[key],), specs=specs, inferred_from=inferred_from)
            return Call("the signature", "signature", [tensor], attrs)
    return None


def _specs(signature: Any) -> dict[str, Shape]:
    return {
        key: arrays.shape_of(spec)
        for key, spec in arrays.leaves(signature)
        if isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None
    }


def _shape(leaf: Any) -> Shape | None:
    if arrays.is_array(leaf):
        return arrays.shape_of(leaf)
    return (len(leaf),) if isinstance(leaf, list) else None


def _fits(shape: Shape, spec: Shape) -> bool:
    return len(shape) == len(spec) and all(b in (-1, a) for a, b in zip(shape, spec, strict=True))
