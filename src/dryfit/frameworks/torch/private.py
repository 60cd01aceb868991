"""Every private part of PyTorch that dryfit relies on."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import torch
from torch._utils import ExceptionWrapper
from torch.nn.modules import module as _module
from torch.nn.modules._functions import BackwardHookFunction
from torch.nn.modules.batchnorm import _NormBase as NormBase
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.data._utils.fetch import _IterableDatasetFetcher as StreamFetcher
from torch.utils.data._utils.fetch import _MapDatasetFetcher as MapFetcher
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter as LoaderIterator

from dryfit.patching.patches import Patches
from dryfit.tracing import frames

__all__ = [
    "ExceptionWrapper",
    "LoaderIterator",
    "MapFetcher",
    "NormBase",
    "StreamFetcher",
    "pin_memory",
    "tree_flatten",
    "tree_unflatten",
]

P = ParamSpec("P")
T = TypeVar("T")

COMPILER_CONTEXT_MAKER = "eval_frame._optimize"
RESTART, NEXT_INDEX = "_reset", "_next_index"  # methods of a `LoaderIterator`
COMPILED_PREFIX = "_orig_mod."
CONVERSION = "_apply"  # the method behind a module's `to`, `half` and `to_empty`
THREAD_START = (threading.Thread, "_bootstrap_inner")  # modes are kept for each thread

# Inside this, reading a tensor's shape does not go through the tracer.
untraced = torch._C.DisableTorchFunction
is_tracing = torch._C._is_tracing
_transform = torch._C._functorch.peek_interpreter_stack


def runs_users_derivatives(outputs: list[Any]) -> bool:
    """Whether their graph holds a function or a module's backward hook that the user wrote."""
    pending = [output.grad_fn for output in outputs if output.grad_fn is not None]
    seen = set(pending)
    while pending:
        node = pending.pop()
        function = getattr(node, "_forward_cls", None)
        if function is BackwardHookFunction or (function and frames.is_users(function.backward)):
            return True
        earlier = {before for before, _ in node.next_functions if before is not None} - seen
        seen |= earlier
        pending += earlier
    return False


def has_parts(module: Any) -> bool:
    return bool(module._parameters or module._modules)


def own_parameters(module: Any) -> dict[str, Any]:
    return dict(module._parameters)


def is_transforming() -> bool:
    """Whether tensors are stand-ins: under vmap, grad, jit.trace or export."""
    return bool(_transform() is not None or is_tracing() or torch.compiler.is_compiling())


def collectives() -> list[str]:
    """The methods through which Python code talks to other ranks."""
    kinds = ("reduce", "gather", "scatter", "alltoall", "broadcast", "barrier", "send", "recv")
    return [name for name in vars(torch.distributed.ProcessGroup) if any(k in name for k in kinds)]


