"""Recognise a check on a size by the condition that raised, whatever its message says."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType

from dryfit.tracing import frames
from dryfit.tracing.failure import frame_values
from dryfit.tracing.failure.error_notes import Frames
from dryfit.tracing.failure.expression import expression_at
from dryfit.tracing.graph import arrays

_DEEPEST_HELPER = 5  # frames between a call such as `check(a == b)` and its `raise`
_SIZES = ("shape", "size", "ndim", "dim", "numel")
_HELPER = re.compile(r"check|assert", re.IGNORECASE)
_OF_VALUES = re.compile(r"\b(min|max|any|all|isnan|isfinite|dtype|device|isinstance)\b")
_LONGEST_TEXT = 100


def failed_size_check(stack: Frames) -> str:
    """The condition with the numbers in it, or "" if the error came of no such check."""
    own = [entry for entry in stack if not frames.is_own(entry[0].f_code.co_filename)]
    with suppress(Exception):  # a frame's source may have changed, and its values be anything
        for frame, line, lasti in own[:_DEEPEST_HELPER]:
            if frames.owner_of(frame.f_code.co_filename) in ("user", "library"):
                test = _condition(expression_at(frame, line, lasti, []).node)
                if test is None:
                    break
                if _compares_sizes(test, frame):
                    return _text(test, frame)
    return ""


def _condition(node: ast.AST | None) -> ast.expr | None:
    if isinstance(node, ast.Assert):
        return node.test
    if isinstance(node, ast.Raise):
        parent = getattr(node, "parent", None)
        return parent.test if isinstance(parent, ast.If) else None
    if isinstance(node, ast.Call) and node.args and _HELPER.search(ast.unparse(node.func)):
        return node.args[0]
    return None


def _compares_sizes(test: ast.expr, frame: FrameType) -> bool:
    """A comparison with 0 only asks whether there is anything to check."""
    if _OF_VALUES.search(ast.unparse(test)):
        return False
    for node in ast.walk(test):
        if isinstance(node, ast.Compare) and not isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            sides = [node.left, *node.comparators]
            has_zero = any(getattr(side, "value", None) == 0 for side in sides)
            if not has_zero or any(isinstance(side, ast.BinOp) for side in sides):
                if any(_is_a_size(side, frame, depth=2) for side in sides):
                    return True
    return False


def _is_a_size(node: ast.AST, frame: FrameType, depth: int) -> bool:
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and part.attr in _SIZES:
            owner = part.value.value if isinstance(part.value, ast.Subscript) else part.value
            if arrays.is_array(frame_values.peek(owner, frame)):
                return True
        elif isinstance(part, ast.Call) and ast.unparse(part.func) == "len" and part.args:
            if arrays.is_array(frame_values.peek(part.args[0], frame)):
                return True
        elif isinstance(part, ast.Name) and depth and type(frame_values.peek(part, frame)) is int:
            if any(_is_a_size(value, frame, depth - 1) for value in _assigned(part)):
                return True
    return False


def _assigned(name: ast.Name) -> Iterator[ast.expr]:
    scope: ast.AST = name
    while not isinstance(scope, (ast.FunctionDef, ast.Module)):
        scope = scope.parent  # type: ignore[attr-defined]
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign) and node.lineno < name.lineno:
            stored = (part for target in node.targets for part in ast.walk(target))
            if any(getattr(part, "id", "") == name.id for part in stored):
                yield node.value


def _text(test: ast.expr, frame: FrameType) -> str:
    named = (node for node in ast.walk(test) if isinstance(node, (ast.Name, ast.Attribute)))
    values = {ast.unparse(node): frame_values.peek(node, frame) for node in named}
    numbers = ", ".join(f"`{name}` is {n}" for name, n in values.items() if type(n) is int)
    return f"`{ast.unparse(test)[:_LONGEST_TEXT]}`" + (f", where {numbers}" if numbers else "")
