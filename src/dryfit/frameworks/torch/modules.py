"""Trace calls to modules, and compute or replay each call to a model."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from dryfit.evidence.graph import Tensor
from dryfit.frameworks.torch import private, ranks, translate
from dryfit.frameworks.torch.gradients import Gradients
from dryfit.frameworks.torch.layers import ModuleLayers, is_built_in, weight_of
from dryfit.frameworks.torch.replay import Model
from dryfit.frameworks.torch.stepping import StepFinder
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, _: Any) -> None:
    modules = Modules(session)
    session.patches.wrap(torch.nn.Module, "__call__", modules.call)
    session.recorder.recognisers.append(modules.weight)
    modules.gradients.install()
    ranks.Ranks(session, modules.gradients).install()


class Modules:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._recorder = session.recorder
        self._layers = ModuleLayers(session)
        self._models: SideTable[Model] = SideTable()
        self._describer = Describer()
        self._step_finder = StepFinder(session)
        self._running: list[Any] = []
        self.gradients = Gradients(session, self._models)

    def call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        session = self._session
        elsewhere = threading.current_thread() is not threading.main_thread()
        if self._recorder.thread.paused or elsewhere:
            return original(module, *args, **kwargs)
        inner = self.gradients.busy or session.steps.managed or ranks.is_wrapper(module)
        if inner or private.is_compiled(module) or private.is_transforming():
            return self._traced(original, module, args, kwargs)
        chosen = None
        with session.bookkeeping("choosing whether to replay"), private.untraced():
            chosen = self._choose(module, args, kwargs)
        if chosen is None:
            return self._traced(original, module, args, kwargs)
        model, recording, fields, inputs, choice, replayed = chosen
        if replayed is not None:
            return replayed[0]
        with private.untraced():
            state = model.state(module)
        policy = recording.policy if recording else self.gradients.policy
        with policy.computing(choice, fields), self.gradients.occupied():
            output = self._traced(original, module, args, kwargs)
        with session.bookkeeping("keeping a model's output"), private.untraced():
            model.calls += 1
            model.keeps_state |= model.calls > 1 and state != model.state(module)
            if recording is not None:
                recording.keep(fields, output)
                if self.gradients.needs_no_backward(model, recording, fields, output):
                    return recording.replay(recording.output_shapes(fields), inputs)
        return output

    def _choose(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """None unless this is a model; else how to run it, with its output if replayed."""
        model = self._models.get(module) or self._meet(module)
        given = arrays.by_position_and_name(args, kwargs)
        inputs = [a for a in arrays.arrays_in(given) if isinstance(a, torch.Tensor)]
        if not model.parameters:
            return None
        step = self._step_finder.step(module, given, inputs)
        if torch.is_grad_enabled() and self.gradients.updates(model):
            self._session.steps.mark_training()
        fields = self._describer.fields(given, "input")
        leaves = [leaf for _, leaf in arrays.leaves(given)]
        # An object of the user's own may hide tensors whose shapes are unknown.
        visible = inputs and all(arrays.is_array(a) or is_plain(a) for a in leaves)
        recording = model.recording(self._session, module, leaves) if visible else None
        if recording is None or self.gradients.inspected:
            return model, recording, fields, inputs, "needed", None
        choice = recording.policy.choose(step, fields)
        shapes = recording.output_shapes(fields) if choice == "replay" else None
        if shapes is None:
            return model, recording, fields, inputs, choice, None
        recording.policy.replaying(fields)
        return model, recording, fields, inputs, choice, [recording.replay(shapes, inputs)]

    def _meet(self, module: Any) -> Model:
        self._layers.name_layers(module)
        return self._models.set(module, Model(module))

    def _traced(
        self, original: Any, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if type(module).__module__.startswith("keras."):
            return original(module, *args, **kwargs)  # the Keras adapter names these
        whole = isinstance(module, translate.WHOLE_LAYERS) and is_built_in(module)
        self._running.append(module)
        try:
            with self._recorder.inside(self._layers.describe(module)):
                return self._run(original, module, args, kwargs, whole)
        finally:
            self._running.pop()

    def _run(
        self,
        original: Any,
        module: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        whole: bool,
    ) -> Any:
        session = self._session
        try:
            if not whole:
                return original(module, *args, **kwargs)
            with session.recorder.whole_layer():
                output = original(module, *args, **kwargs)
        except Exception as error:
            with session.bookkeeping("describing a failed layer"):
                if call := translate.layer_call(module, args, kwargs):
                    session.failures.blame(error, call)
            raise
        with session.bookkeeping("tracing a layer"):
            if call := translate.layer_call(module, args, kwargs):
                self._recorder.record(call, arrays.arrays_in(output))
        return output

    def weight(self, array: Any) -> Tensor | None:
        if not isinstance(array, torch.nn.Parameter):
            return None
        owner = self._running[-1] if self._running else None
        weights = private.own_parameters(owner) if owner is not None else {}
        name = next((name for name, weight in weights.items() if weight is array), "")
        return weight_of(array, name, self._layers.describe(owner) if name else None)


def is_plain(value: Any) -> bool:
    return value is None or isinstance(value, (bool, int, float, str, torch.device, torch.dtype))
