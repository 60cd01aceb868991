"""What the two stride rules share: the grids that disagree, and the layers that shrank them."""

from __future__ import annotations

from collections import defaultdict

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Op
from dryfit.lineage import grids
from dryfit.lineage.axes import AxisStep
from dryfit.lineage.grids import Grids


def grids_of(case: Case) -> Grids | None:
    if not case.pairs or case.mismatch is None or case.mismatch.is_declared:
        return None
    left, right = case.pairs[0]
    if abs(left.tensor.ndim - right.tensor.ndim) > 1:
        return None
    pairs = [(a, b) for a, b in grids.spatial_pairs(case.pairs) if not case.counts_samples(b)]
    return Grids(pairs) if any(s.changes_size for a, _ in pairs for s in a.steps) else None


def named(case: Case, steps: list[AxisStep]) -> str:
    """Layers that one line builds are named once, with their number."""
    by_line: defaultdict[object, list[Op]] = defaultdict(list)
    for step in steps:
        by_line[step.op.name, step.op.place].append(step.op)
    names = []
    for op, *others in by_line.values():
        kind = op.layer.kind if op.layer and op.is_built_in else f"`{op.name}`"
        name = f"{len(others) + 1} x {kind}" if others else words.operation(op)
        names.append(f"{name} ({case.where(op.place)})" if op.place else name)
    return words.listed(names)
