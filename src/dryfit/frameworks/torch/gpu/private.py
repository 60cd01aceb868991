"""The private parts of PyTorch that only the stand-in GPU relies on."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch

DEFAULT_DEVICE_MODULE = "torch.utils._device"
CHECKPOINTING = "torch.utils.checkpoint"
# In that module: the constructor that is given the function to run again, and the older way.
RECOMPUTATION, REENTRANT_BACKWARD = "_CheckpointFrame.__init__", "CheckpointFunction.backward"
# It lists the devices on which an optimizer updates all of its weights in one call.
FOREACH_DEVICES = (sys.modules["torch.optim.optimizer"], "_get_foreach_kernels_supported_devices")

_Key = torch._C.DispatchKey
_libraries: list[Any] = []  # their kernels last as long as they do


def overloads(name: str) -> list[Any]:
    """Those that the dispatcher knows, and that write to no argument."""
    packet = getattr(torch.ops.aten, name)
    ops = (getattr(packet, overload) for overload in packet.overloads())
    return [
        op for op in ops if torch._C._dispatch_has_kernel(op.name()) and not op._schema.is_mutable
    ]


def under_autocast(op: Any, kernel: Callable[..., Any]) -> None:
    """Have the CPU's autocast call `kernel(op, ...)`, unless it has a rule of its own."""

    def call(*args: Any, **kwargs: Any) -> Any:
        without = torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_Key.AutocastCPU))
        with torch._C.DisableTorchFunction(), without:
            return kernel(op, *args, **kwargs)

    _register(op, call, "AutocastCPU")


def before_the_kernel(op: Any, kernel: Callable[..., Any]) -> None:
    """Call `kernel(compute, ...)` below autograd and every mode, where the arithmetic begins."""

    def call(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        rest = keys.remove(_Key.BackendSelect)
        with torch._C.DisableTorchFunction():
            return kernel(lambda *a, **k: op.redispatch(rest, *a, **k), *args, **kwargs)

    _register(op, call, "BackendSelect", with_keyset=True)


def _register(op: Any, call: Callable[..., Any], key: str, **options: Any) -> None:
    if not torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key):
        if not _libraries:
            _libraries.append(torch.library.Library("aten", "IMPL"))
        _libraries[0].impl(op, call, key, **options)
