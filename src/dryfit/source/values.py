"""Work out how the code came by a whole number, and check each step against what the run saw.

An expression may have had several values. They are tried likeliest first, and one is dropped as
soon as it disagrees with a number that a frame held.
"""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from dryfit.evidence.graph import Scopes
from dryfit.source import expressions, keys, leads
from dryfit.source.assignments import assignments_in, constant_key, scopes_around
from dryfit.source.keys import EACH
from dryfit.source.leads import Lead
from dryfit.source.project import Project, called_name
from dryfit.source.sizes import Setting, Size

_MOST_STEPS = 2_000
_DEEPEST = 60
_MOST_CHOICES = 12  # for each side of an operator
_OPERATORS: dict[type, Callable[[Any, Any], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.floordiv,
    ast.Pow: lambda base, power: int(base ** min(power, 40)),
}


class _Search(NamedTuple):
    wanted: int | None
    assumes: bool = False  # what cannot be worked out is taken to have had the wanted value
    behind: tuple[tuple[ast.AST | None, object], ...] = ()


def size_of(
    project: Project, start: Iterable[Lead], value: int, known: Scopes = (), assumes: bool = False
) -> Size | None:
    """How the first of some expressions that can have had a value came by it."""
    return Values(project, known).first(start, value, assumes)


class Values:
    """`known` holds more frames, such as those of the running layer's construction."""

    def __init__(self, project: Project, known: Scopes = (), steps: int = _MOST_STEPS) -> None:
        self._project, self._known, self._most_steps, self._steps = project, known, steps, 0

    def first(
        self, start: Iterable[Lead], wanted: int | None = None, assumes: bool = False
    ) -> Size | None:
        self._steps = 0
        return next(self.of_any(start, _Search(wanted, assumes)), None)

    def of_any(self, found: Iterable[Lead], search: _Search) -> Iterator[Size]:
        for lead in itertools.takewhile(lambda _: self._steps <= self._most_steps, found):
            yield from self.of(lead, search)

    def of(self, lead: Lead, search: _Search) -> Iterator[Size]:
        node, mark = lead.node, (lead.node, (lead.path, search.wanted, len(lead.scopes)))
        self._steps += 1
        if self._steps > self._most_steps or len(search.behind) > _DEEPEST or mark in search.behind:
            return
        sizes = self._candidates(lead, search._replace(behind=(*search.behind, mark)))
        is_whole = isinstance(node, ast.expr) and not lead.path and self._project.has(node)
        is_found = False
        for size in sizes:
            if search.wanted in (None, size.value):
                is_found = True
                yield self._written(size, node) if is_whole and node else size
        is_computed = isinstance(node, (ast.Call, ast.BinOp, ast.Subscript, ast.Attribute))
        if search.assumes and search.wanted is not None and not is_found:
            if is_whole and is_computed and node:
                yield self._written(Size(search.wanted), node)

    def _written(self, size: Size, node: ast.AST) -> Size:
        return size.through(Setting(self._project.span(node), value=size.value, node=node))

    def _candidates(self, lead: Lead, search: _Search) -> Iterable[Size]:
        node, path = lead.node, lead.path
        if node is None:
            return self._of_key(lead, search)
        if isinstance(node, ast.Constant):
            return [Size(node.value)] if type(node.value) is int and not path else []
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return (Size(-size.value) for size in self._choices(node.operand, lead, search))
        if isinstance(node, ast.Name):
            return self._of_name(node, lead, search)
        if isinstance(node, (ast.BinOp, ast.AugAssign)) and not path:
            return self._of_arithmetic(node, lead, search)
        sizes = self.of_any(self._leads(node, lead, search), search)
        key = getattr(node, "attr", None) or constant_key(getattr(node, "slice", node))
        is_named = isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(key, str)
        if not is_named or key == EACH or any(isinstance(k, str) and k != EACH for k in path):
            return sizes
        return (size.called(str(key), bool(path)) for size in sizes)

    def _leads(self, node: ast.AST, lead: Lead, search: _Search) -> Iterable[Lead]:
        project, (_, scopes, path) = self._project, lead
        if isinstance(node, ast.Attribute):
            return [Lead(node.value, scopes, (node.attr, *path))] * (node.attr != "shape")
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            return [Lead(node.value, scopes, expressions.unordered(path))]
        if isinstance(node, ast.Subscript):
            return [Lead(node.value, scopes, (self._key(node.slice, lead, search), *path))]
        if isinstance(node, ast.Call):
            return expressions.of_call(project, node, lead)
        if isinstance(node, (ast.IfExp, ast.BoolOp)):
            sides = node.values if isinstance(node, ast.BoolOp) else (node.body, node.orelse)
            return (lead._replace(node=side) for side in sides)
        if isinstance(node, ast.alias):
            return leads.of_import(project, node, path)
        if isinstance(node, (ast.Module, ast.ClassDef)):
            return leads.of_namespace(project, node, path)
        return _of_container(node, lead) if path else ()

    def _key(self, node: ast.expr, lead: Lead, search: _Search) -> str | int:
        held = self._held(node, Lead(node, lead.scopes)) if isinstance(node, ast.Name) else None
        if held is not None or isinstance(node, ast.Constant):
            return constant_key(node) if held is None else held
        values = {size.value for size in self._choices(node, lead, search)}
        return values.pop() if len(values) == 1 else EACH

    def _of_key(self, lead: Lead, search: _Search) -> Iterator[Size]:
        """Where the code cannot be followed further, a key is looked up by its path."""
        project = self._project
        coded = [Lead(value, (), rest) for value, rest in keys.from_code(project, lead.path)]
        yield from keys.from_outside(project, lead.path)
        yield from self.of_any(coded, search._replace(assumes=False))

    def _of_name(self, node: ast.Name, lead: Lead, search: _Search) -> Iterator[Size]:
        held = self._held(node, lead)
        if isinstance(held, str) or (held is not None and search.wanted not in (None, held)):
            return
        found = list(leads.of_name(self._project, node, lead, self._known))
        sizes = self.of_any(found, search if held is None else _Search(held, False, search.behind))
        if held is not None:
            assumed = self.of_any(found, _Search(held, True, search.behind))
            sizes = itertools.islice(itertools.chain(sizes, assumed, [Size(held)]), 1)
        is_its_name = not any(isinstance(key, str) and key != EACH for key in lead.path)
        yield from (
            size.called(node.id, bool(lead.path)) if is_its_name else size for size in sizes
        )

    def _held(self, use: ast.Name, lead: Lead) -> int | str | None:
        """What the frame held, unless the name may have been given another value since the use."""
        project, frame = self._project, next(iter(lead.scopes), None)
        held = frame.values.get(".".join(map(str, (use.id, *lead.path)))) if frame else None
        if frame is None or held is None:
            return None
        statement = project.statement(use)
        is_simple = not hasattr(statement, "body")
        if is_simple and statement.lineno <= frame.at.line <= (statement.end_lineno or 0):
            return held
        for scope in scopes_around(project, use):
            made = [a for a in assignments_in(scope).get(use.id, ()) if not a.target]
            if count := len(made) + (use.id in leads.parameters_of(scope)):
                return held if count == 1 else None
        return held

    def _choices(self, node: ast.AST, lead: Lead, search: _Search) -> list[Size]:
        sizes = self.of(Lead(node, lead.scopes), _Search(None, False, search.behind))
        return list(itertools.islice(sizes, _MOST_CHOICES))

    def _of_arithmetic(
        self, node: ast.BinOp | ast.AugAssign, lead: Lead, search: _Search
    ) -> Iterator[Size]:
        combine, is_product = _OPERATORS.get(type(node.op)), isinstance(node.op, ast.Mult)
        if combine is None:
            return
        sides = (
            (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        )
        lefts, rights = (self._choices(side, lead, search) for side in sides)
        pairs: Iterable[tuple[Size, Size]] = itertools.product(lefts, rights)
        if search.assumes and search.wanted is not None:
            pairs = itertools.chain(
                pairs, self._inferred(node.op, sides, lefts, rights, lead, search)
            )
        for parts in pairs:
            with suppress(ArithmeticError):
                yield Size(combine(*(p.value for p in parts)), (), parts, combine, is_product)

    def _inferred(
        self,
        operation: ast.operator,
        sides: tuple[ast.expr, ast.expr],
        lefts: list[Size],
        rights: list[Size],
        lead: Lead,
        search: _Search,
    ) -> Iterator[tuple[Size, Size]]:
        """Where one side is not known, as in `len(words) + 1`, the result tells what it was."""
        total = search.wanted or 0
        undo = {ast.Add: operator.sub, ast.Mult: operator.floordiv}.get(type(operation))
        back = undo or {ast.Sub: operator.add, ast.FloorDiv: operator.mul}.get(type(operation))
        for known, unknown, inverse in ((rights, 0, back), (lefts, 1, undo)):
            for size in (size for size in known if size.value and inverse):
                guess = search._replace(wanted=inverse and inverse(total, size.value))
                for other in self.of(Lead(sides[unknown], lead.scopes), guess):
                    yield (size, other) if unknown else (other, size)


def _of_container(node: ast.AST, lead: Lead) -> Iterable[Lead]:
    _, scopes, path = lead
    if isinstance(node, (ast.List, ast.Tuple)):
        return expressions.of_sequence(node.elts, lead)
    if isinstance(node, ast.Dict):
        return expressions.of_dict(node, lead)
    if isinstance(node, (ast.ListComp, ast.GeneratorExp)):
        return [Lead(node.elt, scopes, path[1:])]
    if isinstance(node, ast.DictComp):  # most copy a dictionary, and keep its keys
        source = node.generators[0].iter
        copied = [Lead(source, scopes, (path[0], 1, *path[1:]))] * (called_name(source) == "items")
        return copied or [Lead(None, (), path), Lead(node.value, scopes, path[1:])]
    if isinstance(node, (ast.BinOp, ast.AugAssign)):  # lists are joined, and dictionaries merged
        sides = (
            (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
        )
        return [Lead(side, scopes, expressions.unordered(path)) for side in sides]
    return ()
