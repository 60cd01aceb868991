"""Work out how the sizes in a trace follow from what the user wrote."""

from __future__ import annotations

import ast
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Reshape
from dryfit.evidence.graph import ANY, Layer, Op, Place, Scopes, Tensor
from dryfit.lineage import grids
from dryfit.lineage.axes import Axis, Trail, follow, is_batch
from dryfit.lineage.history import operations
from dryfit.source import leads, search
from dryfit.source.leads import Lead
from dryfit.source.project import called_name
from dryfit.source.sizes import Size

_MOST_OPERATIONS = 150
_COMMON = 4  # numbers this small match by chance
_DEEPEST = 4  # of sums and products within each other


class Measure(NamedTuple):
    size: Size
    name: str  # what to call it where the code gives it no name
    used_at: Place | None = None


def of_layer(case: Case, layer: Layer, role: str, value: int) -> Measure:
    """A built-in layer's input width, output width or table size. `Layer` lists the roles."""
    keyword, position = layer.arguments.get(role, ("", None))
    name = f"{f'`{keyword}`' if keyword else 'the size'} of {words.layer(layer)}"
    project, scopes = case.project, search.scopes_for(layer.built_at, layer.scopes)
    if not scopes:
        return Measure(Size(value), name)
    calls = leads.running_calls(project, scopes[0])
    own = [call for call in calls if layer.kind.startswith(called_name(call) or "?")]
    is_alias = not own and len(calls) == 1 and not scopes[0].calls_library
    given = [
        lead
        for call in (calls if is_alias else own)
        for lead in leads.given_to(call, keyword, position, Lead(call, scopes))
    ]
    if size := search.in_arguments(project, given, value, assumes=bool(own)):
        return Measure(size, name, size.written[0].place if own else scopes[0].at)
    keywords = [keyword for keyword, _ in layer.arguments.values()]
    return _through_a_library(case, scopes, Measure(Size(value), name, scopes[0].at), keywords)


def _through_a_library(case: Case, scopes: Scopes, plain: Measure, own: list[str]) -> Measure:
    project, value = case.project, plain.size.value
    name, size = search.in_library(project, scopes, value, own)
    calls = leads.running_calls(project, scopes[0])
    size = size or search.behind(project, calls, scopes, value) or plain.size
    return Measure(size, f"`{name}`" if name else plain.name, plain.used_at)


def of_op(case: Case, op: Op, role: str, value: int) -> Measure:
    """A size that an operation was given, or that its weights have."""
    layer, project = op.layer, case.project
    if layer is None and op.library is not None and case.op is not None:
        layer = case.op.layer  # a buffer is made before any layer runs
    if layer is not None and layer.built_at and op.is_built_in:
        return of_layer(case, layer, role, value)
    plain = Measure(Size(value), f"the {value} given to {words.operation(op)}", op.place)
    built = search.scopes_for(layer.built_at, layer.scopes) if layer else ()
    scopes = search.scopes_for(op.at, case.failure.scopes)
    if op.library is not None and (built or scopes):
        plain = plain._replace(used_at=(built or scopes)[0].at)
        return _through_a_library(case, built or scopes, plain, [])
    calls = project.calls_at(op.at[0]) if op.at else []
    own = [call for call in calls if called_name(call) == op.name]
    # The first argument of an operation on weights is its input, whose sizes are another matter.
    skipped = int(op.kind in ("layer", "window"))
    nodes = [n for c in own for n in (*c.args[skipped:], *(word.value for word in c.keywords))]
    given = [Lead(node.value if isinstance(node, ast.Starred) else node, scopes) for node in nodes]
    size = search.in_arguments(project, given, value, built)
    if size is None and op.at:
        size = search.behind(
            project, nodes or project.expressions_at(op.at[0]), scopes, value, built
        )
    return plain._replace(size=size or plain.size)


def of_reshape(case: Case, op: Op, axis: int) -> Measure:
    """One of the sizes that a reshape asks for, where several may be equal."""
    target = op.get(Reshape).target or ()
    found = of_op(case, op, "makes", target[axis])
    calls = case.project.calls_at(op.at[0]) if op.at and not op.is_built_in else []
    lists = [
        getattr(c.args[-1], "elts", c.args) for c in calls if c.args and called_name(c) == op.name
    ]
    scopes = search.scopes_for(op.at, case.failure.scopes)
    given = [Lead(sizes[axis], scopes) for sizes in lists if len(sizes) == len(target)]
    built = op.layer.scopes if op.layer else ()
    size = search.in_arguments(case.project, given, target[axis], built, assumes=True) or found.size
    # What cannot be traced may have other uses, so it is changed in the reshape alone.
    return found._replace(size=size if size.is_traced else replace(size, written=size.written[:1]))


def of_input(case: Case, op: Op, wanted: Trail) -> Measure:
    """The width that a layer or a weight expects of its input."""
    return (
        of_trail(case, wanted) if op.kind == "contract" else of_op(case, op, "takes", wanted.size)
    )


def of_weight(case: Case, weight: Tensor, value: int) -> Measure:
    """One of the sizes of a weight."""
    layer = weight.layer
    roles = ("limit", "makes", "takes") if weight.shape[0] == value else ("takes", "makes")
    for role in roles if layer else ():
        if layer and role in layer.arguments:
            if (found := of_layer(case, layer, role, value)).size.written:
                return found
    built = search.scopes_for(layer.built_at, layer.scopes) if layer else ()
    scopes = built or search.scopes_for(case.failure.at, case.failure.scopes)
    plain = Measure(Size(value), f"the {value}")
    return _through_a_library(case, scopes, plain, []) if scopes else plain


