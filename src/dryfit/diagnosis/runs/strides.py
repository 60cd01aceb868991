"""What the two stride rules share: the grids that disagree, and the layers that shrank them."""

from __future__ import annotations

from collections import defaultdict

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.measures import Measure
from dryfit.evidence.graph import Op
from dryfit.lineage import grids
from dryfit.lineage.axes import AxisStep
from dryfit.lineage.grids import Grids
from dryfit.source import search


def grids_of(case: Case) -> Grids | None:
    if not case.pairs or case.mismatch is None or case.mismatch.is_declared:
        return None
    left, right = case.pairs[0]
    if abs(left.tensor.ndim - right.tensor.ndim) > 1:
        return None
    pairs = [(a, b) for a, b in grids.spatial_pairs(case.pairs) if not case.counts_samples(b)]
    if left.tensor.ndim != right.tensor.ndim and all(a.size == a.origin.size for a, _ in pairs):
        return None  # the grid has kept its size, so the axes are lined up wrongly
    return Grids(pairs) if any(s.changes_size for a, _ in pairs for s in a.steps) else None


def divisor(case: Case, found: Grids, stride: int) -> Measure | None:
    """The stride by which the code that makes the targets divides their size."""
    if not found.other_is_given or stride < 2:
        return None
    reached = [*case.lines.data_flow, *case.lines.flow_of_stack()]
    size = search.divisor(case.project, reached, stride)
    return Measure(size, "the stride", size.written[0].place) if size else None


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
