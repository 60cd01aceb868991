"""Trace Keras's layers, losses and metrics, whatever the backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import Layer, Tensor
from dryfit.frameworks.keras import private, translate
from dryfit.tracing.failure.error_notes import chain, keep_frames, note_on
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.graph.scopes import Constructions
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, keras: Any) -> None:
    layers = Layers(session, on_torch=keras.backend.backend() == "torch")
    session.patches.wrap(keras.layers.Layer, "__init__", layers.note_construction)
    session.patches.wrap(keras.layers.Layer, "__call__", layers.call)
    session.patches.wrap(keras.losses.Loss, "__call__", layers.loss)
    session.patches.wrap(private.traceback_utils(keras), private.TRACEBACK_FILTER, keep_frames)
    for optimizer, method in private.optimizer_updates(keras):
        session.patches.wrap(optimizer, method, layers.update_weights)
    container, wrapper = private.metric_updates(keras)
    session.patches.wrap(container, "update_state", layers.metrics)
    if not private.is_legacy(keras):
        session.patches.wrap(wrapper, "update_state", layers.metric)
        session.patches.wrap(keras.Operation, "symbolic_call", layers.symbolic_operation)
        session.patches.wrap(private.variable_class(keras), "assign", layers.assign)
        session.patches.wrap(keras.layers.Layer, "load_own_variables", layers.load)
        session.patches.wrap(
            private.part(keras, "saving.saving_lib"), "_raise_loading_failure", layers.load_failed
        )
        session.recorder.recognisers.append(lambda array: _weight(array, keras))


class Layers:
    def __init__(self, session: Session, *, on_torch: bool) -> None:
        # `torch.compile` must not meet the recorder. Elsewhere it costs little beside a layer.
        self._always = not on_torch
        self._session = session
        self._recorder = session.recorder
        self._built = Constructions()
        self._layers: SideTable[Layer] = SideTable()

    def note_construction(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        """A wrong size is fixed where the layer was built, which no traceback shows."""
        self._built.note(layer)
        with self._recorder.paused():
            original(layer, *args, **kwargs)

    def describe(self, layer: Any) -> Layer:
        known = self._layers.get(layer)
        if known is not None:
            return known
        built_at, scopes = self._built.of(layer)
        arguments = translate.constructor_arguments(layer)
        name, kind = getattr(layer, "name", ""), type(layer).__name__
        built_in = translate.is_whole(layer) or kind == "InputLayer"
        return self._layers.set(layer, Layer(name, kind, built_at, arguments, built_in, scopes))

    def call(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._records(args):
            return original(layer, *args, **kwargs)
        inputs = arrays.arrays_in([*args, *kwargs.values()])
        if not inputs:
            return original(layer, *args, **kwargs)
        self._label_symbolic_inputs(inputs)
        with self._recorder.inside(self.describe(layer)):
            if translate.is_whole(layer):
                return self._as_one_operation(
                    lambda: original(layer, *args, **kwargs),
                    lambda: translate.layer_call(layer, inputs),
                )
            try:
                with self._recorder.standing_in(inputs):
                    output = original(layer, *args, **kwargs)
            except Exception as error:
                self._blame_model_input(error, layer, inputs)
                raise
            unknown = [a for a in arrays.arrays_in(output) if self._recorder.known(a) is None]
            with self._session.bookkeeping("tracing a Keras layer"):
                if unknown:
                    self._recorder.record(Call(type(layer).__name__, "other", inputs), unknown)
            return output

    def _records(self, args: Any) -> bool:
        wanted = self._always or self._recorder.active or _are_symbolic(args)
        return wanted and not self._recorder.thread.paused

    def _recognise_prediction(self, array: Any) -> None:
        """To build a loss or metric, Keras hands it a placeholder for the model's output."""
        if arrays.is_array(array) and self._recorder.known(array) is None:
            latest = next((t for t in reversed(self._recorder.outputs) if t.learned), None)
            if latest is not None and latest.shape == arrays.shape_of(array):
                self._recorder.bind(array, latest)

    def _as_one_operation(self, run: Callable[[], Any], describe: Callable[[], Any]) -> Any:
        session = self._session
        try:
            with session.recorder.whole_layer():
                output = run()
        except Exception as error:
            with session.bookkeeping("describing a failed Keras layer"):
                session.failures.blame(error, describe())
            raise
        with session.bookkeeping("tracing a Keras layer"):
            self._recorder.record(describe(), arrays.arrays_in(output))
        return output

    def _label_symbolic_inputs(self, inputs: list[Any]) -> None:
        for tensor in inputs:
            if hasattr(tensor, "_keras_history") and self._recorder.known(tensor) is None:
                origin = private.input_layer_of(tensor)
                if type(origin).__name__ == "InputLayer":
                    shape, layer = arrays.shape_of(tensor), self.describe(origin)
                    self._recorder.bind(tensor, Tensor(shape, role="data", layer=layer, fed=True))

    def _blame_model_input(self, error: Exception, model: Any, inputs: list[Any]) -> None:
        """Data that the model's Input does not describe is the fault, whichever layer trips."""
        with self._session.bookkeeping("describing a model's input"):
            declared = private.inputs_of(model)
            patterns = tuple(arrays.shape_of(tensor) for tensor in declared)
            shapes = [arrays.shape_of(tensor) for tensor in inputs]
            # A dictionary of inputs may come in another order than the model declares them.
            if len(patterns) != len(shapes) or all(translate.fits_any(s, patterns) for s in shapes):
                return
            order = [
                next((p for p in patterns if translate.fits_any(s, [p])), None) for s in shapes
            ]
            spare = iter(
                [pattern for pattern in patterns if pattern not in order] + [None] * len(order)
            )
            expects = tuple(next(spare) if pattern is None else pattern for pattern in order)
            culprit = declared[patterns.index(expects[order.index(None)] or patterns[0])]
            with self._recorder.inside(self.describe(private.input_layer_of(culprit))):
                op = self._recorder.op(
                    Call("the model's input", "layer", inputs, LayerCall(expects=expects))
                )
            for link in chain(error):
                note_on(link).op = op

    def symbolic_operation(
        self, original: Any, operation: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """`keras.ops` on symbolic tensors reaches no backend."""
        if self._recorder.thread.paused or hasattr(operation, "build"):
            return original(operation, *args, **kwargs)
        name = type(operation).__name__.lower()
        options = {
            key: getattr(operation, key) for key in ("axis", "axes") if hasattr(operation, key)
        }
        sizes = [getattr(operation, "newshape", ())]
        self._label_symbolic_inputs(arrays.arrays_in(args))
        return self._as_one_operation(
            lambda: original(operation, *args, **kwargs),
            lambda: operator_kinds.translate(name, [*args, *sizes], options),
        )

    def loss(
        self, original: Any, loss: Any, y_true: Any, y_pred: Any, *args: Any, **kwargs: Any
    ) -> Any:
        def run() -> Any:
            return original(loss, y_true, y_pred, *args, **kwargs)

        if not self._records(()):
            return run()
        self._recognise_prediction(y_pred)
        call = translate.loss_call(loss, y_true, y_pred)
        try:
            if call is not None:
                return self._as_one_operation(run, lambda: call)
            with self._recorder.standing_in(arrays.arrays_in([y_true, y_pred])):
                return run()
        except Exception as error:
            note_on(error).scoring = "loss"
            raise

    def metrics(self, original: Any, container: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(container, *args, **kwargs)
        except Exception as error:
            note_on(error).scoring = "metrics"
            pair = arrays.arrays_in(args[:2])
            if len(pair) == 2 and not self._recorder.thread.paused:
                call = translate.paired_call("the metric", pair[0], pair[1], {})
                self._session.failures.blame(error, call, fallback=True)
            raise

    def metric(self, original: Any, metric: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A built-in metric that fails is told by its name which encoding it wanted."""
        try:
            return original(metric, *args, **kwargs)
        except Exception as error:
            pair, name = arrays.arrays_in(args[:2]), type(metric).__name__
            built_in = "keras.src." in type(metric).__module__ and name != "MeanMetricWrapper"
            if built_in and len(pair) == 2 and not self._recorder.thread.paused:
                self._recognise_prediction(pair[1])
                call = translate.paired_call(name, pair[0], pair[1], {})
                self._session.failures.blame(error, call, fallback=True)
            raise

    def update_weights(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An optimizer's arithmetic is not traced, and a probe must not learn."""
        if self._session.probing:
            return None
        with self._recorder.paused():
            return original(*args, **kwargs)

    def assign(self, original: Any, variable: Any, value: Any) -> Any:
        try:
            return original(variable, value)
        except ValueError as error:
            if arrays.is_array(value):
                saved = Tensor(arrays.shape_of(value), role="saved", name=variable.path)
                own = Tensor(arrays.shape_of(variable), role="parameter", name=variable.path)
                note_on(error).op = self._recorder.op(Call("assign", "assign", [own, saved]))
            raise

    def load(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(layer, *args, **kwargs)
        except ValueError as error:
            self._mark_checkpoint(error, layer)
            raise

    def load_failed(self, original: Any, failures: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Keras gathers each layer's error and raises a summary in their place."""
        try:
            return original(failures, *args, **kwargs)
        except ValueError as error:
            for layer, cause in failures.values():
                self._mark_checkpoint(cause, layer)
                note_on(error).op = note_on(error).op or note_on(cause).op
            note_on(error).phase = "load"
            raise

    def _mark_checkpoint(self, error: Exception, layer: Any) -> None:
        note = note_on(error)
        if note.op is not None and note.op.kind == "assign":
            own = dataclasses.replace(note.op.inputs[0], layer=self.describe(layer))
            inputs = (own, note.op.inputs[1])
            note.op = dataclasses.replace(note.op, name="load", kind="checkpoint", inputs=inputs)
            note.phase = "load"


def _are_symbolic(args: Any) -> bool:
    """Building a model is traced even in real training, since it happens once."""
    first = args[0] if args else None
    return hasattr(first[0] if type(first) is list and first else first, "_keras_history")


def _weight(array: Any, keras: Any) -> Tensor | None:
    if not isinstance(array, keras.Variable):
        return None
    return Tensor(arrays.shape_of(array), role="parameter", name=array.name, learned=True)