def of_data(case: Case, value: int) -> Measure:
    """A size of the data, if the code that makes the batches states it."""
    if value <= _COMMON:
        return Measure(Size(value), f"the {value}")
    if value not in case.data_sizes:
        stack = case.lines.data_stack
        nodes = case.project.expressions_at(stack[0]) if stack else []
        scopes = search.scopes_for(stack, case.failure.scopes)
        case.data_sizes[value] = search.behind(case.project, nodes, scopes, value) or Size(
            value, is_fixed=True
        )
    return Measure(case.data_sizes[value], f"the {value}")


def of_trail(case: Case, trail: Trail, depth: int = 0) -> Measure:
    """An axis's size, through all that has resized it since it was set."""
    start = of_origin(case, trail, depth)
    if not any(step.changes_size for step in trail.steps):
        return start
    if trail.having("cut"):
        return start._replace(size=Size(trail.size), name=f"what is cut from {start.name}")
    resized = Size(trail.size, (), (start.size,), functools.partial(grids.simulate, trail))
    return start._replace(size=resized)


def of_origin(case: Case, trail: Trail, depth: int = 0) -> Measure:
    """The size at the far end of a trail."""
    value, tensor, last = trail.origin.size, trail.origin.tensor, trail.last
    plain = Measure(Size(value), f"the size {value}", trail.made_at)
    if last is None:
        return (
            plain._replace(size=Size(value, is_fixed=True))
            if is_batch(trail)
            else _of_given(case, trail, tensor, plain)
        )
    if last.relation in ("merged", "joined") and depth < _DEEPEST:
        parts = tuple(of_trail(case, follow(part), depth + 1).size for part in last.parts)
        is_product = last.relation == "merged"
        size = Size(value, (), parts, _product if is_product else _sum, is_product)
        return plain._replace(size=size)
    if last.relation == "made" and last.parts:  # the axis of a weight
        return of_origin(case, follow(last.parts[0]), depth + 1)
    if last.relation == "made" and last.op.get(LayerCall).bidirectional:
        one = of_op(case, last.op, "makes", value // 2)
        return one._replace(
            size=Size(value, (), (one.size, Size(2, is_fixed=True)), _product, True)
        )
    if last.relation in ("made", "created", "fixed", "regrouped"):
        return of_op(case, last.op, "makes", value)
    return plain


def _of_given(case: Case, trail: Trail, tensor: Tensor, plain: Measure) -> Measure:
    value, layer, project = plain.size.value, tensor.layer, case.project
    if layer is not None and (tensor.role == "declared" or layer.kind == "InputLayer"):
        return of_layer(case, layer, "takes", value)
    if tensor.role == "data":
        return of_data(case, value)
    user = trail.steps[-1].op if trail.steps else case.op
    layer = layer or (user.layer if user else None)
    built = search.scopes_for(layer.built_at, layer.scopes) if layer else ()
    if built and user is not None and (user.library or user.is_built_in):
        return _through_a_library(case, built, plain._replace(used_at=built[0].at), [])
    stack = (user.at if user else ()) or case.failure.at
    text = None if trail.steps else case.text(tensor)
    nodes = case.lines.expressions(text) if text else []
    nodes = nodes or (project.expressions_at(stack[0]) if stack else [])
    size = search.behind(
        project, nodes, search.scopes_for(stack, case.failure.scopes), value, built
    )
    return plain._replace(size=size or plain.size, used_at=next(iter(stack), None))


def product(factors: Sequence[Measure]) -> Measure:
    if len(factors) == 1:
        return factors[0]
    parts = tuple(factor.size for factor in factors)
    size = Size(math.prod(part.value for part in parts), (), parts, _product, True)
    return Measure(size, "the sizes", factors[0].used_at)


def _product(*factors: int) -> int:
    return math.prod(factors)


def _sum(*terms: int) -> int:
    return sum(terms)


def agreements(case: Case) -> list[tuple[Size, Size]]:
    """The pairs of sizes that had to be equal for the operations before the failing one to pass."""
    if case.agreements is None:
        before = itertools.islice(operations(*case.inputs), _MOST_OPERATIONS)
        case.agreements = [pair for op in before for pair in _agreed_in(case, op)]
    return case.agreements


def _agreed_in(case: Case, op: Op) -> list[tuple[Size, Size]]:
    pairs = []
    pattern = next(iter(op.attrs.expects), None) or ()
    for axis, size in enumerate(pattern if op.inputs and len(pattern) == op.inputs[0].ndim else ()):
        if size != ANY and _is_traced(given := follow(Axis(op.inputs[0], axis))):
            pairs.append((of_trail(case, given).size, of_op(case, op, "takes", size).size))
    if op.kind == "elementwise" and len(op.inputs) == 2:
        shared = range(1, min(tensor.ndim for tensor in op.inputs) + 1)
        for back in shared:
            left, right = (follow(Axis(t, t.ndim - back)) for t in op.inputs)
            if left.size == right.size and left.ending == right.ending == "made":
                pairs.append((of_trail(case, left).size, of_trail(case, right).size))
    return pairs


def _is_traced(trail: Trail) -> bool:
    parts = map(follow, trail.last.parts) if trail.last else ()
    if trail.ending in ("merged", "joined"):
        return all(map(_is_traced, parts))
    is_own = trail.maker is None or trail.maker.library is None
    return trail.ending in ("made", "data", "created") and is_own and not trail.having("cut")
