"""Treat a batch that a distribution strategy has spread over devices as the one batch it was."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from dryfit.tracing.graph import arrays


class Spread:
    """The replicas' parts of one array. They are joined only if somebody asks for the values."""

    shape: Any = ()
    dtype: Any = None

    def __init__(self, parts: list[Any]) -> None:
        # Replicas that pad their own batches cannot be joined, so the first stands for all.
        rest = arrays.shape_of(parts[0])[1:]
        self._parts = [part for part in parts if arrays.shape_of(part)[1:] == rest]
        self.shape = (sum(arrays.shape_of(part)[0] for part in self._parts), *rest)
        self.dtype = parts[0].dtype

    def __array__(self, *_: object, **__: object) -> Any:
        return np.concatenate([part.numpy() for part in self._parts])


def whole(data: Any) -> Any:
    if not any(map(_is_spread, tf.nest.flatten(data))):
        return data
    return tf.nest.map_structure(lambda leaf: _whole(leaf) if _is_spread(leaf) else leaf, data)


def _is_spread(leaf: Any) -> bool:
    return type(leaf).__name__ == "PerReplica"


def _whole(leaf: Any) -> Any:
    parts = list(leaf.values)
    is_dense = all(isinstance(part, tf.Tensor) and arrays.shape_of(part) for part in parts)
    return Spread(parts) if is_dense else parts[0]
