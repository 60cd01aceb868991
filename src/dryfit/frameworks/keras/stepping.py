"""Compute or replay the steps of `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dryfit.evidence.attributes import Signature
from dryfit.evidence.graph import Stack, Tensor
from dryfit.evidence.run import Phase
from dryfit.frameworks.keras import private, rereading, translate
from dryfit.frameworks.keras.feeding import Feeding, Feedings
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery, loose_delivery
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.policy.batch_tests import TracedCall
from dryfit.tracing.policy.step_policy import StepPolicy
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable
from dryfit.tracing.steps import Step

PHASES: dict[str, Phase] = {"train": "train", "test": "validation", "predict": "predict"}


@dataclass
class Memory:
    """What one model's step function has done so far."""

    policy: StepPolicy
    result: Any = None
    result_for: object = None
    error: Exception | None = None  # the latest


class StandIn:
    """Takes the place of `model.train_function` or its kin. A subclass says how it is called."""

    def __init__(
        self, runner: StepRunner, session: Session, model: Any, method: str, inner: Any
    ) -> None:
        self.inner = inner
        self._runner, self._session, self._model, self._method = runner, session, model, method
        self._memory = Memory(session.new_policy())


class StepRunner:
    """The part that all backends share."""

    def __init__(self, session: Session, keras: Any, *, compiles: bool) -> None:
        self.feedings = Feedings(session)
        self.pending: Feeding | None = None  # whose batch the next step function will take
        self._session = session
        self._compiles = compiles  # into a graph, which must be probed to be traced
        self._compiled_at: SideTable[Stack] = SideTable()
        self._describer = session.feeds.new_describer()
        session.patches.wrap(keras.Model, "compile", self._compile)
        for method in PHASES:
            session.patches.wrap(keras.Model, f"{method}_on_batch", self._on_batch)

    def _compile(self, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Steps run one at a time so that each batch is seen. The place chose the metrics."""
        self._compiled_at.set(model, frames.user_stack())
        if self._session.replays:
            kwargs.pop("steps_per_execution", None)
        with self._session.recorder.paused():
            return original(model, *args, **kwargs)

    def _on_batch(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """These bring their own batch, even when called back from the middle of a `fit`."""
        before, self.pending = self.pending, None
        try:
            return original(*args, **kwargs)
        finally:
            self.pending = before

    def stand_in(self, model: Any, method: str, wrapped: StandIn) -> None:
        """Put `wrapped` in the place of a step function, keeping neither it nor the model alive."""
        name, owner = f"{method}_function", weakref.ref(model)
        setattr(model, name, wrapped)

        def restore() -> None:
            if isinstance(current := getattr(owner(), name, None), StandIn):
                setattr(owner(), name, current.inner)

        self._session.patches.on_undo(restore)

    def epoch(self, feeding: Feeding | None, steps: Iterator[Any]) -> Iterator[Any]:
        """The steps of one epoch, cut short where the check is in a hurry."""
        if feeding is None:
            yield from steps
            return
        session, feed = self._session, feeding.feed
        feed.begin_pass()
        for step in steps:
            if feeding.has_whole_pass and feed.position and session.shortens_pass(feed):
                session.steps.mark_pass_shortened()
                return
            self.pending = feeding
            yield step
        if feed.delivered >= (feed.batches or 0):
            feeding.has_whole_pass = True
            session.end_pass(feed)

    def pull(self, model: Any, phase: Phase, iterator: Any) -> Any:
        feeding = self.pending
        try:
            with self._session.recorder.paused():
                return next(iterator)
        except StopIteration:
            if feeding is not None:
                feeding.has_whole_pass = True
                self._session.end_pass(feeding.feed)
            raise
        except Exception as error:
            if feeding is not None:
                feeding.feed.phase = phase
                self.feedings.explain(error, feeding)
                self._note_refused_batch(error)
                _note_what_the_model_accepts(error, model)
            raise

    def _note_refused_batch(self, error: Exception) -> None:
        """Keras holds a generator to the inferred signature itself, before TensorFlow can."""
        twin = note_on(error).twin
        for frame, _, _ in frames.frames_of(twin)[:1] if twin else ():
            if frame.f_code.co_name == private.GENERATOR_CHECK:
                given, spec = (arrays.shape_of(frame.f_locals[name]) for name in ("x", "spec"))
                attrs = Signature(expects=(spec,), inferred_from=private.BATCHES_TO_INFER)
                batch = Tensor(given, role="data", name="batch[0]", fed=True)
                call = Call("the signature", "signature", [batch], attrs)
                note_on(error).op = self._session.recorder.op(call)

    def whole(self, data: Any) -> Any:
        """The batch, where a distribution strategy has spread it over devices."""
        return self._session.adapters["tf.data"].whole(data) if self._compiles else data

    def unseen_step(
        self, model: Any, method: str, iterator: Any, compute: Callable[[], Any]
    ) -> Any:
        """A step that draws its own batches. If it fails, the next batch stands in for them."""
        session, feeding, self.pending = self._session, self.pending, None
        feed = feeding.feed if feeding else None
        delivery = session.deliver(feed, ()) if feed else loose_delivery(())
        step = session.steps.begin(PHASES[method], delivery)
        step.over = True
        session.steps.mark_computed()
        try:
            with session.steps.managing():
                return compute()
        except StopIteration:
            raise
        except Exception as error:
            if getattr(model, "steps_per_execution", 1) != 1:
                step.moment = dataclasses.replace(step.moment, step=None)
            if feeding is not None and "IteratorGetNext" in str(error):
                self.feedings.explain(error, feeding)
            elif self._compiles:
                python_step = getattr(model, f"{method}_step")
                session.probe(
                    lambda: _probing().run_eagerly(
                        session, python_step, self.whole(next(iterator)), delivery
                    ),
                    error,
                )
            self.annotate(error, model, step, feeding)
            raise

    def delivery(self, data: Any, feeding: Feeding | None) -> Delivery:
        files = self._session.files.take_recent()
        if feeding is None:
            delivery = loose_delivery(self._describer.fields(data), files)
            self._session.look_at(delivery, data)
            return delivery
        return self._session.deliver(feeding.feed, data, files=files if feeding.arrays else ())

    def step(
        self,
        model: Any,
        method: str,
        memory: Memory,
        data: Any,
        compute: Callable[[], Any],
        call: TracedCall | None = None,
        on_batch: Callable[[Any], object] | None = None,
    ) -> tuple[Any, bool]:
        """The step's logs or outputs, and whether they were computed.

        `on_batch` computes the same step on another batch.
        """
        session, feeding, self.pending = self._session, self.pending, None
        if session.steps.managed or session.ending:
            return compute(), True
        with session.recorder.paused():
            data = self.whole(data)
            delivery = self.delivery(data, feeding)
        step = session.steps.begin(PHASES[method], delivery, memory.policy.limits)
        if method == "train":
            session.steps.mark_training()
        fields = delivery.batch.fields
        if self._compiles and session.replays:
            call = _probing().traced_call(session, getattr(model, f"{method}_step"), data)
        if call is not None:
            call.whole = [*feeding.arrays.values()] if feeding else ()
            memory.policy.compiles = bool(model.jit_compile)
        # Predictions are put to use, so theirs are computed while that is cheap.
        choice = memory.policy.choose(step, fields, call, careful=method == "predict")
        fits = memory.result_for == ([f.shape for f in fields] if method == "predict" else True)
        # Keras resets its metrics before each pass, and would report a loss of 0.
        feed = delivery.feed
        opens_pass = feed is not None and not delivery.position and not session.shortens_pass(feed)
        step.over = True
        if choice == "replay" and fits and fields and not opens_pass:
            memory.policy.replaying(fields)
            return _copied(memory.result), False
        try:
            with memory.policy.computing(choice, fields, call):
                result = self._compute(model, method, memory, step, data, feeding, compute)
        except Exception as error:
            note_on(error).rerun = on_batch and rereading.rerun(session, on_batch, data)
            raise
        if method != "predict":
            session.non_finite.results = _loss_in(result).copy
        if memory.error is not None and method != "predict" and not result:
            # After a failed trace, Keras can go on returning empty logs with no error at all.
            step.error, memory.result_for = memory.error, None
            return result, True
        memory.result_for = [f.shape for f in fields] if method == "predict" else True
        return result, True

    def _compute(
        self,
        model: Any,
        method: str,
        memory: Memory,
        step: Step,
        data: Any,
        feeding: Feeding | None,
        compute: Callable[[], Any],
    ) -> Any:
        session, python_step = self._session, getattr(model, f"{method}_step")
        recorder = session.recorder
        try:
            if not self._compiles:
                recorder.label(data, step.delivery)
            is_eager = not self._compiles and not model.jit_compile
            with (
                session.steps.managing(),
                recorder.paused(self._compiles),
                recorder.activated(is_eager),
            ):
                return compute()
        except Exception as error:
            with session.bookkeeping("tracing a failed Keras step"):
                if self._compiles:
                    _probing().trace_failed_step(session, error, python_step, data, step.delivery)
                self.annotate(error, model, step, feeding)
            memory.error = error
            raise

    def annotate(self, error: Exception, model: Any, step: Step, feeding: Feeding | None) -> None:
        step.error = error
        note = note_on(error)
        note.arrays = feeding.arrays if feeding else {}
        note.chosen_at = self._compiled_at.get(model) or ()


def _probing() -> Any:
    from dryfit.frameworks.tensorflow import probing  # only this backend has imported TensorFlow

    return probing


def _loss_in(result: Any) -> list[Any]:
    logs = result[0] if isinstance(result, tuple) else result  # JAX also returns its state
    return [logs.get("loss")] if isinstance(logs, dict) else []


def _copied(result: Any) -> Any:
    return dict(result) if isinstance(result, dict) else result


def _note_what_the_model_accepts(error: Exception, model: Any) -> None:
    """Whether a signature is tighter than the model decides whose fault it is."""
    declared = [arrays.shape_of(tensor) for tensor in private.inputs_of(model)]
    for note in map(note_on, chain(error)):
        if note.op is not None and note.op.kind == "signature":
            fits = not declared or translate.fits_any(note.op.inputs[0].shape, declared)
            accepts = fits or not note.op.inputs[0].name.startswith("batch[0]")
            attrs = dataclasses.replace(note.op.get(Signature), model_accepts=accepts)
            note.op = dataclasses.replace(note.op, attrs=attrs)
