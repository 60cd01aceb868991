"""Watch JAX's primitives while it traces, and find the operands of one that fails."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any

from dryfit.evidence.attributes import Index, Join, LayerCall, Loss, Wants
from dryfit.evidence.graph import ANY, Tensor
from dryfit.frameworks.jax import private, translate
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.failure.error_notes import keep_frames
from dryfit.tracing.failure.expression import arguments_of
from dryfit.tracing.graph import arrays, operator_kinds
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session

_DEEPEST_INLINING = 4


def install(session: Session, _: Any) -> None:
    tracer = PrimitiveTracer(session)
    session.patches.wrap(private.Primitive, "bind", tracer.bind)
    session.patches.wrap(private.traceback_util, private.TRACEBACK_FILTER, keep_frames)
    session.failures.extractors.append(tracer.failed_call)
    session.recorder.recognisers.append(tracer.beneath)


class _Depth(threading.local):
    value = 0


class _Abstract:
    """A value inside a jitted library function, for which no tracer exists."""

    shape: Any = ()
    dtype: Any = ""

    def __init__(self, aval: Any) -> None:
        self.shape, self.dtype = getattr(aval, "shape", ()), getattr(aval, "dtype", "")

    def __array__(self, *_: object, **__: object) -> None:
        raise TypeError("an abstract value has no contents")


class PrimitiveTracer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._recorder = session.recorder
        self._depth = _Depth()

    def bind(self, original: Any, primitive: Any, /, *args: Any, **params: Any) -> Any:
        if not self._recorder.active or self._depth.value or self._recorder.thread.paused:
            return original(primitive, *args, **params)
        self._depth.value += 1  # transformations bind again for each level of tracers
        try:
            result = original(primitive, *args, **params)
        finally:
            self._depth.value -= 1
        with self._session.bookkeeping("tracing a JAX primitive"):
            outputs = list(result) if primitive.multiple_results else [result]
            self._record(primitive.name, args, params, outputs, 0)
        return result

    def _record(
        self, name: str, inputs: Sequence[Any], params: Any, outputs: Sequence[Any], depth: int
    ) -> None:
        if name == "scan" and "num_carry" in params and depth < _DEEPEST_INLINING:
            self._scan(inputs, params, outputs, depth)
            return
        program = private.inner_program(params) if name in ("jit", "pjit") else None
        given = arrays.arrays_in(inputs)
        if program is None:
            call: Call | None = translate.primitive_call(name, given, params)
        else:
            name = params["name"].strip("_")
            call = translate.function_call(name, given, outputs)
        if call is None and depth < _DEEPEST_INLINING:
            self._inline(program, inputs, outputs, depth)
        else:
            self._recorder.record(call or Call(name, "other", given), arrays.arrays_in(outputs))

    def _scan(self, inputs: Sequence[Any], params: Any, outputs: Sequence[Any], depth: int) -> None:
        """One round stands for them all."""
        program, carried = private.inner_program(params), params["num_carry"]
        first = params["num_consts"] + carried
        rows = [_Abstract(variable.aval) for variable in program.invars[first:]]
        for array, row in zip(inputs[first:], rows, strict=True):
            axes = tuple(range(1, len(row.shape) + 1))
            self._recorder.record(Call("scan", "index", [array], Index(axes=axes)), [row])
        made = [_Abstract(variable.aval) for variable in program.outvars[carried:]]
        self._inline(program, [*inputs[:first], *rows], [*outputs[:carried], *made], depth)
        for row, output in zip(made, outputs[carried:], strict=True):
            attrs = Join(stacks=True, along_last=bool(rows))
            given = [row, *inputs[first : first + 1]]
            self._recorder.record(Call("scan", "join", given, attrs), [output])

    def _inline(
        self, program: Any, inputs: Sequence[Any], outputs: Sequence[Any], depth: int
    ) -> None:
        values = {
            id(variable): value for variable, value in zip(program.invars, inputs, strict=True)
        }

        def value_of(variable: Any) -> Any:
            return values.setdefault(id(variable), _Abstract(variable.aval))

        for equation in program.eqns:
            given, made = [*map(value_of, equation.invars)], [*map(value_of, equation.outvars)]
            self._record(equation.primitive.name, given, equation.params, made, depth + 1)
        for variable, output in zip(program.outvars, outputs, strict=True):
            self._recorder.bind(output, self._recorder.entry(value_of(variable)).tensor)

    def beneath(self, array: Any) -> Tensor | None:
        """Differentiation wraps its arguments in new tracers; those without a past are weights."""
        primal = private.primal_of(array)
        if primal is array:
            return None
        known = self._recorder.known(primal)
        weight = Tensor(arrays.shape_of(array), role="parameter", learned=True)
        return known.tensor if known else weight

    def failed_call(self, stack: list[FrameType]) -> Call | None:
        """JAX checks shapes before it binds, so the operands are read from its frames."""
        inside: list[FrameType] = []
        for frame in stack:
            if frames.owner_of(frame.f_code.co_filename) == "user":
                break
            inside.insert(0, frame)
        known = [a for f in inside for a in arrays.arrays_in(arguments_of(f)) if self._has_past(a)]
        for frame in inside:
            call = _library_call(frame, inside) or _jax_call(frame)
            if call is not None and call.inputs:
                return call._replace(inputs=[self._outer(a, known) for a in call.inputs])
        return None

    def _has_past(self, array: Any) -> bool:
        return self._recorder.known(array) is not None or private.primal_of(array) is not array

    def _outer(self, array: Any, known: list[Any]) -> Any:
        """A jitted function sees fresh tracers; the caller's have the same shapes."""
        if isinstance(array, Tensor) or self._has_past(array):
            return array
        return next((a for a in known if arrays.shape_of(a) == arrays.shape_of(array)), array)


