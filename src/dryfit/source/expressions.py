"""One step back through a container, a subscript or a call."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dryfit.source import leads
from dryfit.source.config_files import KeyPath
from dryfit.source.keys import EACH, same_key
from dryfit.source.leads import Lead
from dryfit.source.project import Project, called_name, text_of

_KEEP_ITEMS = frozenset("list tuple dict vars copy deepcopy asdict array to_dict".split())
_REORDER = frozenset("sorted reversed set values cycle chain".split())
_PICK_ONE = frozenset("max min next pop".split())
_CASTS = frozenset("int round ceil floor float".split())


def of_sequence(items: list[ast.expr], lead: Lead) -> Iterator[Lead]:
    index, rest = lead.path[0], lead.path[1:]
    if isinstance(index, str) and index != EACH:
        return
    if isinstance(index, int):
        for n, item in enumerate(items if index >= 0 else items[::-1]):
            if isinstance(item, ast.Starred):
                is_last = index >= 0 and n == len(items) - 1
                yield from [Lead(item.value, lead.scopes, (index - n, *rest))] * is_last
                break
            if n == (index if index >= 0 else ~index):
                yield Lead(item, lead.scopes, rest)
                return
        else:
            return
    for item in items:
        is_spread = isinstance(item, ast.Starred)
        inner = item.value if isinstance(item, ast.Starred) else item
        yield Lead(inner, lead.scopes, (EACH, *rest) if is_spread else rest)


def of_dict(table: ast.Dict, lead: Lead) -> Iterator[Lead]:
    pairs = list(zip(table.keys, table.values, strict=True))
    for key, value in pairs if lead.path[0] == EACH else pairs[::-1]:
        if key is None:
            yield lead._replace(node=value)
        elif same_key(lead.path[0], getattr(key, "value", EACH)):
            yield Lead(value, lead.scopes, lead.path[1:])


def unordered(path: KeyPath) -> KeyPath:
    """The same path into a list whose items have been moved."""
    return (EACH, *path[1:]) if path and isinstance(path[0], int) else path


def of_call(project: Project, call: ast.Call, lead: Lead) -> Iterator[Lead]:
    name, path, scopes = called_name(call), lead.path, lead.scopes
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    subjects = call.args or receiver
    holder, given = (call.args[:1], call.args[1:]) if name == "getattr" else (receiver, call.args)
    if name in ("get", "pop", "getattr", "getint") and (keys := _texts(given, name == "getint")):
        yield from (Lead(node, scopes, (*keys, *path)) for node in holder)
        yield from (lead._replace(node=default) for default in given[len(keys) :])
    elif name in _CASTS or (name in _PICK_ONE and len(call.args) > 1):
        yield from (lead._replace(node=node) for node in call.args)
    elif name in _PICK_ONE:
        yield from (Lead(node, scopes, (EACH, *path)) for node in subjects)
    elif name in _REORDER:
        yield from (Lead(node, scopes, unordered(path)) for node in subjects)
    elif name in ("zip", "enumerate", "items", "pairwise") and len(path) > 1:
        yield from _of_pairs(name, subjects, lead)
    else:
        yield from _of_result(project, call, lead, subjects)


def _texts(given: list[ast.expr], takes_all: bool) -> list[str]:
    return [text for text in map(text_of, given if takes_all else given[:1]) if text]


def _of_pairs(name: str, subjects: list[ast.expr], lead: Lead) -> Iterator[Lead]:
    index, side, *rest = lead.path
    if name == "zip":
        subjects = subjects[side : side + 1] if isinstance(side, int) else subjects
    elif name == "pairwise":
        index = EACH
    elif side == 0:
        return
    yield from (Lead(node, lead.scopes, (index, *rest)) for node in subjects)


def _of_result(
    project: Project, call: ast.Call, lead: Lead, subjects: list[ast.expr]
) -> Iterator[Lead]:
    name, path = called_name(call), lead.path
    key = path[0] if path and isinstance(path[0], str) and path[0] != EACH else None
    defined = project.definitions.get(name, ())
    if key and not any(isinstance(node, ast.FunctionDef) for node in defined):
        yield from _of_object(project, call, key, lead)
        if any(word.arg == key for word in call.keywords):
            return
    for node in defined:
        if isinstance(node, ast.FunctionDef):
            yield from leads.results_of(
                node, leads.entering(project, node, call, lead.scopes), path
            )
    if name in _KEEP_ITEMS or (key and not defined):  # a wrapper, or a merge in which the last wins
        yield from (lead._replace(node=node) for node in reversed(subjects))
    if key and name not in _KEEP_ITEMS:
        yield Lead(None, (), path)


def _of_object(project: Project, call: ast.Call, key: str, lead: Lead) -> Iterator[Lead]:
    """An attribute of what a call has constructed."""
    kinds = [
        n for n in project.definitions.get(called_name(call), ()) if isinstance(n, ast.ClassDef)
    ]
    inner = lead._replace(path=lead.path[1:])
    for kind in kinds:
        body = [node for c in (kind, *project.bases(kind)) for node in c.body]
        start = next((node for node in body if getattr(node, "name", "") == "__init__"), None)
        if isinstance(start, ast.FunctionDef):
            scopes = leads.entering(project, start, call, lead.scopes)
            yield from leads.of_instance(project, kind, lead._replace(scopes=scopes), ())
            continue
        fields = [getattr(n.target, "id", "") for n in body if isinstance(n, ast.AnnAssign)]
        given = leads.given_to(call, key, fields.index(key) if key in fields else None, inner)
        yield from given
        if not given or given[0].path != inner.path:  # not named outright, so it may be the default
            yield Lead(kind, (), lead.path)
    yield from () if kinds else leads.given_to(call, key, None, inner)
