"""Run a step function a second time, only to trace it.

A compiled step shows nothing as it runs, and its graph may have been built for unknown sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from dryfit.frameworks.tensorflow import data_part, private
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.batch_tests import TracedCall
from dryfit.tracing.policy.data_graph import DataGraph
from dryfit.tracing.session import Session


def traced_call(
    session: Session,
    step: Callable[[Any], Any],
    data: Any,
    on_trace: Callable[[Sequence[Any]], None] = lambda variables: None,
) -> TracedCall:
    def cut() -> DataGraph | None:
        function, positions = _trace(session, step, data)
        on_trace(function.variables if function else ())
        # A ragged or sparse tensor would stay in the graph as it was in this batch.
        is_plain = not any(
            isinstance(a, (tf.RaggedTensor, tf.SparseTensor)) for a in tf.nest.flatten(data)
        )
        return data_part.cut(function, positions) if function and is_plain else None

    def options() -> Hashable:
        """Whatever is no tensor, such as a number or a model, is built into the graph."""
        others = (leaf for leaf in tf.nest.flatten(data) if not _is_dense(leaf))
        return tuple(leaf if isinstance(leaf, (int, float, str)) else id(leaf) for leaf in others)

    return TracedCall(data, lambda: tf.nest.flatten(data), cut, options)


def _trace(session: Session, step: Callable[[Any], Any], data: Any) -> tuple[Any, list[int]]:
    """The graph for these exact shapes, if it can be built, and which leaves are its arguments."""
    flat = tf.nest.flatten(data)
    given = [n for n, leaf in enumerate(flat) if _is_dense(leaf)]

    def labelled(*tensors: Any) -> None:
        swapped = dict(zip(given, tensors, strict=True))
        rebuilt = tf.nest.pack_sequence_as(data, [swapped.get(n, a) for n, a in enumerate(flat)])
        session.recorder.label(rebuilt, None)
        step(rebuilt)

    specs = [tf.TensorSpec(flat[n].shape, flat[n].dtype) for n in given]
    traced: list[Any] = [None]

    def trace() -> None:
        with _on_one_replica(session):
            traced.append(tf.function(labelled, autograph=False).get_concrete_function(*specs))

    session.probe(trace)
    return traced[-1], given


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
    return _is_numpy(leaf) or isinstance(leaf, (tf.Tensor, np.number))