def _jax_call(frame: FrameType) -> Call | None:
    file, name = slashed(frame.f_code.co_filename), frame.f_code.co_name.strip("_")
    if "/jax/_src/" not in file or not any(p in file for p in ("/numpy/", "/lax/", "/nn/")):
        return None
    given, names = arguments_of(frame), frame.f_locals
    if name == "dot_general":
        return translate.dot_call(given, names["dimension_numbers"])
    if name == "conv_general_dilated":
        return translate.convolution_call(given, names)
    if name == "take_along_axis":
        return Call(name, "loss", given[:2], Loss(wants="ids", lenient=True))
    if operator_kinds.kind_of(name) in ("other", "copy", "create"):
        return None
    return operator_kinds.translate(name, given, {k: names[k] for k in ("axis",) if k in names})


def _library_call(frame: FrameType, inside: list[FrameType]) -> Call | None:
    """Optax's losses and Flax's parameters check shapes themselves."""
    file, name = slashed(frame.f_code.co_filename), frame.f_code.co_name
    pair = arrays.arrays_in(arguments_of(frame)[:2])
    if "/optax/losses/" in file and len(pair) == 2:
        classes: Wants = "one-hot" if "softmax" in name else "same"
        wants: Wants = "ids" if "integer_labels" in name else classes
        return Call(name, "loss", pair, Loss(wants=wants))
    if file.endswith("flax/core/scope.py") and name == "param" and frame is inside[-1]:
        return _parameter_misfit(frame, inside)
    return None


def _parameter_misfit(frame: FrameType, inside: list[FrameType]) -> Call | None:
    names = frame.f_locals
    if "val" not in names or "abs_val" not in names:
        return None
    stored, needed = arrays.shape_of(names["val"]), arrays.shape_of(names["abs_val"])
    given = next((f.f_locals["inputs"] for f in inside[::-1] if "inputs" in f.f_locals), None)
    name = f"{'/'.join(names['self'].path)}/{names['name']}"
    if given is not None and len(stored) > 1 and stored[-1] == needed[-1]:
        pattern = (*[ANY] * (len(arrays.shape_of(given)) - 1), stored[-2])
        return Call(name, "layer", [given], LayerCall(expects=(pattern,), sized_at_init=True))
    pair = [Tensor(needed, role="parameter", name=name), Tensor(stored, role="saved", name=name)]
    return Call("apply", "checkpoint", pair)
