"""Make the backward pass and the optimizer cheap on a replayed step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from dryfit.evidence.data import Field
from dryfit.evidence.run import Gap
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.replay import Model, RecordedOutput
from dryfit.tracing.data.feeds import loose_delivery
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

# An optimizer's first steps build its state, which checkpoints and schedulers read.
_REAL_UPDATES = 2
_FORWARD_ONLY = Gap("the backward pass of some computed steps, where it was PyTorch's own code")


class Gradients:
    def __init__(self, session: Session, models: SideTable[Model]) -> None:
        self.busy = 0  # inside a model or a backward pass, where no call is the outermost
        self.inspected = False  # differentiated by hand, or in step with other ranks: never replay
        self.policy = session.new_policy()  # for models that are never replayed
        self._session = session
        self._models = models
        self._updates: SideTable[int] = SideTable()
        self._optimized: SideTable[bool] = SideTable()
        self._last_norm: Any = None
        self._hooked = False

    def install(self) -> None:
        self._session.patches.wrap(torch.autograd, "backward", self._backward)
        self._session.patches.wrap(torch.autograd, "grad", self._grad)
        self._session.patches.wrap(torch.Tensor, "register_hook", self._note_hook)
        self._session.patches.wrap(torch.optim.Optimizer, "add_param_group", self._note_parameters)
        self._session.patches.wrap(torch.optim.Optimizer, "profile_hook_step", self._hook_step)
        self._session.patches.wrap(torch.optim.Optimizer, "zero_grad", _untraced)
        self._session.patches.wrap(torch.nn.utils, "clip_grad_norm_", self._clip)

    @contextmanager
    def occupied(self) -> Iterator[None]:
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1

    def updates(self, model: Model) -> bool:
        return any(self._optimized.get(parameter) for parameter in model.parameters)

    def needs_no_backward(
        self, model: Model, recording: RecordedOutput, fields: Sequence[Field], output: Any
    ) -> bool:
        """PyTorch's own derivatives fit whatever shapes the forward pass has accepted."""
        steps = self._session.steps
        step = steps.current
        if (
            step is None
            or step.forced
            or steps.compute_seconds < self._session.plan.budget.whole_steps
        ):
            return False
        if self.inspected or self._hooked or model.keeps_state or recording.policy.value_dependent:
            return False
        if model.backward_passes < _REAL_UPDATES or recording.output_shapes(fields) is None:
            return False
        if not private.has_only_built_in_derivatives(arrays.arrays_in(output)):
            return False
        steps.mark_forward_only()
        self._session.gap(_FORWARD_ONLY)
        return True

    def _note_hook(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The graph does not show the user's hooks, which may assume a shape."""
        self._hooked = True
        return original(*args, **kwargs)

    def _only_replayed(self) -> bool:
        step = self._session.steps.current
        return step is not None and (step.forward_only or (step.replayed and not step.computed))

    def _backward(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A replayed output has no graph, so the gradients are filled in."""
        if self.busy or self._session.steps.managed:
            return original(*args, **kwargs)
        step = self._differentiating()
        with self.occupied(), self._session.recorder.paused():
            result = original(*args, **kwargs)
        step.differentiated, step.error = True, None
        with self._session.bookkeeping("filling in gradients"), private.untraced():
            for _, model in self._models.items():
                if step.replayed or step.forward_only:
                    model.fill_in_gradients()
                else:
                    model.note_gradients()
        return result

    def _differentiating(self) -> Any:
        """A loop over bare tensors calls no module, so its steps are counted here."""
        session, step = self._session, self._session.steps.current
        if step is None or (step.differentiated and not step.sites):
            latest, outputs = session.feeds.latest, session.recorder.outputs
            unclaimed = latest if latest is not None and not latest.claimed else None
            step = session.steps.begin("train", unclaimed or loose_delivery(()))
            session.recorder.outputs = outputs
            session.steps.mark_computed()
        return step

    def _grad(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Gradients that feed the loss need the real graph."""
        self.inspected = True
        if not self.busy and not self._session.steps.managed:
            self._differentiating().differentiated = True
        with self.occupied():
            return original(*args, **kwargs)

    def _note_parameters(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        """A call to a model that no optimizer updates is not a training step."""
        original(optimizer, *args, **kwargs)
        for parameter in optimizer.param_groups[-1]["params"]:
            self._optimized.set(parameter, True)

    def _hook_step(self, original: Any, step: Callable[..., Any]) -> Any:
        """Every optimizer class passes its `step` through here once."""

        @functools.wraps(step)
        def skipping(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._step(step, optimizer, args, kwargs)

        return original(skipping)

    def _step(self, step: Any, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        closure = args[0] if args else kwargs.get("closure")
        loss = None
        if closure is not None:
            built_in = type(optimizer).__module__.startswith("torch.optim")
            if not built_in or isinstance(optimizer, torch.optim.LBFGS):
                self.inspected = True  # it may evaluate the closure many times
                return step(optimizer, *args, **kwargs)
            with torch.enable_grad():
                loss = closure()
            args, kwargs = (), {"closure": lambda: loss}
        updates = self._updates.get(optimizer) or 0
        if self._only_replayed() and updates >= _REAL_UPDATES:
            return loss
        self._updates.set(optimizer, updates + 1)
        with self._session.recorder.paused(), self.occupied():
            return step(optimizer, *args, **kwargs)

    def _clip(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Clipping reads every gradient, which costs more than the rest of a replayed step."""
        if self._last_norm is None or not self._only_replayed():
            with self._session.recorder.paused(), self.occupied():
                self._last_norm = original(*args, **kwargs)
        return self._last_norm.clone()


def _untraced(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Each `.grad` would pass through the tracer, which adds up in a replayed step."""
    with private.untraced():
        return original(*args, **kwargs)
