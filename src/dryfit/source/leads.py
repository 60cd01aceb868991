"""One step back from an expression to those that it may have had its value from."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dryfit.evidence.graph import Place, Scope, Scopes
from dryfit.source.assignments import (
    COMPREHENSIONS,
    Assignment,
    assignments_in,
    imported,
    own_nodes,
    reaching,
    scopes_around,
)
from dryfit.source.config_files import KeyPath
from dryfit.source.keys import EACH, same_key
from dryfit.source.project import FUNCTIONS, MODEL_METHODS, Function, Project, called_name


class Lead(NamedTuple):
    """The value that lies at `path` inside that of `node`."""

    node: ast.AST | None  # None for settings that came from outside the code
    scopes: Scopes = ()  # from the frame that the node ran in, outwards; empty if not known
    path: KeyPath = ()


def of_name(project: Project, use: ast.Name, lead: Lead, known: Scopes) -> Iterator[Lead]:
    """`known` holds more frames, such as those of the running layer's construction."""
    is_local = True
    for scope in scopes_around(project, use):
        made, parameters = assignments_in(scope).get(use.id, []), parameters_of(scope)
        here = lead if is_local else lead._replace(scopes=frames_in(project, scope, lead, known))
        if use.id == "self" and parameters[:1] == ["self"]:
            yield from _of_self(project, scope, here, known)
            return
        before, carried, is_sure = made[::-1], list[Assignment](), False
        if is_local and not isinstance(scope, COMPREHENSIONS):
            before, carried, is_sure = reaching(project, use, made)
        yield from _assigned(before, here)
        if use.id in parameters and not is_sure and isinstance(scope, FUNCTIONS):
            yield from _passed(project, scope, use.id, here)
        earlier_round = (*(replace(s, values={}) for s in here.scopes[:1]), *here.scopes[1:])
        yield from _assigned(carried, here._replace(scopes=earlier_round))
        if use.id in parameters or any(not assignment.target for assignment in made):
            return
        if isinstance(scope, ast.Module):
            yield from _starred_imports(project, scope, (use.id, *lead.path))
        is_local &= isinstance(scope, COMPREHENSIONS)


def _assigned(made: list[Assignment], lead: Lead) -> Iterator[Lead]:
    for statement, value, target, picks in made:
        if len(target) <= len(lead.path) and all(map(same_key, lead.path, target)):
            picks = (*_round(statement, lead.scopes), *picks[1:]) if picks[:1] == (EACH,) else picks
            yield Lead(value, lead.scopes, (*picks, *lead.path[len(target) :]))


def _round(loop: ast.AST, scopes: Scopes) -> KeyPath:
    """Which item a loop was at, where it names the index or the key."""
    names = getattr(getattr(loop, "target", None), "elts", None)
    if names and scopes and called_name(getattr(loop, "iter", loop)) in ("enumerate", "items"):
        if len(loop.iter.args) + len(loop.iter.keywords) < 2:  # type: ignore[attr-defined]
            return (scopes[0].values.get(getattr(names[0], "id", ""), EACH),)
    return (EACH,)


def of_namespace(project: Project, scope: ast.Module | ast.ClassDef, path: KeyPath) -> list[Lead]:
    """An attribute of a module or a class."""
    if not path:
        return []
    found = list(
        _assigned(assignments_in(scope).get(str(path[0]), [])[::-1], Lead(scope, (), path[1:]))
    )
    if found:
        return found
    if isinstance(scope, ast.Module):
        return list(_starred_imports(project, scope, path))
    return [Lead(base, (), path) for base in project.bases(scope)]


def _starred_imports(project: Project, module: ast.Module, path: KeyPath) -> Iterator[Lead]:
    for assignment in assignments_in(module).get("*", ()):
        yield Lead(assignment.value, (), path)


def of_import(project: Project, alias: ast.alias, path: KeyPath) -> list[Lead]:
    found = [Lead(module, (), (*taken, *path)) for module, taken in imported(project, alias)]
    return found or [Lead(None, (), path)]


def _of_self(project: Project, method: ast.AST, lead: Lead, known: Scopes) -> Iterator[Lead]:
    owner = project.parent(method)
    if isinstance(owner, ast.ClassDef) and lead.path:
        yield from of_instance(project, owner, lead, known)


def of_instance(project: Project, kind: ast.ClassDef, lead: Lead, known: Scopes) -> Iterator[Lead]:
    """An attribute of an object: what its methods assign, or else what it was constructed with."""
    name, rest = str(lead.path[0]), lead.path[1:]
    family = [kind, *project.bases(kind)]
    methods = [node for c in family for node in c.body if isinstance(node, ast.FunctionDef)]
    found: list[Lead] = []
    for method in methods:
        here = lead._replace(scopes=frames_in(project, method, lead, known))
        made = [a for a in assignments_in(method).get("self", ()) if a.target]
        found += _assigned(made[::-1], here)
        if method.name == name and method.decorator_list:
            found += results_of(method, (), rest)
    fields = [n for c in family[::-1] for n in c.body if isinstance(n, ast.AnnAssign)]
    names = [getattr(field.target, "id", "") for field in fields]
    if not found and name in names:
        calls = [(call, scopes_at(project, call)) for call in project.calls.get(kind.name, ())]
        for call, scopes in calls:
            found += given_to(call, name, names.index(name), Lead(call, scopes, rest))
    yield from found or of_namespace(project, kind, lead.path)
    for method in () if found else methods:  # as `save_hyperparameters` keeps them
        if method.name == "__init__" and rest and rest[0] in parameters_of(method):
            scopes = frames_in(project, method, lead, known)
            yield from _passed(project, method, str(rest[0]), Lead(method, scopes, rest[1:]))
    yield from () if found else [Lead(None, (), lead.path)]


