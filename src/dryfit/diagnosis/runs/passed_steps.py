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
    twins = case.twins_of(op)
    if twins is None or not isinstance(repair, repairs.Permute) or repair.tensor not in op.inputs:
        return twins != []
    # Two axes that had the same size until now may have been in the wrong order all along.
    given = (
        tensor.shape
        for twin in twins
        for tensor in twin.inputs[op.inputs.index(repair.tensor) :][:1]
    )
    return any(
        len(shape) != len(repair.order) or shape != tuple(shape[n] for n in repair.order)
        for shape in given
    )
