"""The private parts of PyTorch that only hollow steps rely on."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules import module as _module

from dryfit.tracing.side_table import identity

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_unsafe_view = torch.ops.aten._unsafe_view.default._op
_hooks_of = operator.itemgetter(
    "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
)

broadcast = torch._C._infer_size
is_autocasting = torch._C._is_any_autocast_enabled


class DispatchMode:
    """Like `TorchDispatchMode`, which imports the compiler and is slow to enter."""

    supports_higher_order_operators = is_infra = False

    def __enter__(self) -> None:
        torch._C._push_on_torch_dispatch_stack(self)

    def __exit__(self, *_: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)


@contextmanager
def unobserved() -> Iterator[None]:
    """No mode sees what is done inside, nor does autograd."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
        torch._C._AutoDispatchBelowADInplaceOrView(),
    ):
        yield


def autocast_state() -> Any:
    return is_autocasting() and (torch.get_autocast_cpu_dtype(), torch.get_autocast_gpu_dtype())


def is_composite(op: Any) -> bool:
    """Whether it is written in terms of other operators, and has no kernel of its own."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    known = torch._C._dispatch_has_kernel(op.name())
    return bool(known and has(op.name(), _COMPOSITE) and not has(op.name(), "CPU"))


def decompose(op: Any, args: Any, kwargs: Any) -> Any:
    return op._op_dk(_COMPOSITE, *args, **kwargs)


def written_arguments(op: Any) -> tuple[tuple[int, str], ...]:
    arguments = enumerate(op._schema.arguments)
    return tuple((at, a.name) for at, a in arguments if a.alias_info and a.alias_info.is_write)


def share_memory(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(torch._C._is_alias_of(first, second))
    except RuntimeError:  # sparse
        return False


def alias(tensor: Any) -> Any:
    """A new tensor on the same memory. It is no leaf and no view, so it may be changed in place."""
    return _unsafe_view(tensor, tensor.shape)


def version_of(tensor: Any) -> int:
    """It rises with each change in place."""
    return int(tensor._version)


def is_built_in_container(module: Any) -> bool:
    return type(module).__module__.startswith("torch.nn.modules.") and bool(module._modules)


def state_of_built_in_layers(block: Any) -> Hashable:
    """All that a block's layers could act on; None if one is not built in, or has a hook."""
    if _module._global_forward_hooks or _module._global_forward_pre_hooks:
        return None
    state: list[Any] = []
    layers = [block]
    for layer in layers:
        own = vars(layer)
        if not type(layer).__module__.startswith("torch.nn.modules.") or any(_hooks_of(own)):
            return None
        layers += [child for child in own["_modules"].values() if child is not None]
        state += map(identity, own.values())
        for tensor in (*own["_parameters"].values(), *own["_buffers"].values()):
            if tensor is not None:
                state += (identity(tensor), tensor.shape, tensor.dtype, tensor.requires_grad)
    return tuple(state)
