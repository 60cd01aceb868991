"""TensorFlow 1's sessions: blame the line that built a failing op, not the one that ran it."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from dryfit.frameworks.tensorflow.translate import translate
from dryfit.tracing import frames
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.session import Session


def install(session: Session, _: Any) -> None:
    def run(original: Any, graph_session: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(graph_session, *args, **kwargs)
        except tf.errors.InvalidArgumentError as error:
            with session.bookkeeping("describing a failed op of a graph"):
                if (op := error.op) is not None and op.type != "Placeholder":
                    at = frames.users_places((f.filename, f.lineno) for f in op.traceback)[::-1]
                    note_on(error).at = at
                    # The graph leaves some sizes open, so the op's inputs are computed again.
                    fed = args[1] if len(args) > 1 else kwargs.get("feed_dict")
                    inputs = original(graph_session, list(op.inputs), fed)
                    attrs = {name: op.get_attr(name) for name in op.node_def.attr}
                    session.failures.blame(error, translate(op.type, inputs, attrs)._replace(at=at))
            raise

    session.patches.wrap(tf.compat.v1.Session, "run", run)
