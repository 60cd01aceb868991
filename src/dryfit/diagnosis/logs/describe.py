"""Describe the facts of an error in a log. Guesses are left to the priors."""

from __future__ import annotations

import math
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.logs.case import Difference, LogCase
from dryfit.evidence.graph import ANY, Shape
from dryfit.evidence.log import Crash, ErrorFacts
from dryfit.wording import shape_text

_LONGEST_NODE = 50
_OPERATIONS = {
    "elementwise": "an elementwise operation",
    "assign": "an assignment",
    "select": "indexing",
    "index": "indexing",
    "lookup": "a lookup",
    "loss": "the loss",
    "batch": "batching",
    "contract": "a matrix product",
    "layer": "a layer",
    "window": "a convolution or pooling",
    "reshape": "a reshape",
}
# `{0}` and `{1}` are the two sides, as `ErrorFacts` describes them.
_SENTENCES = {
    "loss": "{name} cannot compare an output of {0} with a target of {1}",
    "batch": "{name} cannot put {0} and {1} together",
    "assign": "{name} cannot put {1} into {0}",
    "layer": "{name} expects {1}, but gets {0}",
    "signature": "{name} expects {1}, but gets {0}",
    "checkpoint": "a weight was saved as {0}, but the model has {1}",
    "pairing": "{0} rows are paired with {1}",
}


def operation(crash: Crash) -> str:
    name, kind = crash.facts.operation, crash.facts.kind
    if crash.layer and kind == "layer" and name in ("", "the parameter"):
        return f"{name or 'the layer'} `{crash.layer}`"
    if crash.node and not name and "Iterator" not in crash.node and kind != "batch":
        # The last parts of a graph node's path say the most.
        parts = list(dict.fromkeys(crash.node.split("/")))
        if parts[0].startswith("gradient") and len(parts) > 2:
            return f"the gradient of `{'/'.join(parts[1:-1][-2:]).removesuffix('_grad')}`"
        name = "/".join(parts[-3:] if len(crash.node) < _LONGEST_NODE else parts[-1:])
    if not name:
        return _OPERATIONS.get(kind, "an operation")
    return name if " " in name else f"`{name}`"


def headline(crash: Crash) -> str | None:
    """The error in dryfit's own words; None if the message says too little for that."""
    facts, name = crash.facts, operation(crash)
    if facts.is_loose:
        return None
    if facts.problem == "range" and facts.sizes and facts.sizes[1] != 0:
        found, limit = facts.sizes
        takes = f"but takes only 0 to {limit - 1}" if limit > 0 else "which is out of its range"
        return f"{name} gets id {found}, {takes}"
    if facts.problem == "count" and (counts := LogCase(crash).counts):
        given = shape_text(facts.left) if facts.left else f"{counts[0]} values"
        asked = _as_written(facts.right) if facts.right else f"a shape of {counts[1]}"
        return f"{name} cannot turn {given} into {asked}"
    if facts.problem == "window" and facts.left:
        return f"an input of {shape_text(facts.left)} is too small for {name}"
    sides = _sides(facts) if facts.problem in ("sizes", "rank") else None
    if sides is None or sides[0] == sides[1] or facts.kind in ("index", "other"):
        return None
    sentence, where = _SENTENCES.get(facts.kind, "{name} cannot combine {0} with {1}"), ""
    if facts.sizes and facts.right is None and facts.kind != "pairing":
        sides = f"size {sides[0]}", f"size {sides[1]}"
        where = "" if facts.axis is None else f" on axis {facts.axis}"
    return sentence.format(*sides, name=name) + where


def _sides(facts: ErrorFacts) -> tuple[str, str] | None:
    left, right = facts.left, facts.right
    if left is not None and right is not None:
        return shape_text(left), shape_text(right)
    if facts.sizes:
        return str(facts.sizes[0]), str(facts.sizes[1])
    if facts.ranks and facts.kind in ("layer", "join") and min(facts.ranks) > 0:
        given, expected = map(words.axes, facts.ranks)
        return (f"{given}, {shape_text(left)}" if left else given), expected
    return None


def _as_written(target: Shape) -> str:
    return shape_text(target).replace("?", "-1")


def arithmetic(case: LogCase) -> Iterator[str]:
    """How the numbers are related."""
    aside = "" if case.classes is None else "with the output's class axis set aside, "
    return (aside + relation for relation in _relations(case))


def _relations(case: LogCase) -> Iterator[str]:
    if case.counts:
        yield from _of_counts(case, *case.counts)
    elif any(case.short_and_long):
        yield _of_ranks(*case.short_and_long)
    elif case.differences and case.is_reordered:
        yield "the two have the same sizes in another order"
    elif len(case.differences) > 1:
        yield from _of_several(case)
    elif case.only:
        yield from _of_one(case, case.only)


def _of_counts(case: LogCase, have: int, want: int) -> Iterator[str]:
    target = case.right
    small, large = sorted((have, want))
    if ANY in target:
        yield f"{have} = {have // want} x {want} + {have % want}"
    elif len(target) > 1 and target[0] > 0 and have > 0 and have % (want // target[0]) == 0:
        yield f"{have} = {words.grid((have // (want // target[0]), *target[1:]))}"
    elif small > 0 and large % small == 0:
        yield f"{large} = {large // small} x {small}"
    elif small > 0 and large // (shared := math.gcd(have, want)) <= shared:
        yield f"{have} = {have // shared} x {shared} and {want} = {want // shared} x {shared}"


def _of_ranks(short: Shape, long: Shape) -> str:
    for n in range(2, len(long) + 1):
        if short and min(long[:n]) > 1 and math.prod(long[:n]) == short[0]:
            return f"{short[0]} = {words.grid(long[:n])}"
    for axis in range(len(long))[::-1]:
        if (*long[:axis], *long[axis + 1 :]) == short:
            return f"{shape_text(short)} is {shape_text(long)} without its axis {axis}"
    return f"one side has {words.axes(len(short))} and the other {len(long)}"


def _of_several(case: LogCase) -> Iterator[str]:
    found = case.grid or case.differences
    axes = f"axes {words.listed([difference.axis for difference in found])}"
    subject = "both grid axes" if case.grid and len(found) == 2 else axes
    factors, gaps = {d.factor for d in found}, {d.left - d.right for d in found}
    if len(factors) == 1 and 0 not in factors:
        products = dict.fromkeys(f"{d.large} = {d.factor} x {d.small}" for d in found)
        yield f"{subject} differ by a factor of {factors.pop()}: {', '.join(products)}"
    elif len(gaps) == 1:
        yield f"{subject} are {abs(gaps.pop())} apart"
    else:
        yield f"{axes} differ"


def _of_one(case: LogCase, only: Difference) -> Iterator[str]:
    left = case.left
    parts = (
        [f"only axis {only.axis} differs"] if case.has_shapes and case.kind != "contract" else []
    )
    if only.right in left and case.kind == "layer":
        parts = [f"the input does have {only.right}, on axis {left.index(only.right)}"]
    elif only.factor and only.small > 1:
        parts.append(f"{only.large} = {only.factor} x {only.small}")
    elif only.gap <= 2 and only.small > 4:
        parts.append(f"{only.left} and {only.right} are {only.gap} apart")
    if parts and (len(parts) > 1 or len(left) > 1 or not case.has_shapes):
        yield ": ".join(parts)


def repeats(crash: Crash) -> str | None:
    others = [" with ".join(sides) for sides in map(_sides, crash.variants) if sides]
    if crash.count == 1:
        return None
    also = f", also for {'; '.join(others)}" if others else ""
    return f"the log tells this error {crash.count:,} times{also}"
