"""Find the steps of a hand-written TensorFlow loop, and replay the compiled ones."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import tensorflow as tf

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Stack
from dryfit.frameworks.tensorflow import private, probing, replicas
from dryfit.frameworks.tensorflow.signatures import first_misfit
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import loose_delivery
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.batch_tests import TracedCall
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable
from dryfit.tracing.steps import Step


def install(session: Session, _: Any) -> None:
    functions = TfFunctions(session)
    session.patches.wrap(private.Function, "__init__", functions.note_definition)
    session.patches.wrap(private.Function, "__call__", functions.call)
    session.patches.wrap(tf.GradientTape, "__enter__", functions.open_tape)
    session.patches.wrap(tf.GradientTape, "__exit__", functions.close_tape)
    session.patches.wrap(tf.GradientTape, "gradient", functions.gradient)


class Compiled:
    """What has been learned of one of the user's `tf.function`s."""

    def __init__(self, session: Session) -> None:
        self.policy = session.new_policy()
        self.describer = session.feeds.new_describer()
        self.trains = False
        self.uses_weights = True
        self.probed = False
        self.counters: list[Any] = []
        self._increments: list[Any] | None = None
        self._steady = False
        self._result: Any = None
        self._result_for: object = None

    def study(self, variables: Sequence[Any]) -> None:
        if not self.probed:
            self.probed = True
            self.uses_weights = bool(variables) or self.trains
            self.counters = [v for v in variables if v.dtype.is_integer and not v.shape.rank]

    def keep(self, fields: Sequence[Field], result: Any, before: list[Any]) -> None:
        if len(before) == len(self.counters):
            increments = [c.numpy() - old for c, old in zip(self.counters, before, strict=True)]
            self._steady = self._increments in (None, increments)
            self._increments = increments
        scalars = not any(map(arrays.shape_of, arrays.arrays_in(result)))
        self._result, self._result_for = result, None if scalars else _shapes(fields)

    def can_replay(self, fields: Sequence[Field]) -> bool:
        fits = self._result_for in (None, _shapes(fields))
        return self.trains and self._steady and bool(fields) and fits

    def replay(self) -> Any:
        # A loop may be waiting for a step counter that lives in a variable.
        for counter, increment in zip(self.counters, self._increments or (), strict=True):
            if increment:
                counter.assign_add(increment)
        return tf.nest.map_structure(lambda leaf: leaf, self._result)


