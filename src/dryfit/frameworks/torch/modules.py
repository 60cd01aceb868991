"""Trace calls to modules, and compute or replay each call to a model."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from dryfit.evidence.graph import Layer, Stack, Tensor
from dryfit.frameworks.torch import private, ranks, translate
from dryfit.frameworks.torch.gradients import Gradients
from dryfit.frameworks.torch.replay import Model
from dryfit.frameworks.torch.stepping import StepFinder
from dryfit.tracing import frames
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, _: Any) -> None:
    modules = Modules(session)
    session.patches.wrap(torch.nn.Module, "__init__", modules.note_construction)
    session.patches.wrap(torch.nn.Module, "__call__", modules.call)
    session.patches.wrap(torch.nn.Module, "load_state_dict", modules.blame_checkpoint)
    session.recorder.weight_of.append(modules.weight_of)
    modules.gradients.install()
    ranks.Ranks(session, modules.gradients).install()


class Modules:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._recorder = session.recorder
        self._built_at: SideTable[Stack] = SideTable()
        self._layers: SideTable[Layer] = SideTable()
        self._models: SideTable[Model] = SideTable()
        self._describer = Describer()
        self._step_finder = StepFinder(session)
        self._running: list[Any] = []
        self.gradients = Gradients(session, self._models)

    def note_construction(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
        """A wrong width is fixed where the layer was built, which no traceback shows."""
        self._built_at.set(module, frames.user_stack())
        original(module, *args, **kwargs)

    def call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        session = self._session
        elsewhere = threading.current_thread() is not threading.main_thread()
        if self._recorder.thread.paused or elsewhere:
            return original(module, *args, **kwargs)
        inner = self.gradients.busy or session.managed or ranks.is_wrapper(module)
        if inner or private.is_transforming():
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
        self.name_layers(module)
        return self._models.set(module, Model(module))

    def name_layers(self, module: Any) -> None:
        for name, part in module.named_modules():
            self._layer(part, name.replace(private.COMPILED_PREFIX, ""))
            # A copied layer was never constructed, so it takes the place of its owner.
            for child in part.children():
                if self._built_at.get(child) is None:
                    self._built_at.set(child, self._built_at.get(part) or ())

    def _layer(self, module: Any, name: str = "") -> Layer:
        known = self._layers.get(module)
        if known is not None:
            return known
        kind, built_at = type(module).__name__, self._built_at.get(module) or ()
        plumbing = isinstance(module, torch.nn.Sequential) or kind.endswith("Loss")
        built_in = is_built_in(module) and not plumbing
        arguments = translate.constructor_arguments(module) if built_in else {}
        return self._layers.set(module, Layer(name, kind, built_at, arguments, built_in))

    def _traced(
        self, original: Any, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if type(module).__module__.startswith("keras."):
            return original(module, *args, **kwargs)  # the Keras adapter names these
        whole = isinstance(module, translate.WHOLE_LAYERS) and is_built_in(module)
        self._running.append(module)
        try:
            with self._recorder.inside(self._layer(module)):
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
            with session.whole_layer():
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

    def weight_of(self, array: Any) -> Tensor | None:
        if not isinstance(array, torch.nn.Parameter):
            return None
        owner = self._running[-1] if self._running else None
        weights = private.own_parameters(owner) if owner is not None else {}
        name = next((name for name, weight in weights.items() if weight is array), "")
        return _weight(array, name, self._layer(owner) if name else None)

    def blame_checkpoint(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The error lists names and shapes as text; the layers behind them are known only here."""
        try:
            with self._recorder.paused():
                return original(module, *args, **kwargs)
        except RuntimeError as error:
            with self._session.bookkeeping("describing a checkpoint"):
                if pairs := self._misfits(module, args[0] if args else kwargs["state_dict"]):
                    note_on(error).phase = "load"
                    self._session.failures.blame(
                        error, Call("load_state_dict", "checkpoint", pairs)
                    )
            raise

    def _misfits(self, module: Any, saved: Mapping[str, Any]) -> list[Tensor]:
        pairs: list[Tensor] = []
        parts = dict(module.named_modules())
        for name, weight in module.state_dict().items():
            other = saved.get(name)
            if arrays.is_array(other) and arrays.shape_of(other) != arrays.shape_of(weight):
                path = name.rpartition(".")[0]
                layer = self._layer(parts[path], path) if path in parts else None
                stored = Tensor(arrays.shape_of(other), role="saved", name=name)
                pairs += [_weight(weight, name, layer), stored]
        return pairs


def _weight(array: Any, name: str, layer: Layer | None) -> Tensor:
    shape, dtype = arrays.shape_of(array), arrays.dtype_of(array)
    return Tensor(shape, dtype, role="parameter", name=name, layer=layer, learned=True)


def is_built_in(module: Any) -> bool:
    return bool(type(module).__module__.startswith("torch.nn."))


def is_plain(value: Any) -> bool:
    return value is None or isinstance(value, (bool, int, float, str, torch.device, torch.dtype))
