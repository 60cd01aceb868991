"""Hook the trainer of tf_keras, whose step functions draw their batch inside the graph."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dryfit.frameworks.keras import private
from dryfit.frameworks.keras.feeding import Feeding
from dryfit.frameworks.keras.stepping import PHASES, StandIn, StepRunner
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, keras: Any) -> None:
    legacy = Legacy(session, keras)
    for method in PHASES:
        session.patches.wrap(
            keras.Model, f"make_{method}_function", functools.partial(legacy.make, method)
        )
    handler = private.data_handler(keras)
    session.patches.wrap(handler, "__init__", legacy.begin_feeding)
    session.patches.wrap(handler, "steps", legacy.epoch)


class Legacy:
    def __init__(self, session: Session, keras: Any) -> None:
        self._session = session
        self._runner = StepRunner(session, keras, compiles=True)
        self._feedings: SideTable[Feeding] = SideTable()

    def make(self, method: str, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        installed = original(model, *args, **kwargs)
        if not isinstance(installed, _StepFunction):
            installed = _StepFunction(self._runner, self._session, model, method, installed)
            self._runner.stand_in(model, method, installed)
        return installed

    def begin_feeding(self, original: Any, handler: Any, /, *args: Any, **kwargs: Any) -> None:
        session, feeding = self._session, None
        with session.bookkeeping("following a model's data"):
            if "x" in kwargs:
                given = (kwargs["x"], kwargs.get("y"), kwargs.get("batch_size"))
                feeding, kwargs["x"] = self._runner.feedings.begin(*given)
                self._feedings.set(handler, feeding)
        with session.recorder.paused():
            original(handler, *args, **kwargs)
        if feeding is not None:
            feeding.feed.batches = feeding.feed.batches or handler.inferred_steps

    def epoch(self, original: Any, handler: Any) -> Iterator[Any]:
        return self._runner.epoch(self._feedings.get(handler), original(handler))


class _StepFunction(StandIn):
    """Draws each batch itself, then hands it on through an iterator of the same signature."""

    def __call__(self, iterator: Any) -> Any:
        if not self._session.replays:  # another iterator could make it build another graph
            run = functools.partial(self.inner, iterator)
            return self._runner.unseen_step(self._model, self._method, iterator, run)
        try:
            data = self._runner.pull(self._model, PHASES[self._method], iterator)
        except StopIteration:
            raise tf.errors.OutOfRangeError(None, None, "End of sequence") from None
        result, _ = self._runner.step(
            self._model, self._method, self._memory, data, lambda: self._compute(data, iterator)
        )
        self._memory.result = result
        return result

    def _compute(self, data: Any, iterator: Any) -> Any:
        if isinstance(iterator, tf.data.Iterator):
            return self.inner(iter(private.single_batch(data, iterator.element_spec)))
        whole = tf.nest.map_structure(np.asarray, self._runner.whole(data))
        spread = self._model.distribute_strategy.experimental_distribute_dataset
        with self._session.recorder.paused():
            again = iter(spread(tf.data.Dataset.from_tensors(whole)))
        return self.inner(again)
