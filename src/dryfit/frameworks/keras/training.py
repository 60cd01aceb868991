"""Hook the trainer of Keras 3, whose step functions differ a little on each backend."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

from dryfit.frameworks.keras import private
from dryfit.frameworks.keras.feeding import Feeding
from dryfit.frameworks.keras.stepping import PHASES, StandIn, StepRunner
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, keras: Any) -> None:
    if int(keras.__version__.split(".")[0]) < 3:
        raise NotImplementedError("Keras 2 is supported as tf_keras")
    training = Training(session, keras)
    for method in PHASES:
        session.patches.wrap(
            keras.Model, f"make_{method}_function", functools.partial(training.make, method)
        )
    session.patches.wrap(keras.Model, private.SYMBOLIC_BUILD, training.build)
    iterator = private.epoch_iterator(keras)
    session.patches.wrap(iterator, "__init__", training.begin_feeding)
    session.patches.wrap(iterator, private.EPOCH_STEPS, training.epoch)
    session.patches.wrap(iterator, "__next__", training.fetch)
    if training.backend == "jax":
        session.patches.wrap(keras.Model, private.JAX_STEP_MAKER, training.label_tracers)


class Training:
    def __init__(self, session: Session, keras: Any) -> None:
        self.backend = keras.backend.backend()
        self._session = session
        self._keras = keras
        self._runner = StepRunner(session, keras, compiles=self.backend == "tensorflow")
        self._feedings: SideTable[Feeding] = SideTable()
        self._made: Any = None  # on JAX, the step that Keras has just been given to jit

    def make(self, method: str, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Wrapping what Keras installs leaves its own signature inference as it is."""
        result = original(model, *args, **kwargs)
        installed = getattr(model, f"{method}_function")
        if not isinstance(installed, _StepFunction):
            wrapped = _StepFunction(self._runner, self._session, model, method, installed)
            if self._made and self._session.replays and model.jit_compile and not model.run_eagerly:
                wrapped.jitted = sys.modules["jax"].jit(self._made, donate_argnums=0)
            self._runner.stand_in(model, method, wrapped)
        self._made = None
        return result

    def label_tracers(self, original: Any, model: Any, step: Any, *args: Any, **kwargs: Any) -> Any:
        """On JAX a step sees tracers, not the batch itself."""

        @functools.wraps(step)
        def labelled(state: Any, data: Any) -> Any:
            self._session.recorder.label(data, None)
            with self._session.recorder.activated():
                return step(state, data)

        self._made = labelled
        return original(model, labelled, *args, **kwargs)

    def begin_feeding(self, original: Any, iterator: Any, /, *args: Any, **kwargs: Any) -> None:
        session, feeding = self._session, None
        with session.bookkeeping("following a model's data"):
            given = (kwargs["x"], kwargs.get("y"), kwargs.get("batch_size"))
            feeding, kwargs["x"] = self._runner.feedings.begin(*given)
            self._feedings.set(iterator, feeding)
        with session.recorder.paused():
            original(iterator, *args, **kwargs)
        if feeding is not None:
            stated = iterator.data_adapter.num_batches or iterator.num_batches
            feeding.feed.batches = feeding.feed.batches or stated

    def epoch(self, original: Any, iterator: Any) -> Iterator[Any]:
        return self._runner.epoch(self._feedings.get(iterator), original(iterator))

    def fetch(self, original: Any, iterator: Any) -> Any:
        """On PyTorch the batch is made here, and not inside the step function."""
        try:
            with self._session.recorder.paused():
                return original(iterator)
        except StopIteration:
            raise
        except Exception as error:
            if feeding := self._feedings.get(iterator):
                self._runner.feedings.explain(error, feeding)
            raise

    def build(self, original: Any, model: Any, iterator: Any = None, data_batch: Any = None) -> Any:
        """JAX and PyTorch meet most faults here, on placeholders that have no descent."""
        session, recorder, taken = self._session, self._session.recorder, [data_batch]
        feeding = self._feedings.get(iterator) if iterator is not None else None
        try:
            # Where it cannot be run again on the batch, its placeholders stand in for that.
            with recorder.paused(session.reruns), recorder.activated(), recorder.standing_in(()):
                self._stand_in(data_batch)
                return original(model, iterator and self._drawing(iterator, taken), data_batch)
        except Exception as error:
            if taken[-1] is not None:
                with session.bookkeeping("tracing a model's first call"):
                    self._probe_build(error, model, taken[-1], feeding)
            elif feeding is not None:
                self._runner.feedings.explain(error, feeding)
            raise

    def _probe_build(
        self, error: Exception, model: Any, data: Any, feeding: Feeding | None
    ) -> None:
        session, keras = self._session, self._keras
        evaluating = any(
            f.f_code.co_name in ("evaluate", "test_on_batch") for f, _ in frames.callers()
        )
        step = session.steps.begin(
            "validation" if evaluating else "train", self._runner.delivery(data, feeding)
        )
        step.over = True
        session.steps.mark_computed()
        if not evaluating:
            session.steps.mark_training()

        def eagerly() -> None:
            convert = keras.ops.convert_to_tensor
            tensors = keras.tree.map_structure(lambda a: a if a is None else convert(a), data)
            session.recorder.label(tensors, step.delivery)
            x, y, weights = keras.utils.unpack_x_y_sample_weight(tensors)
            predicted = model(x)
            model.compute_loss(x, y, predicted, weights)
            model.compute_metrics(x, y, predicted, weights)

        session.probe(eagerly, error)
        self._runner.annotate(error, model, step, feeding)

    def _drawing(self, iterator: Any, taken: list[Any]) -> Iterator[Any]:
        """The same steps, with each batch drawn here so that it can be kept."""
        for begin, end, batches in iterator:
            taken.append(batches[0] if isinstance(batches, (list, tuple)) else next(batches))
            self._stand_in(taken[-1])
            yield begin, end, taken[-1:]

    def _stand_in(self, batch: Any) -> None:
        recorder = self._session.recorder
        if not recorder.thread.paused:
            recorder.label(batch, None)
            recorder.thread.stand_ins = [*map(recorder.entry, arrays.arrays_in(batch))]


class _StepFunction(StandIn):
    """Draws each batch itself, and hands it on as the backend's own loop would."""

    jitted: Any = None  # on JAX, the step as a function of the state and the batch

    def __call__(self, *args: Any) -> Any:
        *state, batches = args  # only JAX passes its state
        again: Any
        if self._model.steps_per_execution > 1:  # only in real training, or where it was loaded so
            run = functools.partial(self.inner, *args)
            return self._runner.unseen_step(self._model, self._method, batches, run)
        if isinstance(batches, list):
            data, again = batches[0], batches
        else:
            data = self._runner.pull(self._model, PHASES[self._method], batches)
            again = iter([data])
        memory, call = self._memory, None
        if self.jitted is not None:
            from dryfit.frameworks.jax import data_part  # only this backend has imported JAX

            call = data_part.traced_call(self.jitted, (*state, data), {}, data)

        def on_batch(other: Any) -> Any:
            return self.inner([other] if again is batches else iter([other]))

        result, computed = self._runner.step(
            self._model,
            self._method,
            memory,
            data,
            lambda: self.inner(*state, again),
            call,
            None if state else on_batch,  # on JAX no value raises anything
        )
        if computed:
            memory.result = result[0] if state else result
            return result
        return (result, *state) if state else result
