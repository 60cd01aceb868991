"""What the two stride rules share: which axes are grids, and what shrank them."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from dryfit.diagnosis import words
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Place
from dryfit.lineage import grids
from dryfit.lineage.axes import AxisStep, Trail, unflattened
from dryfit.source import flow


@dataclass(frozen=True)
class Grids:
    """The disagreeing spatial axes. In each pair, the side that layers changed most is first."""

    pairs: list[tuple[Trail, Trail]]

    @property
    def network(self) -> Trail:
        return self.pairs[0][0]

    @property
    def other(self) -> Trail:
        return self.pairs[0][1]

    @property
    def other_is_given(self) -> bool:
        """Whether the other side came ready-made, as targets do."""
        return (
            not self.other.having("windowed", "scaled") and self.other.origin != self.network.origin
        )

    def sizes(self, side: int) -> str:
        return words.grid(pair[side].axis.size for pair in self.pairs)


def grids_of(case: Case) -> Grids | None:
    if case.mismatch is None or case.mismatch.is_declared or not case.pairs:
        return None
    if (
        case.mismatch.right
        and abs(len(case.mismatch.left.shape) - len(case.mismatch.right.shape)) > 1
    ):
        return None
    pairs = [inner for left, right in case.pairs for inner in unflattened(left, right)]
    ordered = [
        (a, b) if len(grids.resizing(a)) >= len(grids.resizing(b)) else (b, a) for a, b in pairs
    ]
    spatial = [(a, b) for a, b in ordered if a.having("windowed", "scaled") and b.ending != "made"]
    spatial = [
        (a, b)
        for a, b in spatial
        if min(a.axis.size, b.axis.size) > 0 and not case.counts_samples(b)
    ]
    changed = any(
        step.before and step.before.size != step.after.size for a, _ in spatial for step in a.steps
    )
    return Grids(spatial) if spatial and changed else None


def strided(trail: Trail) -> list[AxisStep]:
    return [step for step in grids.resizing(trail) if grids.factor(step) != 1]


def named(case: Case, steps: list[AxisStep]) -> str:
    """Layers that one line builds are named once, with their number."""
    by_line: defaultdict[tuple[str, Place | None], list[AxisStep]] = defaultdict(list)
    for step in steps:
        by_line[step.op.name, places.place_of(step.op)].append(step)

    def name(place: Place | None, same: list[AxisStep]) -> str:
        op = same[0].op
        kind = op.layer.kind if op.layer and words.is_layers_own(op) else f"`{op.name}`"
        text = words.operation(op) if len(same) == 1 else f"{len(same)} x {kind}"
        return text + (f" ({case.where(place)})" if place else "")

    return words.listed([name(place, same) for (_, place), same in by_line.items()])


def given_stride(found: Grids) -> int:
    """The stride that the ready-made side was laid out for."""
    start, size = found.network.origin.size, found.other.axis.size
    own = int(grids.stride(found.network))
    if own > 0 and size in (start // own, -(-start // own)):
        return own
    return round(Fraction(start, size))


def division_by(case: Case, stride: int) -> tuple[flow.Constant, Place] | None:
    """Where the user's code divides a size by that stride, and where the stride is set."""
    project, found = case.project, []
    for node in project.nodes():
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.FloorDiv, ast.Div)):
            if constant := flow.constant_equal_to(flow.flow(project, [node.right]), stride):
                found.append((isinstance(node.op, ast.FloorDiv), constant, project.place(node)))
    best = max(found, key=lambda item: (bool(item[1].name), item[0]), default=None)
    return best[1:] if best and stride > 1 else None
