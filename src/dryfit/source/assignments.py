"""The statements that give a name, or something inside it, its value."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dryfit.source.config_files import KeyPath
from dryfit.source.keys import EACH
from dryfit.source.project import FUNCTIONS, Project, called_name

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.While)


class Assignment(NamedTuple):
    statement: ast.AST
    value: ast.AST
    target: KeyPath = ()  # what it sets inside the name: `config.width = 8` sets ("width",)
    picks: KeyPath = ()  # what it takes from the value: `for a, b in rows` gives b (EACH, 1)


@functools.lru_cache(maxsize=1_000)
def assignments_in(scope: ast.AST) -> Mapping[str, list[Assignment]]:
    """By name, in the order of the source."""
    found = defaultdict(list)
    nodes = scope.generators if isinstance(scope, COMPREHENSIONS) else own_nodes(scope)
    for node in nodes:
        for name, assignment in _made_by(node):
            found[name].append(assignment)
    return dict(found)


@functools.lru_cache(maxsize=1_000)
def own_nodes(scope: ast.AST) -> Sequence[ast.AST]:
    """The nodes of a scope, without the insides of the scopes that lie in it."""
    found, waiting = [], list(ast.iter_child_nodes(scope))[::-1]
    while waiting:
        found.append(node := waiting.pop())
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, *COMPREHENSIONS)):
            waiting += list(ast.iter_child_nodes(node))[::-1]
    return found


def _made_by(node: ast.AST) -> Iterator[tuple[str, Assignment]]:
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield from _unpacked(target, Assignment(node, node.value))
    elif isinstance(node, (ast.AnnAssign, ast.NamedExpr)) and node.value:
        yield from _unpacked(node.target, Assignment(node, node.value))
    elif isinstance(node, ast.AugAssign):
        yield from _unpacked(node.target, Assignment(node, node))
    elif isinstance(node, (ast.For, ast.comprehension)):
        yield from _unpacked(node.target, Assignment(node, node.iter, picks=(EACH,)))
    elif isinstance(node, ast.With):
        for item in node.items:
            yield from _unpacked(item.optional_vars, Assignment(node, item.context_expr))
    elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        yield node.name, Assignment(node, node)
    elif isinstance(node, (ast.Import, ast.ImportFrom)):
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], Assignment(node, alias)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
        if called_name(node) in ("append", "add", "insert", "extend"):
            picks = (EACH,) * (called_name(node) == "extend")
            yield from _unpacked(node.func.value, Assignment(node, node.args[-1], (EACH,), picks))


def _unpacked(target: ast.AST | None, made: Assignment) -> Iterator[tuple[str, Assignment]]:
    if isinstance(target, ast.Name):
        yield target.id, made
    elif isinstance(target, (ast.Attribute, ast.Subscript)):
        key = target.attr if isinstance(target, ast.Attribute) else constant_key(target.slice)
        yield from _unpacked(target.value, made._replace(target=(key, *made.target)))
    elif isinstance(target, ast.Starred):
        yield from _unpacked(target.value, made._replace(picks=made.picks[:-1]))
    elif isinstance(target, (ast.Tuple, ast.List)):
        spreads = any(isinstance(part, ast.Starred) for part in target.elts)
        for n, part in enumerate(target.elts):
            yield from _unpacked(part, made._replace(picks=(*made.picks, EACH if spreads else n)))


def constant_key(node: ast.AST) -> str | int:
    is_key = isinstance(node, ast.Constant) and isinstance(node.value, (str, int))
    return node.value if is_key else EACH  # type: ignore[attr-defined]


def scopes_around(project: Project, use: ast.AST) -> Iterator[ast.AST]:
    """Those whose names a node can see, innermost first."""
    inner, in_function = use, False
    for node in project.ancestors(use):
        if isinstance(node, FUNCTIONS) and inner is not node.args:
            in_function = True
            yield node
        elif isinstance(node, (ast.Module, *COMPREHENSIONS)) or (
            isinstance(node, ast.ClassDef) and not in_function
        ):
            yield node
        inner = node


def reaching(
    project: Project, use: ast.AST, made: list[Assignment]
) -> tuple[list[Assignment], list[Assignment], bool]:
    """Of one scope's assignments, those that a use in it may see, nearest first.

    They are those before it, and those left from an earlier round of a loop. The flag says that
    one of the first is sure to have run.
    """
    around, start = set(project.ancestors(use)), _start(use)
    before: list[Assignment] = []
    carried: list[Assignment] = []
    for assignment in reversed(made):
        node = assignment.statement
        is_own = node in around and not isinstance(node, (ast.For, ast.With))
        if is_own or _start(node) > start:
            loops = (a for a in project.ancestors(node) if isinstance(a, _LOOPS))
            carried += [assignment] * any(loop in around for loop in loops)
            continue
        before.append(assignment)
        is_sure = node in around or _block_holds(project, node, around | {use})
        if is_sure and not assignment.target:
            loops = (a for a in around if isinstance(a, _LOOPS) and _start(a) > _start(node))
            return before, carried if any(loops) else [], True
    return before, carried, False


def _block_holds(project: Project, statement: ast.AST, around: set[ast.AST]) -> bool:
    blocks = (block for _, block in ast.iter_fields(project.parent(statement) or statement))
    own = (block for block in blocks if isinstance(block, list) and statement in block)
    return not isinstance(statement, ast.For) and any(around.intersection(b) for b in own)


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def imported(project: Project, alias: ast.alias) -> Iterator[tuple[ast.Module, KeyPath]]:
    """The project's modules that an import may mean, each with the name that it takes from it."""
    statement = project.parent(alias)
    source = getattr(statement, "module", None) or ""
    own = alias.name if alias.asname or source else alias.name.partition(".")[0]
    yield from ((module, ()) for module in project.modules_named(f"{source}.{own}"))
    if isinstance(statement, ast.ImportFrom):
        taken = () if alias.name == "*" else (alias.name,)
        yield from ((module, taken) for module in project.modules_named(source or "__init__"))