class TfFunctions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._defined_at: SideTable[Stack] = SideTable()
        self._compiled: SideTable[Compiled] = SideTable()
        self._running: Compiled | None = None

    def note_definition(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> None:
        """An `input_signature` is changed where the function was declared."""
        original(function, *args, **kwargs)
        if function.input_signature:
            self._defined_at.set(function, frames.user_stack())

    def call(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._is_outermost() or not frames.is_users(function.python_function):
            return original(function, *args, **kwargs)
        session = self._session
        compiled = self._compiled.get(function) or self._compiled.set(function, Compiled(session))
        data = _data(args, kwargs)
        with session.recorder.paused():
            fields = compiled.describer.fields(data)
            delivery = session.batch_for(data, fields) if compiled.uses_weights else None
            if delivery is None:
                return self._compute(compiled, function, original, args, kwargs, None)
            phase: Any = "train" if compiled.trains else "validation"
            step = session.steps.begin(phase, delivery, compiled.policy.limits)
            try:
                return self._step(compiled, step, function, original, args, kwargs)
            finally:
                step.over = True
                if compiled.trains:
                    session.steps.rename_phase("train")
                    session.steps.mark_training()
                else:
                    step.error = None

    def _step(
        self, compiled: Compiled, step: Step, function: Any, original: Any, args: Any, kwargs: Any
    ) -> Any:
        if not self._session.replays:
            self._session.steps.mark_computed()
            return self._compute(compiled, function, original, args, kwargs, step)
        fields = (*step.delivery.batch.fields, *_options(args, kwargs))
        call = self._traced_call(compiled, function, args, kwargs)
        choice = compiled.policy.choose(step, fields, call if compiled.trains else None)
        if choice == "replay" and compiled.can_replay(step.delivery.batch.fields):
            compiled.policy.replaying(fields)
            return compiled.replay()
        before = [counter.numpy() for counter in compiled.counters]
        with compiled.policy.computing(choice, fields, call):
            result = self._compute(compiled, function, original, args, kwargs, step)
            if compiled.probed:
                compiled.keep(step.delivery.batch.fields, result, before)
        losses = [a for a in arrays.arrays_in(result) if not arrays.shape_of(a)]
        self._session.non_finite.results = tuple if compiled.trains else losses.copy
        return result

    def _compute(
        self,
        compiled: Compiled,
        function: Any,
        original: Any,
        args: Any,
        kwargs: Any,
        step: Step | None,
    ) -> Any:
        session, self._running = self._session, compiled
        try:
            return original(function, *args, **kwargs)
        except Exception as error:
            if step is not None:
                step.error = error
            with session.bookkeeping("tracing a failed tf.function"):
                data = _data(args, kwargs)
                if misfit := first_misfit(args, function.input_signature or ()):
                    at = self._defined_at.get(function) or ()
                    note_on(error).op = dataclasses.replace(session.recorder.op(misfit), at=at)
                else:
                    run = _spread(function.python_function, bool(kwargs))
                    delivery = step.delivery if step else loose_delivery(())
                    probing.trace_failed_step(session, error, run, data, delivery)
            raise
        finally:
            self._running = None

    def _traced_call(self, compiled: Compiled, function: Any, args: Any, kwargs: Any) -> TracedCall:
        def step(data: Any) -> Any:
            python = function.python_function
            if private.uses_autograph(function):
                python = private.autograph.convert(recursive=True, user_requested=True)(python)
            return _spread(python, bool(kwargs))(data)

        call = probing.traced_call(self._session, step, _data(args, kwargs), compiled.study)
        compiled.policy.compiles = private.uses_xla(function)
        return call

    def open_tape(self, original: Any, tape: Any) -> Any:
        """A tape marks a training step: of the running function, or else an eager one."""
        session, step = self._session, self._session.steps.current
        if self._running is not None:
            self._running.trains = True
        elif self._is_outermost():
            waiting = session.feeds.latest is not None and not session.feeds.latest.claimed
            if step is None or step.over or step.differentiated or step.error or waiting:
                latest = session.feeds.latest if waiting else None
                delivery = latest or loose_delivery((), session.files.take_recent())
                session.steps.begin("train", delivery)
                session.steps.mark_computed()
                session.steps.mark_training()
        return original(tape)

    def close_tape(self, original: Any, tape: Any, kind: Any, error: Any, traceback: Any) -> Any:
        step = self._session.steps.current
        if isinstance(error, Exception) and step is not None and self._is_outermost():
            step.error = error
        return original(tape, kind, error, traceback)

    def gradient(
        self, original: Any, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """The backward pass is not traced, and a probe has no use for it."""
        session, step = self._session, self._session.steps.current
        if session.replays and (weights := [*filter(_is_variable, tf.nest.flatten(sources))]):
            session.non_finite.weights[id(weights[0])] = weights.copy
        with session.recorder.paused():
            if session.probing and all(map(_is_variable, tf.nest.flatten(sources))):
                return tf.nest.map_structure(tf.zeros_like, sources)
            gradients = original(tape, target, sources, *args, **kwargs)
        if step is not None and self._is_outermost():
            step.differentiated = True
        return gradients

    def _is_outermost(self) -> bool:
        session = self._session
        busy = session.steps.managed or session.probing or session.recorder.thread.paused
        in_main = threading.current_thread() is threading.main_thread()
        return not busy and not session.ending and in_main and bool(tf.executing_eagerly())


def _data(args: Any, kwargs: Any) -> Any:
    data = (*args, kwargs) if kwargs else args
    with suppress(TypeError):  # tf.nest cannot walk a dictionary whose keys do not sort
        return replicas.whole(data)
    return data


def _spread(function: Callable[..., Any], with_keywords: bool) -> Callable[[Any], Any]:
    if with_keywords:
        return lambda data: function(*data[:-1], **data[-1])
    return lambda data: function(*data)


def _options(args: Any, kwargs: Any) -> list[Field]:
    """Flags and strings choose another graph, so they are part of a step's structure."""
    given = enumerate([*args, *kwargs.values()])
    return [Field(f"{n}={a}", (), "") for n, a in given if isinstance(a, (bool, str))]


def _shapes(fields: Sequence[Field]) -> object:
    return [field.shape for field in fields]


def _is_variable(source: Any) -> bool:
    return hasattr(source, "assign")
