"""The proof that a block of layers does the same for all inputs of one shape.

Its code is a library's, so it does not read the script's globals. All else that it could go by is
watched: its attributes, the values of tensors, and Python's and NumPy's random numbers.
"""

from __future__ import annotations

import functools
import itertools
import operator
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks, private
from dryfit.frameworks.torch.hollow.calls import HollowCalls
from dryfit.frameworks.torch.hollow.operators import goes_by_values
from dryfit.patching.briefly import Briefly
from dryfit.tracing import frames

_CONSTANTS = (int, float, str, bytes, type(None), frozenset, type, torch.dtype, torch.device)
_FUNCTIONS = (FunctionType, MethodType, BuiltinFunctionType)
_DEEPEST, _MOST_HELD = 5, 256  # of the objects that a layer's attribute holds
_outline_of = operator.attrgetter("shape", "dtype", "requires_grad")


def is_installed(value: object) -> bool:
    """Whether its class is a library's."""
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    return frames.owner_of(file) in ("engine", "library")


class StateOfLayers:
    """All that a block's layers could act on, as it is now."""

    def __init__(self, block: Any) -> None:
        self._layers: list[Any] = []
        self._held: dict[int, Any] = {}  # views of each container's values, which follow changes
        self.is_known = self._holds(block, 0)
        self._views = list(self._held.values()) if self.is_known else []
        self._values = self._read_values()
        self._tensors = [value for value in self._values if isinstance(value, torch.Tensor)]
        self._outlines = [*map(_outline_of, self._tensors)]
        # The block itself must not be kept alive.
        layers, self._layers = self._layers if self.is_known else [], []
        self._hooks = private.hooks_of(layers)
        others = (layer for layer in layers if not isinstance(layer, torch_private.NormBase))
        self.buffers = [buffer for layer in others for buffer in layer.buffers(recurse=False)]

    def _holds_layer(self, layer: Any) -> bool:
        self._layers.append(layer)
        for owner in (layer, type(layer)):
            self._held[id(owner)] = vars(owner).values()
        return all(self._holds(value, 1) for value in private.attributes_of(layer))

    def _holds(self, value: Any, depth: int) -> bool:
        """Whether every change to it can be seen."""
        if isinstance(value, _CONSTANTS) or id(value) in self._held:
            return True
        if isinstance(value, torch.Tensor):
            return marks.is_plain(value) and not value.is_inference()
        if isinstance(value, torch.nn.Module):
            return is_installed(value) and self._holds_layer(value)
        if isinstance(value, functools.partial):
            return self._holds((value.func, *value.args, *value.keywords.values()), depth)
        if isinstance(value, _FUNCTIONS):
            return not frames.is_users(value)
        if isinstance(value, (dict, list, tuple, set)):
            items = value.values() if isinstance(value, dict) else value
        elif is_installed(value) and hasattr(value, "__dict__"):  # such as a configuration
            items = vars(value).values()
        else:
            return False
        if depth > _DEEPEST or (depth > 1 and len(items) > _MOST_HELD):
            return False
        if not isinstance(value, tuple):
            self._held[id(value)] = items
        return all(self._holds(item, depth + 1) for item in items)

    def _read_values(self) -> list[Any]:
        return [*itertools.chain.from_iterable(self._views)]

    def has_hooks(self) -> bool:
        return any(self._hooks)

    def has_changed(self) -> bool:
        values = self._read_values()
        return (
            len(values) != len(self._values)
            or any(map(operator.is_not, values, self._values))
            or self._outlines != [*map(_outline_of, self._tensors)]
        )


class Witness(private.DispatchMode):
    """Watches one call to a block."""

    def __init__(self) -> None:
        self.is_pure = True

    @contextmanager
    def watching(
        self, calls: HollowCalls, state: StateOfLayers, inputs: list[Any]
    ) -> Iterator[None]:
        def signs_of_change() -> object:
            with torch_private.untraced():
                versions = [*map(private.version_of, (*inputs, *state.buffers))]
            numpy = sys.modules.get("numpy.random")
            drawn = numpy and pickle.dumps(numpy.get_state(legacy=False))
            return versions, calls.reads, random.getstate(), drawn

        before = signs_of_change()
        with self, Briefly(calls.operators, "on_operator", self._see):
            yield
        with torch_private.untraced():
            self.is_pure &= not state.has_changed() and signs_of_change() == before

    def _see(self, op: Any, args: Any) -> None:
        self.is_pure = self.is_pure and not goes_by_values(op, args)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """A skipped operator never comes this far."""
        with torch_private.untraced():
            self._see(op, args)
            return op(*args, **(kwargs or {}))
