"""Watch TensorFlow's ops as they run eagerly, or are traced for a probe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import tensorflow as tf

from dryfit.evidence.attributes import Lookup, Wants
from dryfit.evidence.graph import Tensor
from dryfit.frameworks.tensorflow import private
from dryfit.frameworks.tensorflow.translate import loss_call, translate
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.failure.error_notes import keep_frames
from dryfit.tracing.failure.expression import arguments_of
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session

_UNTRACED = frozenset({"Const", "Placeholder", "Shape", "Size", "Rank", "NoOp", "_EagerConst"})
# These check shapes in Python, and flatten their operands before any op sees them.
_LOSSES: dict[str, Wants] = {
    "sparse_softmax_cross_entropy_with_logits": "ids",
    "sparse_softmax_cross_entropy_with_logits_v2": "ids",
    "softmax_cross_entropy_with_logits_v2": "one-hot",
    "sigmoid_cross_entropy_with_logits": "same",
}


def install(session: Session, _: Any) -> None:
    tracer = OpTracer(session, lambda graph: graph is None or session.probing)
    private.add_op_callback(tracer.record)
    prepare_for_failures(session)


def prepare_for_failures(session: Session) -> None:
    session.patches.wrap(private.traceback_utils, private.TRACEBACK_FILTER, keep_frames)
    session.patches.wrap(private.autograph, private.CONVERTER, _map_generated_lines)
    session.failures.extractors.append(_failed_call)
    session.recorder.recognisers.append(_variable)


class OpTracer:
    def __init__(self, session: Session, is_wanted: Callable[[object], bool]) -> None:
        """`is_wanted` is asked about an op's graph, which is None for one that runs eagerly."""
        self._is_wanted = is_wanted
        self._session = session
        self._recorder = session.recorder

    def record(
        self,
        op: str | bytes,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        outputs: Sequence[Any],
        op_name: object = None,
        graph: object = None,
    ) -> None:
        session = self._session
        if op == "ReadFile" and session.ending and graph is None:
            session.files.note(inputs[0].numpy())
        if self._recorder.thread.paused or not outputs:
            return
        name = op.decode() if isinstance(op, bytes) else op
        if name in _UNTRACED or not self._is_wanted(graph):
            return
        with session.bookkeeping("tracing a TensorFlow op"):
            if name == "ReadVariableOp":
                self._recorder.bind(outputs[0], _weight(outputs[0]))
            elif name == "ResourceGather":
                self._recorder.record(_embedding(inputs), outputs)
            elif not any(getattr(a, "dtype", None) in (tf.resource, tf.variant) for a in inputs):
                self._recorder.record(translate(name, inputs, _attributes(attrs, outputs)), outputs)


def _attributes(flat: Sequence[Any] | None, outputs: Sequence[Any]) -> dict[str, Any]:
    names = (flat or ())[::2]
    if tf.is_symbolic_tensor(outputs[0]):
        return {name: outputs[0].op.get_attr(name) for name in names}
    return dict(zip(names, (flat or ())[1::2], strict=True))


def _embedding(inputs: Sequence[Any]) -> Call:
    attrs = Lookup(makes=-1)
    for frame, _ in frames.callers():
        if frame.f_code.co_name == "sparse_read":
            attrs.limit = arrays.shape_of(frame.f_locals["self"])[0]
            break
    return Call("gather", "lookup", [inputs[1]], attrs)


def _weight(array: Any) -> Tensor:
    return Tensor(arrays.shape_of(array), arrays.dtype_of(array), role="parameter", learned=True)


def _variable(array: Any) -> Tensor | None:
    return _weight(array) if isinstance(array, tf.Variable) else None


def _map_generated_lines(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """AutoGraph runs a rewritten copy of the user's function, from a temporary file."""
    converted = original(*args, **kwargs)
    for generated, origin in converted.ag_source_map.items():
        written = (origin.loc.filename, origin.loc.lineno)
        frames.generated_lines[generated.filename, generated.lineno] = written
    return converted


def _failed_call(stack: list[FrameType]) -> Call | None:
    """No callback fires for an op that fails, but its generated wrapper's frame holds it all."""
    found = None
    for frame in stack:
        file, name = slashed(frame.f_code.co_filename), frame.f_code.co_name
        if frames.owner_of(frame.f_code.co_filename) == "user":
            break
        if "/tensorflow/" not in file:
            continue
        if name in _LOSSES and "/gen_" not in file:
            logits, labels = frame.f_locals["logits"], frame.f_locals["labels"]
            found = loss_call(name.removesuffix("_v2"), _LOSSES[name], logits, labels)
        elif name == "sparse_read":
            table, ids = arguments_of(frame)[:2]
            found = Call("gather", "lookup", [ids], Lookup(limit=table.shape[0], makes=-1))
        elif found is None and "/gen_" in file and (op := private.definition_of(name)):
            found = _raw_call(op, frame)
    return found


def _raw_call(definition: Any, frame: FrameType) -> Call | None:
    if definition.name.startswith("Iterator"):
        return None
    count = len(definition.input_arg)
    inputs: list[Any] = []
    for argument, value in zip(definition.input_arg, arguments_of(frame)[:count], strict=True):
        inputs += value if argument.number_attr or argument.type_list_attr else [value]
    return translate(definition.name, inputs, frame.f_locals)
