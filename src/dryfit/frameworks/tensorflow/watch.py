"""Watch real training in TensorFlow: record each graph as it is built, and read one that fails."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import tensorflow as tf

from dryfit.evidence.graph import Op, Stack, Tensor
from dryfit.evidence.plan import timer
from dryfit.frameworks.tensorflow import operators, private, side_effects
from dryfit.frameworks.tensorflow.translate import translate
from dryfit.tracing import frames
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call, Recorder
from dryfit.tracing.session import Session

_NODE = re.compile(r"\{\{node ([^}]+)\}\}")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def install(session: Session, _: Any) -> None:
    recorder = session.recorder
    record = operators.OpTracer(session, lambda graph: graph is not None).record

    def build_graph(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The callback would slow every eager op, so it is there only while a graph is built."""
        if not tf.executing_eagerly() or session.ending or private.has_op_callback(record):
            return original(*args, **kwargs)
        private.add_op_callback(record)
        try:
            with recorder.paused(False):
                return original(*args, **kwargs)
        finally:
            private.remove_op_callback(record)

    operators.prepare_for_failures(session)
    session.patches.wrap(private.func_graph, private.GRAPH_BUILDER, build_graph)
    recorder.recognisers.append(functools.partial(_graph_input, session))
    session.crash_readers.append(functools.partial(_read_crash, session))


def _graph_input(session: Session, array: Any) -> Tensor | None:
    """A graph's argument is data: the field of the step's batch that alone fits it."""
    if not tf.is_symbolic_tensor(array) or array.op.type not in ("Placeholder", "IteratorGetNext"):
        return None
    if any(array is captured for captured in getattr(array.graph, "internal_captures", ())):
        return None
    shape, dtype, step = arrays.shape_of(array), arrays.dtype_of(array), session.steps.current
    keys = [
        field.key
        for field in (step.delivery.batch.fields if step else ())
        if field.dtype == dtype and array.shape.is_compatible_with(field.shape)
    ]
    key = keys[0] if len(keys) == 1 else ""
    tensor = Tensor(shape, dtype, role="data", name=key, source=key, fed=True)
    session.recorder.bind(array, tensor)
    return tensor


def _read_crash(session: Session, error: BaseException, stack: list[FrameType]) -> None:
    notes = [*map(note_on, chain(error))]
    calls = [*filter(None, map(private.graph_call_in, stack))]
    if not calls or any(note.op or note.stage for note in notes):
        return
    names = {name for link in chain(error) for name in _NODE.findall(str(link))}
    is_late = timer(session.plan.budget.search_after_crash, session.now)
    try:
        _Evaluation(session.recorder, is_late, names).run(*calls[-1])
    except _Found as found:
        notes[0].op, notes[0].at = found.op, found.op.at


class _Found(Exception):
    def __init__(self, op: Op) -> None:
        self.op = op


class _Evaluation:
    """Runs a failed graph op by op, to learn the sizes and ids that it was built without.

    An op that could change anything is left out, with all that depends on it.
    """

    def __init__(self, recorder: Recorder, is_late: Callable[[], bool], names: set[str]) -> None:
        """`names` are those of the nodes that the error blames."""
        self._recorder, self._is_late, self._names = recorder, is_late, names
        self._values: dict[Tensor, Any] = {}  # of the tensors as the graph recorded them

    def run(self, graph: Any, inputs: Sequence[Any]) -> list[Any]:
        values = {id(symbol): value for symbol, value in zip(graph.inputs, inputs, strict=False)}
        ops = graph.get_operations()
        for position, op in enumerate(ops):
            given = [values.get(id(symbol)) for symbol in op.inputs]
            if op.name in self._names and op.type not in _CALLS:
                known = [s if v is None else v for s, v in zip(op.inputs, given, strict=True)]
                raise _Found(self._blamed(op, known, ops[position + 1 :]))
            if self._is_late():
                continue
            try:
                made = self._outputs(op, given)
            except tf.errors.InvalidArgumentError:
                raise _Found(self._blamed(op, given, ops[position + 1 :])) from None
            except tf.errors.OpError:  # such as a lack of memory
                continue
            values.update(zip(map(id, op.outputs), made, strict=False))
            for symbol in op.outputs:
                self._note(symbol, values.get(id(symbol)))
        return [values.get(id(symbol)) for symbol in graph.outputs]

    def _outputs(self, op: Any, given: list[Any]) -> list[Any]:
        if op.type in _CALLS:
            return self.run(private.graphs_called_by(op)[0], given)
        if op.type == "Placeholder" or any(value is None for value in given):
            return []
        if op.type == "Const":
            return [tf.constant(tf.get_static_value(op.outputs[0]), op.outputs[0].dtype)]
        if op.type in side_effects.RANDOM:
            return [tf.zeros(given[0], op.outputs[0].dtype)]
        return private.run_op(op, given) if op.outputs and side_effects.is_harmless(op) else []

    def _note(self, symbol: Any, value: Any) -> None:
        known = self._recorder.known(symbol)
        if known is None or not isinstance(value, tf.Tensor):
            return
        op = known.tensor.op
        # A layer that hands on its input has taken that tensor's place in the recorder.
        if op is not None and len(op.inputs) == 1 and op.inputs[0].shape == known.tensor.shape:
            if op.inputs[0] not in self._values:
                self._describe(op.inputs[0], tf.identity(value))
        self._describe(known.tensor, value)

    def _describe(self, recorded: Tensor, value: Any) -> None:
        op = recorded.op and self._with_values(recorded.op)
        self._recorder.bind(
            value, dataclasses.replace(recorded, shape=arrays.shape_of(value), op=op)
        )
        self._values[recorded] = value

    def _with_values(self, op: Op) -> Op:
        inputs = [self._values.get(tensor, tensor) for tensor in op.inputs]
        exact = self._recorder.op(Call(op.name, op.kind, inputs, op.attrs, op.at))
        return dataclasses.replace(op, inputs=exact.inputs)

    def _blamed(self, failed: Any, given: list[Any], later: Sequence[Any]) -> Op:
        """The built-in layer or loss that the op is part of, or else the op itself."""
        spoilt = set(map(id, failed.outputs))
        for op in later:
            if not spoilt.isdisjoint(map(id, op.inputs)):
                spoilt.update(map(id, op.outputs))
        symbols = (s for op in (failed, *later) for s in op.outputs if id(s) in spoilt)
        first = next(filter(None, map(self._recorder.known, symbols)), None)
        around = first.tensor.op if first else None
        is_own = any(map(self._recorder.known, failed.outputs))
        if around and (around.kind == "loss" or (around.layer and around.layer.built_in)):
            return self._with_values(around)
        attrs = {attr.name: failed.get_attr(attr.name) for attr in failed.op_def.attr}
        op = self._recorder.op(translate(failed.type, given, attrs)._replace(at=_lines_of(failed)))
        if around and is_own:
            return dataclasses.replace(op, at=around.at, layer=around.layer, library=around.library)
        return op


def _lines_of(op: Any) -> Stack:
    return frames.users_places((frame.filename, frame.lineno) for frame in reversed(op.traceback))