def to_own_device(wrapper: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """What DDP does to the inputs of a module on a GPU."""
    if not wrapper.device_ids:
        return args, kwargs
    device = torch.device(wrapper.device_type, wrapper.device_ids[0])
    moved, moved_kwargs = torch.distributed.utils._to_kwargs(args, kwargs, device, False)
    return moved[0], moved_kwargs[0]


def pop_own_mode() -> Any:
    """Take dryfit's function mode off the stack, if it is on top. Tensor subclasses still work."""
    depth = torch._C._len_torch_function_stack()
    top = torch._C._get_function_stack_at(depth - 1) if depth else None
    is_own = type(top).__module__.startswith("dryfit.")
    return torch._C._pop_torch_function_stack() if is_own else None


def push_mode(mode: Any) -> None:
    torch._C._push_on_torch_function_stack(mode)


def hands_batches_on(iterator: Any) -> bool:
    """Whether what its fetcher returns reaches `LoaderIterator.__next__` untouched."""
    methods = (type(iterator).__next__, type(iterator)._next_data)
    return all(method.__module__.startswith(("torch.", "torchdata.")) for method in methods)


def start_one_worker_at_most(iterator: Any) -> None:
    """For a pass of two batches. Call it before the workers start."""
    if type(iterator).__module__ == LoaderIterator.__module__ and not iterator._persistent_workers:
        iterator._num_workers = min(iterator._num_workers, 1)


def dataset_of(iterator: Any) -> Any:
    return iterator._dataset


def collate_of(iterator: Any) -> Any:
    return iterator._collate_fn


def set_collate(iterator: Any, collate: Any) -> None:
    iterator._collate_fn = collate


def unwrap_batches(iterator: Any, unwrap: Callable[[Any], Any]) -> None:
    iterator._next_data = lambda next_data=iterator._next_data: unwrap(next_data())


def call_in(frame: FrameType) -> tuple[Any, Any, Any] | None:
    """The module that a frame of PyTorch's is calling, with its arguments."""
    if frame.f_code is not _module.Module._call_impl.__code__:
        return None
    names = frame.f_locals
    return names["self"], names["args"], names["kwargs"]


def member(module: Any, name: str) -> Any:
    """A module's parameter, buffer or child, found without running its `__getattr__`."""
    tables = (vars(module).get(table, {}) for table in ("_parameters", "_buffers", "_modules"))
    return next((table[name] for table in tables if name in table), None)


def node_number(node: Any) -> int:
    """Autograd numbers its nodes in the order in which they are made."""
    return int(node._sequence_nr())


def node_output(node: Any, slot: int) -> Any:
    """Something with the `shape` and `dtype` of one result of the node's forward operation."""
    return node._input_metadata[slot]


def node_setting(node: Any, name: str) -> Any:
    """A number that the forward operation was given. Never ask for a tensor: that runs hooks."""
    value = getattr(node, f"_saved_{name}", None)
    if isinstance(value, tuple):
        return tuple(map(_signed, value))
    return _signed(value) if type(value) is int else value


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def failed_node_in(frame: FrameType) -> Any:
    """The node of the compiler's graph whose result a frame was working out, or None."""
    code = frame.f_code
    is_compilers = code.co_name == "get_fake_value" and "_dynamo" in code.co_filename
    return frame.f_locals["node"] if is_compilers else None


def without_compiler(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The context from which `torch.compile` makes its wrappers, set to leave every frame alone."""
    context = original(*args, **kwargs)
    context.callback, context.fullgraph = None, False
    return context


def keep_modes_across_compiled_calls(patches: Patches) -> None:
    """Their wrapper puts back the dispatcher's keys, though a mode has come or gone inside."""

    @contextlib.contextmanager
    def guard(original: Any, /, *args: Any) -> Iterator[None]:
        had_modes = bool(torch._C._len_torch_dispatch_stack())
        try:
            with original(*args):
                yield
        finally:
            if had_modes != bool(torch._C._len_torch_dispatch_stack()):
                for key in (torch._C.DispatchKey.Python, torch._C.DispatchKey.PythonTLSSnapshot):
                    torch._C._dispatch_tls_set_dispatch_key_included(key, not had_modes)

    patches.wrap(torch._C, "_ForceDispatchKeyGuard", guard)


def is_compiled(value: Any) -> bool:
    """Whether `torch.compile` has wrapped this module or function."""
    return "_torchdynamo_orig_callable" in getattr(value, "__dict__", ())


def never_compile(functions: Iterable[Any], dynamo: Any) -> None:
    """Have the compiler pass over these frames, as it does over PyTorch's own."""
    for function in functions:
        dynamo.eval_frame.skip_code(function.__code__)


def outside_compiler(function: Callable[P, T]) -> Callable[P, T]:
    """Like `torch.compiler.disable`, which would import the compiler."""
    switch = torch._C._dynamo.eval_frame.set_eval_frame

    @functools.wraps(function)
    def unseen(*args: P.args, **kwargs: P.kwargs) -> T:
        before = switch(None)
        try:
            return function(*args, **kwargs)
        finally:
            switch(before)

    return unseen
