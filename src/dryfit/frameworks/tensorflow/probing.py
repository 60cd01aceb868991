"""Run a step function a second time, only to trace it.

A compiled step shows nothing as it runs, and its graph may have been built for unknown sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from dryfit.frameworks.tensorflow import private
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session


def trace_passed_step(session: Session, step: Callable[[Any], Any], data: Any) -> list[Any]:
    """Build the graph for these exact shapes, computing nothing. Returns its variables."""
    flat = tf.nest.flatten(data)
    given = [n for n, leaf in enumerate(flat) if _is_dense(leaf)]

    def labelled(*tensors: Any) -> None:
        swapped = dict(zip(given, tensors, strict=True))
        rebuilt = tf.nest.pack_sequence_as(data, [swapped.get(n, a) for n, a in enumerate(flat)])
        session.recorder.label(rebuilt, None)
        step(rebuilt)

    specs = [tf.TensorSpec(flat[n].shape, flat[n].dtype) for n in given]
    variables: list[Any] = []

    def trace() -> None:
        with _on_one_replica(session):
            graph = tf.function(labelled, autograph=False).get_concrete_function(*specs)
            variables.extend(graph.variables)

    session.probe(trace)
    return variables


def trace_failed_step(
    session: Session, error: Exception, step: Callable[[Any], Any], data: Any, delivery: Delivery
) -> None:
    """Run it eagerly, which finds the forward op where the error may blame a gradient's."""
    session.probe(lambda: run_eagerly(session, step, data, delivery), error)


def run_eagerly(
    session: Session, step: Callable[[Any], Any], data: Any, delivery: Delivery
) -> None:
    tensors = tf.nest.map_structure(
        lambda a: tf.constant(np.asarray(a)) if _is_numpy(a) else a, data
    )
    session.recorder.label(tensors, delivery)
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        with _on_one_replica(session), tf.summary.record_if(False):
            step(tensors)
    finally:
        tf.config.run_functions_eagerly(before)


@contextmanager
def _on_one_replica(session: Session) -> Iterator[None]:
    """A strategy would run the step on threads of its own, and wait for them all."""

    def run(_: Any, __: Any, fn: Any, args: Any = (), kwargs: Any = None, **___: Any) -> Any:
        return fn(*args, **(kwargs or {}))

    with session.patches.briefly():
        session.patches.wrap(private.Strategy, "run", run)
        yield


def _is_numpy(leaf: Any) -> bool:
    return type(leaf).__name__ in ("ndarray", "Spread") and arrays.values_of(leaf) is not None


def _is_dense(leaf: Any) -> bool:
    return _is_numpy(leaf) or isinstance(leaf, tf.Tensor)
