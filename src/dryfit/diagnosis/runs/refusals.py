"""A model's own check of its input's size: which size it refused, and which setting it applied."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.measures import Measure
from dryfit.evidence import messages
from dryfit.source import search
from dryfit.source.leads import Lead
from dryfit.source.sizes import Size
from dryfit.source.values import Values

_AT_MOST = re.compile(r"exceed|longer|too long|at most|max|greater|is only|is over", re.IGNORECASE)
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Refusal(NamedTuple):
    given: int
    stated: Measure
    is_a_limit: bool  # smaller inputs would pass too


def refusal(case: Case) -> Refusal | None:
    failure = case.failure
    if case.mismatch is not None or failure.stage != "step" or not case.may_be_about_shapes:
        return None
    tests = _tests(case)
    if not messages.mentions_shapes(" ".join([failure.message, *map(ast.unparse, tests)])):
        return None
    around = [*(f.shape for f in case.batch.fields), *(v.shape for v in failure.variables)]
    axes = {size for shape in [t.shape for t in case.inputs] or around for size in shape[1:]}
    said = list(dict.fromkeys(messages.numbers_in(failure.message)))
    settings = _in_tests(case, tests) if tests else _in_library(case, said)
    held = [value for scope in failure.scopes[:1] for value in scope.values.values()]
    for name, size in settings:
        given = [n for n in said or held if n in axes and n != size.value]
        if len(set(given)) == 1 and isinstance(given[0], int):
            orders = (isinstance(node, _ORDERS) for test in tests for node in ast.walk(test))
            is_a_limit = any(orders) if tests else bool(_AT_MOST.search(failure.message))
            stated = Measure(size, f"`{name}`", case.raised_at)
            return Refusal(given[0], stated, is_a_limit and given[0] > size.value)
    return None


def _tests(case: Case) -> list[ast.expr]:
    """The condition of the user's failing `assert`, or of the `if` around a `raise`."""
    project, place = case.project, case.raised_at
    tops = project.expressions_at(place) if place and not case.failure.library else []
    for statement in map(project.statement, tops[:1]):
        guard = project.parent(statement) if isinstance(statement, ast.Raise) else statement
        if isinstance(guard, ast.Assert) or (isinstance(guard, ast.If) and guard is not statement):
            return [guard.test]
    return []


def _in_tests(case: Case, tests: list[ast.expr]) -> list[tuple[str, Size]]:
    scopes = search.scopes_for(case.failure.at, case.failure.scopes)
    built = case.op.layer.scopes if case.op and case.op.layer else ()
    comparisons = (n for test in tests for n in ast.walk(test) if isinstance(n, ast.Compare))
    sides = (side for node in comparisons for side in (node.left, *node.comparators))
    found = ((ast.unparse(s), Values(case.project, built).first([Lead(s, scopes)])) for s in sides)
    return [(text, size) for text, size in found if size is not None and _is_set(size)]


def _in_library(case: Case, said: list[int]) -> list[tuple[str, Size]]:
    scopes = case.failure.scopes if case.failure.library else ()
    found = (search.in_library(case.project, scopes, number) for number in said[::-1])
    return [(name, size) for name, size in found if size is not None and _is_set(size)]


def _is_set(size: Size) -> bool:
    return any(setting.is_number and setting.name for setting in size.settings())
