"""The backward pass and the optimizer, which most hollow steps leave out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch.utils.checkpoint import CheckpointError

from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.hollow.signatures import tensors_in
from dryfit.frameworks.torch.hollow.steps import HollowSteps
from dryfit.tracing.data.feeds import loose_delivery
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.stopping_rule import work_of_skipping
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable, identity
from dryfit.tracing.steps import Step

# Accelerate calls the two halves, which older releases of PyTorch lack.
_CLIPPING = ("clip_grad_norm_", "get_total_norm", "clip_grads_with_norm_")


class Gradients:
    def __init__(self, session: Session, models: SideTable[list[Any]]) -> None:
        self.busy = 0  # inside a model or a backward pass, where no call is the outermost
        self.hollow = HollowSteps.of(session)
        self._session = session
        self._models = models
        self._optimizers: SideTable[Hashable] = SideTable()  # their weights as the step began
        self._optimized: SideTable[bool] = SideTable()
        self._updated: SideTable[Hashable] = SideTable()  # each optimizer's weights, as they were
        self._calls_closure_once: SideTable[bool] = SideTable()
        self._zeros: SideTable[Any] = SideTable()  # for each weight that has had a gradient
        self._clipped: dict[str, Any] = {}  # what each clipping function last returned

    def install(self) -> None:
        patches, optimizer = self._session.patches, torch.optim.Optimizer
        watch = self._session.non_finite
        watch.weights["torch"] = self._real_weights
        watch.gradients = self._real_gradients
        patches.wrap(torch.autograd, "backward", self._backward)
        patches.wrap(torch.autograd, "grad", self._grad)
        patches.wrap(torch.Tensor, "register_hook", self._note_hook)
        patches.wrap(optimizer, "add_param_group", self._note_parameters)
        patches.wrap(optimizer, "profile_hook_step", self._hook_step)
        patches.wrap(optimizer, "zero_grad", _untraced)
        patches.wrap(torch.nn.Module, "zero_grad", _untraced)
        for name in _CLIPPING:
            if hasattr(torch.nn.utils, name):
                patches.wrap(torch.nn.utils, name, functools.partial(self._clip, name))

    @contextmanager
    def occupied(self) -> Iterator[None]:
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1

    def updates(self, parameters: Sequence[Any]) -> bool:
        return any(self._optimized.get(parameter) for parameter in parameters)

    def state_of_weights(self) -> Hashable:
        """Called as each step begins."""
        known = [optimizer for optimizer, _ in self._optimizers.items()]
        return tuple(self._optimizers.set(optimizer, _state_of(optimizer)) for optimizer in known)

    def _note_hook(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The graph does not show the user's hooks, which may assume a shape."""
        self.hollow.always_builds_graph = True
        return original(*args, **kwargs)

    @contextmanager
    def _running_pytorchs_own(self) -> Iterator[None]:
        """A backward pass or an update: computed or hollow as the step is, and never recorded."""
        hollow = self.hollow
        if hollow.has_been_active and not hollow.active:
            with private.untraced():
                self._fill_what_hollow_steps_left()
        skipping = hollow.calls.operators if hollow.active else nullcontext()
        with self.occupied(), self._session.recorder.paused(), skipping:
            yield

    def _fill_what_hollow_steps_left(self) -> None:
        states = [list(optimizer.state.values()) for optimizer, _ in self._optimizers.items()]
        for tensor in (*(weight.grad for weight in self._weights()), *arrays.arrays_in(states)):
            if torch.is_tensor(tensor):
                marks.fill(tensor)

    def _real_weights(self) -> Iterator[Any]:
        return iter(()) if self.hollow.lacks_weights else self._weights()

    def _real_gradients(self) -> Iterator[Any]:
        """The memory of those that hollow steps left may hold anything."""
        gradients = (w.grad for w in self._real_weights() if w.is_leaf and w.grad is not None)
        return (gradient for gradient in gradients if marks.mark_of(gradient) < marks.EMPTY)

    def _weights(self) -> Iterator[Any]:
        for _, parameters in self._models.items():
            yield from parameters
        yield from (parameter for parameter, _ in self._optimized.items())

    @property
    def _has_no_graph(self) -> bool:
        return self.hollow.active and not self.hollow.calls.builds_graph

    def _backward(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        if self.busy or self._session.steps.managed:
            return original(*args, **kwargs)  # type: ignore[no-any-return]
        step, is_done = self._differentiating(), False
        if not self._has_no_graph:
            with self._session.bookkeeping("looking at a backward pass"), private.untraced():
                outputs = tensors_in((*args[:1], kwargs.get("tensors")))
                self.hollow.always_builds_graph |= private.runs_users_derivatives(outputs)
            # A second forward pass gets other stand-ins, which may route tokens in another way.
            with suppress(*[CheckpointError] * step.guessed), self._running_pytorchs_own():
                original(*args, **kwargs)
                is_done = True
        step.differentiated, step.error = True, None
        with self._session.bookkeeping("filling in gradients"), private.untraced():
            (self._note_gradients if is_done else self._fill_in_gradients)()
        return None

    def _note_gradients(self) -> None:
        for weight in self._weights():
            if weight.is_leaf and weight.grad is not None:
                # An old dense one may have been added to. A sparse one takes little room.
                self._zeros.set(weight, weight.grad if weight.grad.is_sparse else None)

    def _fill_in_gradients(self) -> None:
        known = list(self._zeros.items())
        # Every step goes over the weights a few times, even where whole blocks are skipped.
        self._session.stopping.count(work_of_skipping(len(known)))
        for weight, zeros in known:
            if weight.grad is None and weight.requires_grad:
                if zeros is not None and zeros.shape == weight.shape:
                    with suppress(RuntimeError):  # it has moved, or changed its dtype, since
                        weight.grad = zeros
                        continue
                if marks.is_plain(weight):
                    weight.grad = self._zeros.set(
                        weight, marks.Outline.of(weight).make(marks.GRADIENT)
                    )

    def _differentiating(self) -> Step:
        """A loop over bare tensors calls no module, so its steps are counted here."""
        session, step = self._session, self._session.steps.current
        if step is None or (step.differentiated and not step.sites):
            latest, outputs = session.feeds.latest, session.recorder.outputs
            unclaimed = latest if latest is not None and not latest.claimed else None
            step = session.steps.begin("train", unclaimed or loose_delivery(()))
            session.recorder.outputs = outputs
            session.steps.mark_computed()
        return step

    def _grad(self, original: Any, /, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Gradients that feed the loss need the whole graph."""
        if self._session.steps.managed or self._session.recorder.thread.paused:
            return original(outputs, inputs, *args, **kwargs)
        self.hollow.always_builds_graph = True
        if not self.busy:
            self._differentiating().differentiated = True
        if self._has_no_graph:  # the first such call has come late
            wanted = tensors_in((inputs if torch.is_tensor(inputs) else [*inputs],))
            return tuple(torch.rand_like(tensor).requires_grad_() for tensor in wanted)
        with self._running_pytorchs_own():
            return original(outputs, inputs, *args, **kwargs)

    def _note_parameters(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        """A call to a model that no optimizer updates is not a training step."""
        original(optimizer, *args, **kwargs)
        self._optimizers.set(optimizer, None)
        for parameter in optimizer.param_groups[-1]["params"]:
            self._optimized.set(parameter, True)

    def _hook_step(self, original: Any, step: Callable[..., Any]) -> Any:
        """Every optimizer class passes its `step` through here once."""

        @functools.wraps(step)
        def skipping(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._step(step, optimizer, args, kwargs)

        return original(skipping)

    def _step(self, step: Any, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        closure, loss = args[0] if args else kwargs.get("closure"), None
        if callable(closure):
            if not self._calls_closure_once.get(optimizer):
                return self._step_counting_calls(step, optimizer, closure, args, kwargs)
            with torch.enable_grad():
                loss = closure()
            args, kwargs = _with_closure(lambda: loss, args, kwargs)
        with private.untraced():
            state = self._optimizers.get(optimizer) or _state_of(optimizer)
        if self.hollow.active and self._updated.get(optimizer) == state:
            return loss
        self._updated.set(optimizer, state)
        with self._running_pytorchs_own():
            return step(optimizer, *args, **kwargs)

    def _step_counting_calls(
        self, step: Any, optimizer: Any, closure: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        calls: list[None] = []

        def counted() -> Any:
            calls.append(None)
            return closure()

        if isinstance(optimizer, torch.optim.LBFGS):
            self.hollow.compute_all("LBFGS chooses its steps by the values of the loss")
        args, kwargs = _with_closure(counted, args, kwargs)
        result = step(optimizer, *args, **kwargs)
        is_once = len(calls) == 1 and not isinstance(optimizer, torch.optim.LBFGS)
        self._calls_closure_once.set(optimizer, is_once)
        return result

    def _clip(self, name: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Clipping takes two operators for each weight, and cannot fail on a shape."""
        if name not in self._clipped or not self.hollow.active:
            with self._running_pytorchs_own():
                self._clipped[name] = original(*args, **kwargs)
        return None if self._clipped[name] is None else self._clipped[name].clone()


def _state_of(optimizer: Any) -> Hashable:
    groups = optimizer.param_groups
    return tuple((identity(p), p.shape, p.requires_grad) for g in groups for p in g["params"])


def _with_closure(closure: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return ((closure, *args[1:]), kwargs) if args else (args, {**kwargs, "closure": closure})


def _untraced(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Each `.grad` would pass through the tracer, which adds up in a hollow step."""
    with private.untraced():
        return original(*args, **kwargs)