def results_of(function: ast.AST, scopes: Scopes, path: KeyPath) -> list[Lead]:
    ends = (node for node in own_nodes(function) if isinstance(node, ast.Return))
    return [Lead(node.value, scopes, path) for node in ends if node.value is not None]


def parameters_of(scope: ast.AST) -> list[str]:
    if not isinstance(scope, FUNCTIONS):
        return []
    spec = scope.args
    listed = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
    return [parameter.arg for parameter in listed if parameter]


def _passed(project: Project, function: Function, name: str, lead: Lead) -> Iterator[Lead]:
    """A parameter's argument. Its default comes last, and only if the call does not name it."""
    spec, path = function.args, lead.path
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    defaults = dict(zip(positional[::-1], spec.defaults[::-1], strict=False))
    defaults |= {p.arg: d for p, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d}
    default = [Lead(defaults[name], (), path)] if name in defaults else []
    if spec.kwarg and name == spec.kwarg.arg and path:
        name, path = str(path[0]), path[1:]
    outside = Lead(None, (), path if any(isinstance(key, str) for key in path) else (name, *path))
    calls, is_open = _calls_of(project, function, lead.scopes), False
    for call, scopes, is_direct in calls:
        passes_self = called_name(call) == "__init__" and "super" not in ast.unparse(call.func)
        own = [p for p in positional if passes_self or p not in ("self", "cls")]
        position = own.index(name) if is_direct and name in own else None
        here = Lead(call, scopes, path)
        if spec.vararg and name == spec.vararg.arg:
            yield Lead(ast.Tuple(call.args[len(own) :]), scopes, path)
        elif (named := _named(call, name, position)) is not None:
            yield here._replace(node=named)
        else:
            is_open = True
            yield from given_to(call, name, position, here)
            if not is_direct:  # as `instantiate(config.model)` passes a section's keys
                yield from (Lead(given, scopes, (name, *path)) for given in call.args)
                yield outside
    yield from [*default, outside] if is_open or not calls else ()


def _named(call: ast.Call, name: str, position: int | None) -> ast.expr | None:
    plain = list(itertools.takewhile(lambda given: not isinstance(given, ast.Starred), call.args))
    by_position = plain[position] if position is not None and position < len(plain) else None
    return next((word.value for word in call.keywords if word.arg == name), by_position)


def given_to(call: ast.Call, name: str, position: int | None, lead: Lead) -> list[Lead]:
    """A call's argument, which may lie in what it spreads with `*` or `**`."""
    if (named := _named(call, name, position)) is not None:
        return [lead._replace(node=named)]
    spread = [word.value for word in call.keywords if word.arg is None]
    found = [Lead(value, lead.scopes, (name, *lead.path)) for value in spread]
    if position is not None and any(isinstance(given, ast.Starred) for given in call.args):
        found.append(Lead(ast.Tuple(call.args), lead.scopes, (position, *lead.path)))
    return found


def _calls_of(
    project: Project, function: Function, scopes: Scopes
) -> list[tuple[ast.Call, Scopes, bool]]:
    """The call that was running, or else all of that name. The flag says that it was direct."""
    name, owner = getattr(function, "name", ""), project.parent(function)
    names = {name, getattr(owner, "name", name) if name == "__init__" else name}
    outer = tuple(itertools.dropwhile(lambda s: project.function_at(s.at) is function, scopes))
    if outer and len(outer) < len(scopes):
        calls = running_calls(project, outer[0])
        named = [call for call in calls if called_name(call) in names]
        if not named and name in MODEL_METHODS:
            calls = [call for call in calls if call.args][-1:]
        return [(call, outer, bool(named) or not outer[0].calls_library) for call in named or calls]
    calls = [call for key in names - {"__init__"} for call in project.calls.get(key, ())]
    return [(call, scopes_at(project, call), True) for call in calls]


def running_calls(project: Project, scope: Scope) -> list[ast.Call]:
    exact = scope.call_end and project.calls_by_end.get((scope.at.file, *scope.call_end))
    return [exact] if exact else project.calls_at(scope.at)


def scopes_at(project: Project, node: ast.AST) -> Scopes:
    """For a node of which no frame is known."""
    return (Scope(project.place(node)),)


def entering(project: Project, function: ast.FunctionDef, call: ast.Call, scopes: Scopes) -> Scopes:
    """The frames as they were while a call ran."""
    caller, *outer = scopes or scopes_at(project, call)
    end = (call.end_lineno or 0, call.end_col_offset or 0)
    inside = Scope(Place(project.place(function).file, function.body[0].lineno))
    return inside, replace(caller, call_end=end, calls_library=False), *outer


def frames_in(project: Project, scope: ast.AST, lead: Lead, known: Scopes) -> Scopes:
    """The known frames from the one that ran a function or a module, outwards."""
    for scopes in (lead.scopes, known):
        for depth, frame in enumerate(scopes):
            if project.function_at(frame.at) is scope:
                return scopes[depth:]
    return ()
