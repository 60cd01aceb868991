"""Draw the operands' paths side by side, down to where they meet."""

from __future__ import annotations

from collections.abc import Sequence

from dryfit.findings import Finding, Location, Operand, TrailStep
from dryfit.report.as_html.markup import Content, Markup, bar, place, prose, shape, tag
from dryfit.wording import size_text

_MOST_OPEN_STEPS = 10


def paths(finding: Finding) -> Content:
    pair = finding.operands[:2]
    if not any(operand.trail for operand in pair):
        return None
    shared = _shared_steps(pair)
    marks = _divergence(pair, shared, finding.change_at)
    sizes = [*map(_size, pair), *(_size(step) for operand in pair for step in operand.trail)]
    widest = max(size or 1 for size in sizes)
    lanes = [
        tag(
            f"div.lane.{'ab'[side]}",
            _steps(operand.trail, shared, marks[side], widest) or _untouched(shared),
            _arrival(operand, side, widest),
        )
        for side, operand in enumerate(pair)
    ]
    trunk = (tag("div.lane.trunk", _steps(pair[0].trail[:shared], 0, {}, widest)), tag("div.fork"))
    return (
        tag("h3", "Where the axis diverges" if len(pair) == 2 else "How the axis came to be"),
        tag("figure.paths", trunk if shared else None, tag("div.lanes", lanes), _meeting(pair)),
    )


def _size(item: Operand | TrailStep) -> int | None:
    return None if item.axis is None else item.shape[item.axis]


def _shared_steps(pair: Sequence[Operand]) -> int:
    if len(pair) < 2:
        return 0
    alike = [left == right for left, right in zip(pair[0].trail, pair[1].trail, strict=False)]
    return [*alike, False].index(False)


def _divergence(
    pair: Sequence[Operand], shared: int, blamed: Sequence[Location]
) -> list[dict[int, str]]:
    """For each side, the steps to mark and what can truly be said of them."""
    for side, (own, other) in enumerate(zip(pair, reversed(pair), strict=True)):
        wanted = _size(other)
        matched = [n for n, step in enumerate(own.trail[:-1]) if _size(step) == wanted]
        if own is not other and wanted is not None and matched and matched[-1] + 1 >= shared:
            mark = {matched[-1] + 1: f"diverges here: until now it matched {wanted}"}
            return [mark, {}] if side == 0 else [{}, mark]
    if shared:
        return [{shared: "diverges here: the paths part"} for _ in pair]
    guilty = [any(step.at in blamed for step in operand.trail) for operand in pair]
    return [
        {len(operand.trail) - 1: "sets the size that disagrees"} if own or not any(guilty) else {}
        for operand, own in zip(pair, guilty, strict=True)
    ]


def _steps(trail: Sequence[TrailStep], start: int, marks: dict[int, str], widest: int) -> Content:
    nodes = [_step(trail[n], marks.get(n), widest) for n in range(start, len(trail))]
    folded = min([len(trail) - _MOST_OPEN_STEPS, *marks]) - start
    if folded < 2:
        return nodes
    return tag("details", tag("summary", f"{folded} earlier steps"), nodes[:folded]), nodes[folded:]


def _step(step: TrailStep, mark: str | None, widest: int) -> Markup:
    return tag(
        "div.node.diverges" if mark else "div.node",
        mark and tag("p.flag", mark),
        tag("p", tag("strong", step.op), " ", shape(step.shape, step.axis)),
        tag("p.dim", tag("span", prose(step.note)), " ", place(step.at)),
        _gauge(step, widest),
    )


def _untouched(shared: int) -> Markup:
    return tag("p.untouched", f"no {'further ' * bool(shared)}change to this axis was traced")


def _arrival(operand: Operand, side: int, widest: int) -> Markup:
    name = tag("mark", operand.text or f"operand {side + 1}")
    heading = tag("p", name, " ", shape(operand.shape, operand.axis))
    return tag("div.node.arrival", heading, _gauge(operand, widest))


def _gauge(item: Operand | TrailStep, widest: int) -> Content:
    size = _size(item)
    return None if size is None else bar(size / widest)


def _meeting(pair: Sequence[Operand]) -> Content:
    if len(pair) < 2 or any(operand.axis is None for operand in pair):
        return None
    left, right = (
        tag(
            f"span.{lane}",
            tag("b", size_text(_size(operand))),
            tag("small", f"axis {operand.axis}"),
        )
        for lane, operand in zip("ab", pair, strict=True)
    )
    return tag("div.join"), tag("figcaption", left, tag("span.dim", "against"), right)
