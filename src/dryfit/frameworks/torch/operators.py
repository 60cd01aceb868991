"""Watch every PyTorch function that the script calls."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.gpu.ids import TAKES_IDS, fail_on_cpu_first
from dryfit.frameworks.torch.gpu.moves import MOVES, WHEREABOUTS, Moves
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.hollow.calls import READS
from dryfit.frameworks.torch.hollow.signatures import tensors_in
from dryfit.frameworks.torch.hollow.steps import HollowSteps
from dryfit.frameworks.torch.translate import translate
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session

_TRACED_PROPERTIES = frozenset(("T", "mT", "data"))
_CREATES = frozenset(("empty", "zeros", "rand", "randn"))
_UNTRACED = frozenset(
    "size dim numel is_floating_point is_complex is_contiguous stride element_size __len__ "
    "__hash__ backward grad _set_grad_enabled _record_function_enter_new "
    "_record_function_exit._RecordFunction".split()
)


def install(session: Session, _: Any) -> None:
    session.patches.after_import("torch._dynamo", functools.partial(_compile_nothing, session))
    moves = Moves(session)
    moves.install()
    tracer = Tracer(session, moves)
    for kind in (torch.ScriptMethod, torch.jit.ScriptFunction):
        session.patches.wrap(kind, "__call__", tracer.call_scripted)
    tracer.__enter__()


def _compile_nothing(session: Session, dynamo: Any) -> None:
    """Compiled code would hide its operators from the tracer, and takes minutes to build."""
    with session.bookkeeping("making torch.compile run eagerly"):
        session.patches.wrap(dynamo, private.COMPILER_CONTEXT_MAKER, private.without_compiler)
        private.keep_modes_across_compiled_calls(session.patches)


class Tracer(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, session: Session, moves: Moves) -> None:
        super().__init__()
        self._session = session
        self._recorder = session.recorder
        self._moves = moves
        self._hollow = HollowSteps.of(session)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")  # type: ignore[attr-defined]
            if name == "grad" and self._hollow.active:
                return self._gradient_of(args[0])
            if name not in _TRACED_PROPERTIES:
                if self._moves.pretends and name in WHEREABOUTS:
                    return self._moves.whereabouts(name, function, args[0])
                return function(*args)
        elif name in _UNTRACED:
            return function(*args, **kwargs)
        elif name == "__set__":
            return None if self._would_spoil_a_weight(function, *args) else function(*args)
        if name in MOVES or (kwargs and ("device" in kwargs or "pin_memory" in kwargs)):
            function, args, kwargs = self._moves.rewrite(name, function, args, kwargs)
        try:
            if name in TAKES_IDS:
                fail_on_cpu_first(name, function, args, kwargs)
            result, is_hollow = self._run(function, name, args, kwargs)
        except Exception as error:
            if not self._recorder.in_whole_layer:
                with self._session.bookkeeping("describing a failed operator"):
                    self._recorder.catch_up()
                    self._session.failures.blame(error, self._failed_call(name, args, kwargs))
            raise
        if type(result) is float:
            self._session.non_finite.saw_number(result)
        if name in READS:
            self._hollow.calls.reads += 1
            return result
        if self._recorder.thread.paused or private.is_tracing():
            return result
        if self._hollow.active and (is_hollow or self._is_mid_step(args)):
            is_one = isinstance(result, Tensor) and result.layout is torch.strided
            if not is_one or result.is_cpu:  # on a GPU, memory that is kept is really taken
                is_free = is_hollow and self._hollow.lacks_weights  # it lies in the arena
                size = result.nbytes if is_one and not is_free else 0
                self._hollow.computed_elements += 0 if is_hollow else size // 4
                noted = (name, args, kwargs, result)
                self._hollow.backlog.add(name, size, sys._getframe(1), self._record, noted)
                return result
        self._record(name, args, kwargs, result)
        return result

    def call_scripted(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """TorchScript calls its operators natively, so the call stands for them all."""
        if not self._hollow.active or self._recorder.thread.paused or private.is_transforming():
            return original(*args, **kwargs)
        with private.untraced():
            return self._hollow.calls.skipping(original, args, kwargs)

    def _run(self, function: Any, name: str, args: Any, kwargs: Any) -> tuple[Any, bool]:
        """The result, and whether the call was given anything hollow."""
        hollow, recorder = self._hollow, self._recorder
        if not hollow.has_been_active or (recorder.thread.paused and not recorder.in_whole_layer):
            if name in _CREATES:
                hollow.before_creating(args)
            return function(*args, **kwargs), False
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        found = [*map(marks.mark_of, tensors)]
        if marks.EXACT in found and hollow.calls.in_a_model:
            for at, tensor in enumerate(tensors):
                if type(tensor) is Parameter and not found[at]:
                    found[at] = marks.mark_weight(tensor)
        if not any(found):
            return function(*args, **kwargs), False
        if hollow.active and not self._session.steps.managed and not private.is_transforming():
            return hollow.calls.run(function, name, args, kwargs, tensors, found), True
        for tensor in tensors:
            marks.fill(tensor)
        return function(*args, **kwargs), False

    def _is_mid_step(self, args: tuple[Any, ...]) -> bool:
        """Elsewhere, operations on data are recorded at once: they show which batch comes next."""
        step = self._session.steps.current
        if self._hollow.calls.in_a_model or step is None:
            return True
        has_newer_batch = self._session.feeds.latest is not self._hollow.latest_batch
        if step.differentiated or has_newer_batch:
            return False
        return step.trains or self._hollow.backlog.has_just_made(args)

    def _gradient_of(self, tensor: Any) -> Any:
        """The backward pass that would have given an input its gradient may have been left out."""
        step, gradient = self._session.steps.current, tensor.grad
        if gradient is not None or type(tensor) is not Tensor:
            return gradient
        is_kept = tensor.requires_grad and (tensor.is_leaf or tensor.retains_grad)
        if is_kept and marks.is_plain(tensor) and not private.is_transforming():
            if step is not None and step.differentiated and not self._hollow.calls.builds_graph:
                return marks.Outline.of(tensor.detach().contiguous()).make(marks.GRADIENT)
        return gradient

    def _would_spoil_a_weight(self, setter: Any, tensor: Any, value: Any) -> bool:
        """As `weight.data = weight - rate * weight.grad` would, with stand-in values."""
        if not self._hollow.active or getattr(setter.__self__, "__name__", "") != "data":
            return False
        if not torch.is_tensor(value) or marks.mark_of(tensor) != marks.WEIGHT:
            return False
        is_alike = (value.shape, value.dtype) == (tensor.shape, tensor.dtype)
        return is_alike and marks.mark_of(value) > marks.WEIGHT

    def _record(
        self, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any], result: Any
    ) -> None:
        outputs = [t for t in arrays.arrays_in(result) if not isinstance(t, Parameter)]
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
