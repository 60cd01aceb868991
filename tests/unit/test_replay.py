"""The replay of shapes, against NumPy on seeded chains of operations."""

import random

import numpy as np
import pytest

from dryfit.evidence.graph import Op, Tensor
from dryfit.lineage.replay import Replay, giving
from dryfit.tracing.graph.operator_kinds import translate


def some_step(rng, rank):
    """A NumPy function, with its arguments for a given array."""
    axis, order = rng.randrange(rank), rng.sample(range(rank), rank)
    steps = [
        ("concatenate", lambda x: ([x, x], axis)),
        ("stack", lambda x: ([x, x, x], axis)),
        ("add", lambda x: (x, x)),
        ("expand_dims", lambda x: (x, axis)),
    ]
    if rank > 2:
        steps += [("sum", lambda x: (x, axis)), ("permute", lambda x: (x, order))]
    return rng.choice(steps)


def run(name, arguments):
    return getattr(np, "transpose" if name == "permute" else name)(*arguments)


@pytest.mark.parametrize("seed", range(60))
def test_a_changed_shape_comes_out_as_in_numpy(seed):
    rng = random.Random(seed)
    old, new = (np.zeros(rng.sample(range(2, 7), 3)) for _ in range(2))
    source = Op("zeros", "create")
    tensor, edit = Tensor(old.shape, op=source), lambda op, shape=new.shape: giving(op, shape)
    for _ in range(3):
        name, arguments = some_step(rng, old.ndim)
        if name == "expand_dims" and 1 in old.shape:
            continue  # the trace does not tell which of two axes of one is new
        call = translate(name, arguments(old), {})
        op = Op(name, call.kind, (tensor,) * len(call.inputs), call.attrs)
        old, new = run(name, arguments(old)), run(name, arguments(new))
        tensor = Tensor(old.shape, op=op)

    fitting = Op("copy_", "assign", (tensor, Tensor(new.shape)))
    assert Replay(fitting).operands(source, edit) == (new.shape, new.shape)
    other = Op("copy_", "assign", (tensor, Tensor((*new.shape[:-1], 99))))
    assert Replay(other).operands(source, edit) is None
