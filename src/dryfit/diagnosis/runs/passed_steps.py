"""Test a repair against the steps that passed."""

from __future__ import annotations

from dryfit.diagnosis import repairs
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Op

MOVES = (repairs.Permute, repairs.AddAxis, repairs.DropAxis)


def rule_out(case: Case, repair: repairs.Repair, op: Op) -> bool:
    """Whether a repair of an operation would change the shapes with which it has passed."""
    if not case.follows_a_step:
        return False
    # Axes are moved where a layer is called, and all else is changed where it is built.
    twins = case.twins_of(op, by_layer=not isinstance(repair, MOVES))
    if twins is None or not isinstance(repair, repairs.Permute) or repair.tensor not in op.inputs:
        return twins != []
    # Two axes that had the same size until now may have been in the wrong order all along.
    index, order = op.inputs.index(repair.tensor), repair.order
    given = (tensor.shape for twin in twins for tensor in twin.inputs[index : index + 1])
    return any(len(s) != len(order) or s != tuple(s[n] for n in order) for s in given)
