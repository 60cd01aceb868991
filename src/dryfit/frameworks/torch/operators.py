"""Watch every PyTorch function that the script calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.devices import MOVES, CpuFallback
from dryfit.frameworks.torch.translate import translate
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session

_TRACED_PROPERTIES = ("T", "mT", "data")
_TAKES_IDS = frozenset(
    {"embedding", "one_hot", "cross_entropy", "nll_loss", "gather", "scatter", "scatter_"}
)
_UNTRACED = frozenset(
    {"__set__", "size", "dim", "numel", "item", "is_floating_point", "__len__", "__bool__"}
    | {
        "backward",
        "grad",
        "__repr__",
        "__format__",
        "__hash__",
        "__deepcopy__",
        "_set_grad_enabled",
    }
)


def install(session: Session, _: Any) -> None:
    session.patches.after_import("torch._dynamo", functools.partial(_compile_nothing, session))
    fallback = CpuFallback(session)
    fallback.install()
    Tracer(session, fallback).__enter__()


def _compile_nothing(session: Session, dynamo: Any) -> None:
    """Compiled code would hide its operators from the tracer, and takes minutes to build."""
    with session.bookkeeping("making torch.compile run eagerly"):
        session.patches.wrap(dynamo, private.COMPILER_CONTEXT_MAKER, private.without_compiler)


class Tracer(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, session: Session, fallback: CpuFallback | None = None) -> None:
        super().__init__()
        self._session = session
        self._recorder = session.recorder
        self._fallback = fallback

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            name = getattr(getattr(function, "__self__", None), "__name__", "")
            if name not in _TRACED_PROPERTIES:
                return function(*args, **kwargs)
        elif name in _UNTRACED:
            return function(*args, **kwargs)
        if self._fallback and (name in MOVES or "device" in kwargs):
            function, args, kwargs = self._fallback.rewrite(name, function, args, kwargs)
        try:
            if name in _TAKES_IDS:
                self._fail_on_cpu_first(name, function, args, kwargs)
            result = function(*args, **kwargs)
        except Exception as error:
            if not self._recorder.in_whole_layer:
                with self._session.bookkeeping("describing a failed operator"):
                    self._session.failures.blame(error, self._failed_call(name, args, kwargs))
            raise
        if not self._recorder.thread.paused and not torch.jit.is_tracing():
            self._record(name, args, kwargs, result)
        return result

    def _record(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], result: Any
    ) -> None:
        outputs = [t for t in arrays.arrays_in(result) if not isinstance(t, torch.nn.Parameter)]
        if outputs:
            with self._session.bookkeeping("tracing a PyTorch operator"):
                call = translate(name, args, kwargs)
                unchanged = call.kind == "copy" and call.inputs and result is call.inputs[0]
                if not unchanged:
                    self._recorder.record(call, outputs)

    def _failed_call(self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Call:
        if name != "__setitem__":
            return translate(name, args, kwargs)
        tensor, index, value = args
        indexing = operator_kinds.index_call("indexing", tensor, index)
        try:
            region = tensor[index]
        except (IndexError, RuntimeError, TypeError):
            return indexing
        self._recorder.record(indexing, [region])
        return Call("assignment", "assign", [region, *arrays.arrays_in(value)])

    def _fail_on_cpu_first(
        self, name: str, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        """On a GPU a bad id trips an assert that names nothing and ruins the context."""
        if not any(isinstance(a, torch.Tensor) and _needs_id_check(a) for a in args):
            return
        call = translate(name, args, kwargs)
        ids = arrays.ids_of(call.inputs[call.kind == "loss"]) if call.attrs.has_limit else None
        if ids is not None and ids.outside(call.attrs.limit, call.attrs.allowed):
            leaves, layout = private.tree_flatten((args, dict(kwargs)))
            moved = [a.detach().cpu().clone() if torch.is_tensor(a) else a for a in leaves]
            cpu_args, cpu_kwargs = private.tree_unflatten(moved, layout)
            function(*cpu_args, **cpu_kwargs)


def _needs_id_check(tensor: Any) -> bool:
    return not (tensor.is_cpu or tensor.is_meta)
