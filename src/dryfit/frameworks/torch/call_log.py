"""The latest calls to modules in real training: their shapes, and which tensor went where.

This runs for every module of every step. It reads no values and keeps no tensor alive.
"""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import torch

from dryfit.frameworks.torch import private
from dryfit.tracing import frames

_MOST_CALLS = 2_000
_MOST_TENSORS = 4


class Mark(NamedTuple):
    """A tensor, known by its autograd node's number and slot, or else by a weak reference."""

    key: Any
    shape: Any
    dtype: Any


class LoggedCall(NamedTuple):
    module: Callable[[], Any]
    inputs: list[Mark]  # only of a built-in layer
    code: CodeType
    line: int
    outputs: list[Mark]


class CallLog:
    def __init__(self) -> None:
        self.calls: deque[LoggedCall] = deque(maxlen=_MOST_CALLS)  # in the order of their ends

    @private.outside_compiler
    def enter(self, module: Any, args: Any, kwargs: Any) -> LoggedCall:
        frame = sys._getframe(3)  # the patch, beyond this method's wrapper and the watcher
        while frame.f_back and frames.owner_of(frame.f_code.co_filename) in ("engine", "runtime"):
            frame = frame.f_back
        inputs = _marks(args or tuple(kwargs.values())) if is_layer(module) else []
        return LoggedCall(weakref.ref(module), inputs, frame.f_code, frame.f_lineno, [])

    @private.outside_compiler
    def leave(self, call: LoggedCall, output: Any) -> None:
        call.outputs.extend(_marks(output))
        self.calls.append(call)


def is_layer(module: Any) -> bool:
    """Whether a call to it is one operation of PyTorch's."""
    forward = getattr(type(module), "forward", None)  # the class of a scripted module has none
    origin = getattr(forward, "__module__", None) or ""
    has_parts = origin.endswith((".container", ".transformer", ".module"))
    return origin.startswith("torch.nn.modules.") and (not has_parts)


def mark_of(tensor: Any) -> Mark:
    with private.untraced():  # a subclass must not notice
        node = tensor.grad_fn
        if node is not None:
            return Mark((private.node_number(node), tensor.output_nr), tensor.shape, tensor.dtype)
        # PyTorch refuses to swap a parameter that has a weak reference.
        key = (lambda: None) if isinstance(tensor, torch.nn.Parameter) else weakref.ref(tensor)
        return Mark(key, tensor.shape, tensor.dtype)


def _marks(value: Any) -> list[Mark]:
    if type(value) is tuple:
        return [mark for item in value[:_MOST_TENSORS] for mark in _marks(item)]
    try:
        return [mark_of(value)] if isinstance(value, torch.Tensor) else []
    except (RuntimeError, AttributeError):  # a nested tensor has no shape
        return []
