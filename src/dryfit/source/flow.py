"""Follow an expression back through assignments, calls, attributes and settings."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from dryfit.evidence.graph import Place, Stack
from dryfit.source.bindings import Binding, bindings_of, module_level, own_nodes
from dryfit.source.project import MODEL_METHODS, Project, called_name, text_of

_MOST_NODES = 3_000
_NOT_SIZES = frozenset({"dim", "axis", "axes", "seed", "random_state", "lr", "verbose", "epochs"})
_DATA_METHODS = ("__getitem__", "__iter__", *MODEL_METHODS)


class Reached(NamedTuple):
    node: ast.AST
    place: Place
    name: str  # the variable, key or keyword that this node is the value of; else empty
    in_list: bool = False  # it is only one item of that value


_Lead = tuple[Binding, str]  # a value to visit, and the name that it goes by


def flow(
    project: Project, start: Iterable[ast.AST], callers: Stack = (), ends: Container[ast.AST] = ()
) -> Iterator[Reached]:
    """All that the expressions are computed from, nearest first, but nothing behind `ends`."""
    leads = deque((Binding(node, callers), "") for node in start)
    seen: set[tuple[ast.AST, int | None]] = set()
    while leads and len(seen) < _MOST_NODES:
        (node, stack, pick), name = leads.popleft()
        if (node, pick) in seen:
            continue
        seen.add((node, pick))
        if pick is not None and isinstance(node, (ast.Tuple, ast.List)) and pick < len(node.elts):
            leads.appendleft((Binding(node.elts[pick], stack), name))
            continue
        if hasattr(node, "lineno"):
            parent = project.parent(node)
            listed = isinstance(parent, (ast.Tuple, ast.List)) and pick is None
            yield Reached(node, project.place(node), name, listed)
        if node in ends:
            continue
        leads.extendleft(reversed(list(_parts(node, stack, pick, name))))
        leads.extend(_sources(project, node, stack, pick, name))


def flow_from(project: Project, stack: Stack) -> Iterator[Reached]:
    """The flow into the innermost line of a stack."""
    return flow(project, project.expressions_at(stack[0]) if stack else (), stack[1:])


def _parts(node: ast.AST, stack: Stack, pick: int | None, name: str) -> Iterator[_Lead]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return
    if isinstance(node, ast.Call):
        for value in node.args:
            yield Binding(value, stack), ""
        for word in node.keywords:
            if word.arg not in _NOT_SIZES:
                yield Binding(word.value, stack), word.arg or ""
        yield Binding(node.func, stack, pick), ""
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        index = node.slice.value
        yield Binding(node.value, stack, index if type(index) is int else None), ""
    elif not (isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"):
        kept = name if isinstance(node, (ast.Tuple, ast.List)) else ""
        yield from ((Binding(child, stack), kept) for child in ast.iter_child_nodes(node))


def _sources(
    project: Project, node: ast.AST, stack: Stack, pick: int | None, name: str
) -> Iterator[_Lead]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        for binding in bindings_of(project, node, stack):
            yield binding._replace(pick=pick) if binding.pick is None else binding, node.id
    elif isinstance(node, ast.Attribute):
        found = [*module_level(project, getattr(node.value, "id", None), node.attr)]
        found += [Binding(value, ()) for value in _nearest(project, node, node.attr)]
        if getattr(node.value, "id", "") == "self":
            found += [Binding(method, ()) for method in project.definitions.get(node.attr, ())]
        yield from ((binding._replace(pick=pick), node.attr) for binding in found)
    elif isinstance(node, ast.Subscript) and (key := text_of(node.slice)):
        yield from ((Binding(value, (), pick), key) for value in _nearest(project, node, key))
    elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        yield from ((Binding(value, (), pick), "") for value in results_of(node))
    elif isinstance(node, ast.Call):
        key = text_of(node.args[0]) if node.args and called_name(node) == "get" else ""
        yield from ((Binding(value, ()), key or "") for value in _through_call(project, node))


def _nearest(project: Project, node: ast.AST, key: str) -> list[ast.expr]:
    """The values of a key; for `self.key`, only those set in the same class if there are any."""
    values = project.keyed.get(key, [])
    owner = next((a for a in project.ancestors(node) if isinstance(a, ast.ClassDef)), None)
    own = [value for value in values if owner and owner in project.ancestors(value)]
    return own if own and getattr(getattr(node, "value", None), "id", "") == "self" else values


def results_of(definition: ast.FunctionDef | ast.ClassDef) -> list[ast.expr]:
    """What a function returns or yields; for a class, what its instances do."""
    if isinstance(definition, ast.ClassDef):
        methods = [node for node in definition.body if isinstance(node, ast.FunctionDef)]
        return [r for m in methods if m.name in _DATA_METHODS for r in results_of(m)]
    ends = (node for node in own_nodes(definition) if isinstance(node, (ast.Return, ast.Yield)))
    return [node.value for node in ends if node.value is not None]


def _through_call(project: Project, call: ast.Call) -> Iterator[ast.expr]:
    first = text_of(call.args[0]) if call.args else None
    if first and called_name(call) == "get":
        yield from project.keyed.get(first, ())
    elif first and called_name(call).startswith(("load", "read")):
        # What is loaded from a file comes from what the script saved under that name.
        writers = (c for name, calls in project.calls.items() if "save" in name for c in calls)
        yield from (a for c in writers if first in map(text_of, c.args) for a in c.args)


def place_of(reached: Iterable[Reached], wanted: Callable[[ast.AST], object]) -> Place | None:
    return next((item.place for item in reached if wanted(item.node)), None)


def place_of_call(reached: Iterable[Reached], *names: str) -> Place | None:
    return place_of(reached, lambda node: called_name(node) in names)
