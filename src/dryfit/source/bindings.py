"""Where a name gets its value."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.evidence.graph import Stack
from dryfit.source.project import FUNCTIONS, MODEL_METHODS, Function, Project, argument, called_name

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Binding(NamedTuple):
    value: ast.AST
    callers: Stack  # of the function that `value` stands in, where known
    pick: int | None = None  # the value is a tuple, of which only this item is meant


def bindings_of(project: Project, use: ast.Name, callers: Stack) -> list[Binding]:
    """The values that a name may have where it is used, nearest first."""
    local = True
    for scope in project.ancestors(use):
        if isinstance(scope, _COMPREHENSIONS):
            made = (_unpacked(use.id, loop.target, loop.iter, callers) for loop in scope.generators)
            if found := [binding for bindings in made for binding in bindings]:
                return found
        elif isinstance(scope, (*FUNCTIONS, ast.Module)):
            found, is_certain = _assigned(project, scope, use, callers if local else (), local)
            if not is_certain and not isinstance(scope, ast.Module):
                found += _passed(project, scope, use.id, callers if local else ())
            if found:
                return found
            local = False
    return []


def _assigned(
    project: Project, scope: ast.AST, use: ast.Name, callers: Stack, local: bool
) -> tuple[list[Binding], bool]:
    """The bindings in one scope, and whether one of them is sure to have run before the use."""
    around = set(project.ancestors(use))
    found: list[Binding] = []
    for node in _binders(scope):
        made = list(_bound_by(project, node, use.id, callers))
        own = node in around and not isinstance(node, (ast.For, ast.With))
        if not made or (local and (own or getattr(node, "lineno", 0) > use.lineno)):
            continue
        found += made
        if local and isinstance(node, ast.Assign) and project.parent(node) in around:
            if not isinstance(node.targets[0], ast.Subscript):
                return found, True
    return found, False


@functools.lru_cache(maxsize=1_000)
def _binders(scope: ast.AST) -> list[ast.AST]:
    """The nodes that may bind a name, last first."""
    found = (n for n in own_nodes(scope) if isinstance(n, (ast.stmt, ast.NamedExpr, ast.Call)))
    return sorted(found, key=lambda node: -getattr(node, "lineno", 0))


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope, without the insides of the functions and classes that it defines."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield from own_nodes(child)


def _bound_by(project: Project, node: ast.AST, name: str, callers: Stack) -> Iterator[Binding]:
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield from _unpacked(name, target, node.value, callers)
    elif isinstance(node, (ast.AnnAssign, ast.AugAssign, ast.NamedExpr)) and node.value:
        yield from _unpacked(name, node.target, node.value, callers)
    elif isinstance(node, ast.For):
        yield from _unpacked(name, node.target, node.iter, callers)
    elif isinstance(node, ast.With):
        for item in node.items:
            yield from _unpacked(name, item.optional_vars, item.context_expr, callers)
    elif isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node.name == name:
        yield Binding(node, ())
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            if (alias.asname or alias.name) == name or alias.name == "*":
                original = name if alias.name == "*" else alias.name
                yield from module_level(project, node.module, original)
    elif isinstance(node, ast.Call) and called_name(node) in ("append", "extend", "add"):
        if _root_name(getattr(node.func, "value", None)) == name:
            yield from (Binding(value, callers) for value in node.args)


def module_level(project: Project, module: str | None, name: str) -> Iterator[Binding]:
    """What the project's module of that name binds `name` to."""
    last = (module or "").rpartition(".")[2]
    for path, tree in project.modules.items():
        if path.endswith((f"/{last}.py", f"/{last}/__init__.py")):
            for node in tree.body:
                if not isinstance(node, ast.ImportFrom):
                    yield from _bound_by(project, node, name, ())


def _unpacked(
    name: str, target: ast.AST | None, value: ast.expr, callers: Stack
) -> Iterator[Binding]:
    if _root_name(target) == name:
        yield Binding(value, callers)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for position, part in enumerate(target.elts):
            if any(isinstance(n, ast.Name) and n.id == name for n in ast.walk(part)):
                plain = isinstance(part, ast.Name) and called_name(value) not in (
                    "enumerate",
                    "zip",
                )
                yield Binding(value, callers, position if plain else None)


def _root_name(node: ast.AST | None) -> str | None:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _passed(project: Project, function: Function, name: str, callers: Stack) -> list[Binding]:
    """A parameter's arguments: at the call that was running if known, else at every call."""
    spec = function.args
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    if name not in (*positional, *(parameter.arg for parameter in spec.kwonlyargs)):
        return []
    defaults = dict(zip(positional[::-1], spec.defaults[::-1], strict=False))
    defaults |= {p.arg: d for p, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d}
    positional = [parameter for parameter in positional if parameter not in ("self", "cls")]
    position = positional.index(name) if name in positional else None
    calls, outer = _calls_of(project, function, callers)
    found: list[Binding] = []
    for call in calls:
        spread = any(isinstance(given, ast.Starred) for given in call.args)
        if (given := argument(call, name, None if spread else position)) is not None:
            found.append(Binding(given, outer))
        elif any(word.arg is None for word in call.keywords):
            found += [Binding(value, ()) for value in project.keyed.get(name, ())]
        elif spread:
            found += [Binding(value, outer, position) for value in call.args]
    return found or ([Binding(defaults[name], ())] if name in defaults else [])


def _calls_of(project: Project, function: Function, callers: Stack) -> tuple[list[ast.Call], Stack]:
    name, owner = getattr(function, "name", ""), project.parent(function)
    if name == "__init__" and isinstance(owner, ast.ClassDef):
        name = owner.name
    for depth, place in enumerate(callers):
        there = project.calls_at(place)
        calls = [call for call in there if called_name(call) in (name, "__init__")]
        if not calls and name in MODEL_METHODS:
            calls = [call for call in there if call.args][-1:]
        if not calls and depth == 0:  # called through a registry, as in `MODELS[name](**options)`
            calls = [call for call in there if not called_name(call)]
        if calls:
            return calls, callers[depth + 1 :]
    # A constructor that a library called got none of the arguments of the user's own calls.
    by_library = bool(callers) and getattr(function, "name", "") == "__init__"
    return ([] if by_library else project.calls.get(name, [])), ()
