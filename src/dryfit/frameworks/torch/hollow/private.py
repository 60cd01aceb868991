"""The private parts of PyTorch that only hollow steps rely on."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules import module as _module

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_unsafe_view = torch.ops.aten._unsafe_view.default._op
_hooks_of = operator.itemgetter(
    "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
)
_BOOKKEEPING = vars(torch.nn.Module()).keys() - {"_modules", "_parameters", "_buffers"}

broadcast = torch._C._infer_size
without_modes = torch._C._DisableTorchDispatch
is_autocasting = torch._C._is_any_autocast_enabled


class DispatchMode:
    """Like `TorchDispatchMode`, which imports the compiler and is slow to enter."""

    supports_higher_order_operators = is_infra = False

    def __enter__(self) -> None:
        torch._C._push_on_torch_dispatch_stack(self)

    def __exit__(self, *_: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)


def slide_under(mode: DispatchMode) -> None:
    """Enter a mode as if before all the others, so that it outlasts them."""
    _push_modes([mode, *_pop_modes()])


def take_out(mode: DispatchMode) -> None:
    _push_modes([each for each in _pop_modes() if each is not mode])


def _pop_modes() -> list[Any]:
    """The lowest comes first."""
    depth = torch._C._len_torch_dispatch_stack()
    return [torch._C._pop_torch_dispatch_stack(None) for _ in range(depth)][::-1]


def _push_modes(modes: list[Any]) -> None:
    for mode in modes:
        torch._C._push_on_torch_dispatch_stack(mode)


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
    if not is_autocasting():
        return False
    if hasattr(torch, "get_autocast_dtype"):  # the older two warn on each call, which is slow
        return torch.get_autocast_dtype("cpu"), torch.get_autocast_dtype("cuda")
    return torch.get_autocast_cpu_dtype(), torch.get_autocast_gpu_dtype()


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


def memory_of(tensor: Any) -> int:
    """The same for tensors that share memory, while they live."""
    try:
        return int(tensor.untyped_storage()._cdata)
    except (RuntimeError, ValueError):  # sparse, or not yet built
        return id(tensor)


def alias(tensor: Any) -> Any:
    """A new tensor on the same memory. It is no leaf and no view, so it may be changed in place."""
    return _unsafe_view(tensor, tensor.shape)


def version_of(tensor: Any) -> int:
    """It rises with each change in place."""
    return int(tensor._version)


def has_children(module: Any) -> bool:
    return bool(module._modules)


def hooks_of(layers: list[Any]) -> list[Any]:
    """The tables that hold them, which stay the same objects."""
    own = [hooks for layer in layers for hooks in _hooks_of(vars(layer))]
    return [*own, _module._global_forward_hooks, _module._global_forward_pre_hooks]


def attributes_of(layer: Any) -> list[Any]:
    """Without its many tables of hooks."""
    return [value for name, value in vars(layer).items() if name not in _BOOKKEEPING]
