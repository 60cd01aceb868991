"""Stand in for a jitted training step that is fed its own outputs."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import jax

from dryfit.tracing.graph import arrays

_PLAIN = (bool, str, type(None))


class RecordedStep:
    """A replayed step hands the state back as it came, with the last real values beside it."""

    def __init__(self) -> None:
        self._returned: list[Any] = []  # weak references to the leaves of the latest result
        self._layout = self._given_layout = jax.tree_util.tree_structure(None)
        self._shapes: list[object] = []
        self._fed_back: dict[int, int] = {}  # an output's position, and its position as an input
        self._others: dict[int, Any] = {}
        self._before: dict[int, int] = {}
        self._increments: dict[int, int] = {}

    def before_computing(self, given: Any) -> None:
        leaves, self._given_layout = jax.tree_util.tree_flatten(given)
        self._shapes = _shapes(leaves)
        self._fed_back = self._feedback(leaves)
        # Read now, since the call may donate them.
        self._before = {
            out: int(leaves[at]) for out, at in self._fed_back.items() if _is_counter(leaves[at])
        }

    def keep(self, result: Any) -> None:
        leaves, layout = jax.tree_util.tree_flatten(result)
        if layout != self._layout:
            self._fed_back = {}
        self._layout, self._returned = layout, _references(leaves)
        self._others = {n: leaf for n, leaf in enumerate(leaves) if n not in self._fed_back}
        counters = (n for n in self._before if n in self._fed_back and _is_counter(leaves[n]))
        self._increments = {n: max(int(leaves[n]) - self._before[n], 0) for n in counters}

    def can_replay(self, given: Any) -> bool:
        leaves, layout = jax.tree_util.tree_flatten(given)
        state = [leaves[at] for at in self._fed_back.values() if at < len(leaves)]
        if layout != self._given_layout or not any(map(_is_weight, state)):
            return False
        now, others = _shapes(leaves), self._others.values()
        # With other shapes coming in, only scalars are sure to come out as they did.
        changed = [n for n, shape in enumerate(now) if shape != self._shapes[n]]
        resized = all(arrays.is_array(leaves[n]) for n in changed)
        if changed and not (resized and not any(map(arrays.shape_of, others))):
            return False
        if set(changed) & set(self._fed_back.values()):
            return False
        return not any(leaf.is_deleted() for leaf in others if isinstance(leaf, jax.Array))

    def replay(self, given: Any) -> Any:
        inputs = jax.tree_util.tree_leaves(given)
        leaves = {out: inputs[at] for out, at in self._fed_back.items()} | self._others
        for out, at in self._fed_back.items():
            # A loop may wait for a step counter, or draw its batches with a key.
            if self._increments.get(out):
                leaves[out] = inputs[at] + self._increments[out]
            elif is_key(inputs[at]) and inputs[at].shape in ((), (2,)):
                leaves[out] = _next_key(inputs[at])
        result = [leaves[n] for n in range(len(leaves))]
        self._returned = _references(result)
        return jax.tree_util.tree_unflatten(self._layout, result)

    def _feedback(self, leaves: Sequence[Any]) -> dict[int, int]:
        positions = {id(leaf): at for at, leaf in enumerate(leaves)}
        alive = ((out, reference and reference()) for out, reference in enumerate(self._returned))
        return {out: positions[id(a)] for out, a in alive if a is not None and id(a) in positions}


def is_key(array: Any) -> bool:
    dtype = arrays.dtype_of(array)
    return dtype.startswith("key") or (dtype == "uint32" and arrays.shape_of(array) == (2,))


def _next_key(key: Any) -> Any:
    is_single = key.shape == () or arrays.dtype_of(key) == "uint32"
    return jax.random.fold_in(key, 1) if is_single else key


def _references(leaves: Sequence[Any]) -> list[Any]:
    return [weakref.ref(leaf) if isinstance(leaf, jax.Array) else None for leaf in leaves]


def _shapes(leaves: Sequence[Any]) -> list[object]:
    """Flags and strings may choose another program, so their values count."""
    return [a if isinstance(a, _PLAIN) else getattr(a, "shape", None) for a in leaves]


def _is_counter(leaf: Any) -> bool:
    return "int" in arrays.dtype_of(leaf) and not arrays.shape_of(leaf)


def _is_weight(leaf: Any) -> bool:
    return arrays.is_array(leaf) and "float" in arrays.dtype_of(leaf) and bool(leaf.shape)
