"""Run one turn of a loop that the script was in when it failed, up to the statement that failed."""

from __future__ import annotations

import ast
import itertools
import linecache
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_GIVEN = "_dryfit_given"


@dataclass
class Loop:
    frame: FrameType
    target: ast.expr | None  # None for `while`
    iterable: ast.expr | None
    body: Sequence[ast.stmt]
    line: int
    setup: ast.With | None = None  # the block around it, with the statements before the loop
    is_whole: bool = True  # its iterable is no slice, and is not made by a loop around it

    def once(self, call: Callable[[int, Callable[[], Any]], Any]) -> Callable[[], object]:
        """Evaluates the loop's own iterable, and runs the body on its first item.

        Each call in the iterable is handed to `call`, with a number of its own, to be made or not.
        """
        iterable = self.iterable or ast.List([ast.Constant(None)], ast.Load())
        handed = _HandCallsOver().visit(copy_of(iterable))
        return self._compiled(self._turn(handed), **{_GIVEN: call})

    def on(self, items: list[Any]) -> Callable[[], object]:
        """Runs the body on whatever `items` then holds first."""
        return self._compiled(self._turn(ast.Name(_GIVEN, ast.Load())), **{_GIVEN: items})

    def over(self, take: Callable[[Any], object]) -> Callable[[], object]:
        """Hands the iterable to `take`, while the files of the block around it are open again."""
        call = ast.Expr(ast.Call(ast.Name(_GIVEN, ast.Load()), [self.iterable], []))  # type: ignore[list-item]
        block = self.setup and ast.With(self.setup.items, [*self.setup.body, call])
        return self._compiled(block or call, **{_GIVEN: take})

    def value_of(self, expression: ast.expr) -> Any:
        """With the variables that the failure left."""
        return self._compiled(ast.Return(expression))()

    def _turn(self, iterable: ast.expr) -> ast.stmt:
        target = self.target or ast.Name("_", ast.Store())
        return ast.For(target, iterable, [*self.body, ast.Break()], [])

    def _compiled(self, statement: ast.stmt, **extra: Any) -> Callable[[], object]:
        """As a function, so that each run starts from the variables that the failure left."""
        names = {**self.frame.f_globals, **self.frame.f_locals, **extra}
        statement = _OneTurn().visit(copy_of(statement))
        used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        given = {name: names[name] for name in sorted(used & names.keys())}
        module = ast.parse(f"def turn({', '.join(given)}): pass")
        ast.increment_lineno(module, self.line - 1)
        module.body[0].body = [statement]  # type: ignore[attr-defined]
        code = compile(
            ast.fix_missing_locations(module),
            self.frame.f_code.co_filename,
            "exec",
            dont_inherit=True,
        )
        made: dict[str, Any] = {}
        exec(code, self.frame.f_globals, made)
        return lambda: made["turn"](**given)


class _OneTurn(ast.NodeTransformer):
    def visit_Yield(self, node: ast.Yield) -> ast.expr:
        return node.value or ast.Constant(None)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.List([ast.Starred(node.value, ast.Load())], ast.Load())

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node


class _HandCallsOver(ast.NodeTransformer):
    def __init__(self) -> None:
        self._numbers = itertools.count()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):  # their calls are made many times
            return node
        node = self.generic_visit(node)
        if not isinstance(node, ast.Call) or names_in([node], ast.Store):
            return node
        later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)
        given: list[ast.expr] = [ast.Constant(next(self._numbers)), later]
        return ast.Call(ast.Name(_GIVEN, ast.Load()), given, [])


def loops_around(frame: FrameType, line: int) -> list[Loop]:
    """Innermost first."""
    code = frame.f_code
    if code.co_name.startswith("<") and code.co_name != "<module>":
        return []  # a comprehension, which is found from the frame around it
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, frame.f_globals)))
    except (SyntaxError, ValueError):
        return []
    path: list[ast.AST] = []
    for node in _nodes_at(tree, line):
        is_inside = isinstance(node, _SCOPES) and line >= node.body[0].lineno
        path = [] if is_inside else [*path, node]
    found: list[Loop] = []
    for depth, node in enumerate(path):
        if (loop := _loop(frame, node, line)) is not None:
            block = next((n for n in path[:depth][::-1] if isinstance(n, ast.With)), None)
            if block and _only_reads(block) and all(outer.line < block.lineno for outer in found):
                before = [s for s in block.body if (s.end_lineno or 0) < loop.line]
                loop.setup = ast.With(block.items, before)
            loop.is_whole = _is_whole(loop, found)
            found.insert(0, loop)
    return found


def _only_reads(block: ast.With) -> bool:
    texts = [ast.unparse(item.context_expr) for item in block.items]
    return all("open(" in text and not re.search(r"'[wax][bt+]*'", text) for text in texts)


def copy_of(node: Any) -> Any:
    """`deepcopy` would follow the `parent` that `executing` sets on nodes that all trees share."""
    if isinstance(node, list):
        return [*map(copy_of, node)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: copy_of(value) for name, value in ast.iter_fields(node)}
    return ast.copy_location(type(node)(**fields), node)


def names_in(nodes: Iterable[ast.AST | None], context: type) -> set[str]:
    parts = (part for node in nodes if node for part in ast.walk(node))
    return {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, context)}


def _is_whole(loop: Loop, outer: Sequence[Loop]) -> bool:
    stored = names_in((node for own in outer for node in (own.target, *own.body)), ast.Store)
    is_a_slice = loop.iterable and any(isinstance(n, ast.Slice) for n in ast.walk(loop.iterable))
    return not (outer and is_a_slice) and not stored & names_in([loop.iterable], ast.Load)


def _nodes_at(node: ast.AST, line: int) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not hasattr(child, "lineno"):
            yield from _nodes_at(child, line)
        elif child.lineno <= line <= child.end_lineno:  # type: ignore[attr-defined]
            yield child
            yield from _nodes_at(child, line)


def _loop(frame: FrameType, node: ast.AST, line: int) -> Loop | None:
    if isinstance(node, (ast.For, ast.While)):
        body = [statement for statement in node.body if statement.lineno <= line]
        is_for = isinstance(node, ast.For)
        target, iterable = (node.target, node.iter) if is_for else (None, None)  # type: ignore[union-attr]
        return Loop(frame, target, iterable, body, node.lineno) if body else None
    if not isinstance(node, _COMPREHENSIONS):
        return None
    parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    inner: list[ast.stmt] = [ast.copy_location(ast.Expr(part), part) for part in parts]
    for clause in reversed(node.generators):
        for condition in reversed(clause.ifs):
            inner = [ast.If(condition, inner, [])]
        if clause is not node.generators[0]:
            inner = [ast.For(clause.target, clause.iter, inner, [])]
    return Loop(frame, node.generators[0].target, node.generators[0].iter, inner, node.lineno)
