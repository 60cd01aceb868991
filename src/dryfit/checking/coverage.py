"""Say what a check covered, and what it did not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import ANY, Place
from dryfit.evidence.run import Progress
from dryfit.findings import DataSummary, Location, ShapeCount
from dryfit.source.project import FUNCTIONS, Project, called_name
from dryfit.wording import counted

_MOST_RANGES = 3


def stood_in(progress: Progress) -> Iterator[str]:
    if progress.steps > progress.computed:
        steps = counted(progress.steps - progress.computed, "step")
        yield f"values that depend on the weights: stand-ins in {steps}; `--full` computes them"


def left_out(progress: Progress, *, ended: bool) -> Iterator[str]:
    if progress.unread:
        yield f"{counted(progress.unread, 'sample')} unread"
    elif progress.unread is None and not ended:
        yield "the rest of the data, whose end was not seen"
    if progress.uncomputed_shapes:
        count = counted(progress.uncomputed_shapes, "batch shape")
        yield f"{count} not computed, all between the smallest and largest that were"
    if progress.shortened_passes:
        yield (
            f"{counted(progress.shortened_passes, 'later pass', 'later passes')} cut short "
            "to save time"
        )


def unreached(case: Case, stack: tuple[Place, ...]) -> Iterator[str]:
    """The lines that come after the point where the script stood."""
    spans = list(
        filter(None, (_lines_after(case.project, p) for p in _run_once(case.project, stack)))
    )
    ranges = [
        _range(case.location(Place(file, first)), case.location(Place(file, last)))
        for file, first, last in spans[:_MOST_RANGES]
    ]
    if ranges:
        yield f"lines never reached: {', '.join(ranges)}"


def _range(first: Location, last: Location) -> str:
    if first.cell != last.cell:
        return f"{first} to the end of cell {last.cell}"
    return f"{first}-{last.line}" if last.line > first.line else str(first)


def _run_once(project: Project, stack: tuple[Place, ...]) -> list[Place]:
    """The outer frames, down to the first whose callee a loop or a library may have run before."""
    once: list[Place] = []
    callees: set[str] = set()
    for place in reversed(stack):
        around = [a for top in project.expressions_at(place)[:1] for a in project.ancestors(top)]
        function = next((node.name for node in around if isinstance(node, ast.FunctionDef)), None)
        if once and function not in callees:
            break
        once.insert(0, place)
        if any(isinstance(node, (ast.For, ast.While)) for node in around):
            break
        callees = set(map(called_name, project.calls_at(place)))
    return once


def _lines_after(project: Project, place: Place) -> tuple[str, int, int] | None:
    """What follows the outermost loop around a line, in the same function."""
    here = next(iter(project.expressions_at(place)), None)
    later: list[ast.stmt] = []
    for node in project.ancestors(here) if here else ():
        if isinstance(node, FUNCTIONS):
            break
        if isinstance(node, (ast.For, ast.While)):
            later = []
        for _, block in ast.iter_fields(project.parent(node) or node):
            if isinstance(block, list) and node in block:
                later += [s for s in block[block.index(node) + 1 :] if isinstance(s, ast.stmt)]
    later = [statement for statement in later if statement.lineno > place.line]
    return (place.file, later[0].lineno, later[-1].end_lineno or 0) if later else None


def data_summary(progress: Progress) -> tuple[DataSummary, ...]:
    return tuple(
        DataSummary(
            tally.name,
            tally.count,
            tuple(
                ShapeCount(tuple(None if size == ANY else size for size in shape), dtype, count)
                for shape, dtype, count in tally.shapes
            ),
        )
        for tally in progress.data
    )
