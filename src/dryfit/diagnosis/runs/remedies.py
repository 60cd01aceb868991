"""Turn "this size must equal that one" into advice, places and repairs.

Every setting that the size passes through is solved for. Those whose change would break an
operation that has passed are dropped.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.diagnosis.repairs import PassSize, Repair, SetFlag, SetSize
from dryfit.diagnosis.runs import measures
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.measures import Measure
from dryfit.evidence.graph import Place
from dryfit.source.sizes import Setting, Size, solve

_MOST_SETTINGS = 24
_MOST_REPAIRS = 3
_LONGEST_TEXT = 50


class Remedy(NamedTuple):
    help: str
    place: Place | None  # of the best change
    used_at: Place | None  # of the layer or the operation that takes the size
    repairs: tuple[Repair, ...] = ()
    is_contradicted: bool = False  # each change would break an operation that has passed


class _Change(NamedTuple):
    setting: Setting
    value: int
    text: str


def resize(case: Case, measure: Measure, goal: Size | int, assumes: str = "") -> Remedy:
    """The best way to bring a size to the value of another, which may share settings with it."""
    size, goal = measure.size, goal if isinstance(goal, Size) else Size(goal)
    solved = sorted(_changes(case, size, goal), key=lambda change: _rank(change, size, goal))
    kept = [change for change in solved if not _breaks_something(case, change)]
    if not kept:
        use = next((s for s in reversed(size.written) if solved and not s.is_number), None)
        place, name = (use.place, f"`{_text(use)}`") if use else (measure.used_at, measure.name)
        at = f" ({case.where(place)})" if place else ""
        alone = " for this layer alone, since an earlier one needs it as it is" * bool(solved)
        help = f"set {name}{at} to {goal.value}{alone}"
        key = re.fullmatch(r"`(\w+)`", measure.name) if not size.written else None
        passing = [PassSize(place, key[1], goal.value, assumes=assumes)] if key and place else []
        return Remedy(help, place, measure.used_at, tuple(passing), bool(solved))
    place = kept[0].setting.place or measure.used_at
    repairs = tuple(_repair(change, size, assumes) for change in _distinct(kept, size))
    return Remedy(_advice(case, kept[0], measure), place, measure.used_at, repairs)


def place_of(measure: Measure) -> Place | None:
    """Where a size is set, whatever it should become."""
    numbers = [setting for setting in measure.size.settings() if setting.is_number]
    best = max(numbers, key=lambda setting: bool(setting.name), default=None)
    return (best.place if best else None) or measure.used_at


def named_place(measure: Measure) -> Place | None:
    """The same, but only if it is set to a number that has a name."""
    return next((s.place for s in measure.size.written if s.is_number and s.name), None)


def _changes(case: Case, size: Size, goal: Size) -> Iterator[_Change]:
    """Deep inside some arithmetic, only a number is changed."""
    outer = {setting for part in (size, *size.factors()) for setting in part.written}
    settings = (setting for setting in size.settings() if setting.is_number or setting in outer)
    for setting in list(dict.fromkeys(settings))[:_MOST_SETTINGS]:
        value = solve(setting, size, goal)
        if value is not None and value != setting.value:
            yield _Change(setting, value, _new_text(case, setting, value, size, goal))


def _new_text(case: Case, setting: Setting, value: int, size: Size, goal: Size) -> str:
    """An expression is kept in step with what it stands for, where the code allows that."""
    node, project = setting.node, case.project
    if setting.is_number or node is None or setting.place is None:
        return str(value)
    if setting in size.written:
        function = project.function_at(setting.place)
        for other in goal.written:
            is_a_name = isinstance(other.node, (ast.Name, ast.Attribute, ast.Subscript))
            if is_a_name and other.place and project.function_at(other.place) is function:
                if other.place.line <= setting.place.line and _text(other) != _text(setting):
                    return _text(other)
        if isinstance(node, ast.BinOp) and (product := _factor_by_factor(size, goal)):
            return product
    if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)):
        shares = any(setting in size.settings() for setting in goal.settings())
        if shares and setting.value > 0 and value % setting.value == 0:
            return f"{value // setting.value} * {_text(setting)}"
        if setting in size.written[-1:] and value - setting.value in (1, 2):
            return f"{_text(setting)} + {value - setting.value}"
    return str(value)


def _factor_by_factor(size: Size, goal: Size) -> str | None:
    """`width * 4 * 4` becomes `width * 7 * 7`."""
    own, wanted = size.factors(), [factor.value for factor in goal.factors()]
    if len(own) != len(wanted) or not all(factor.written for factor in own):
        return None
    kept: list[str | None] = []
    for factor in own:
        node = factor.written[0].node
        text = _text(factor.written[0])
        text = f"({text})" if isinstance(node, ast.BinOp) else text
        kept.append(text if factor.value in wanted else None)
        if factor.value in wanted:
            wanted.remove(factor.value)
    return " * ".join(text or str(wanted.pop(0)) for text in kept)


def _text(setting: Setting) -> str:
    return ast.unparse(setting.node) if setting.node else str(setting.value)


def _rank(change: _Change, size: Size, goal: Size) -> tuple[bool, bool, int]:
    """First what gives a product the other's factors, then numbers with names, then the rest.

    A setting that both sides share comes last, since it can only make them equal by chance.
    """
    setting, factors = change.setting, [factor.value for factor in goal.factors()]
    is_rewritten = change.text != str(change.value)
    is_a_product = len(factors) > 1 and len(size.factors()) > 1
    is_a_factor = setting not in size.written and change.value in factors
    is_shared = setting in goal.settings()
    is_aimless = is_a_product and not is_a_factor and not is_rewritten
    if setting.is_number and (setting.name or setting in size.written or change.value > 1):
        return is_shared, is_aimless, 0 if setting.name else 1
    return is_shared, is_aimless, 2 + setting.is_number


def _breaks_something(case: Case, change: _Change) -> bool:
    """A size that could not be traced may follow a named setting, unseen."""
    setting, value, _ = change
    for pair in measures.agreements(case):
        if setting.name and not all(size.is_traced or setting in size.settings() for size in pair):
            continue
        try:
            if pair[0].given(setting, value) != pair[1].given(setting, value):
                return True
        except ArithmeticError:
            return True
    return False


def _distinct(changes: list[_Change], size: Size) -> list[_Change]:
    """The best change, other numbers that would do, and the use itself in case they are shared."""
    numbers = [change for change in changes if change.setting.is_number]
    at_use = [change for change in changes if change.setting in size.written[:1]]
    return list(dict.fromkeys([changes[0], *numbers, *at_use]))[:_MOST_REPAIRS]


def _repair(change: _Change, size: Size, assumes: str) -> Repair:
    setting = change.setting
    if not assumes and setting.name and setting not in size.written:
        assumes = f"`{setting.name}` may change wherever it is used"
    if setting.span is None:
        return SetFlag(setting.flag, change.value, assumes=assumes)
    to = change.value if change.text == str(change.value) else change.text
    return SetSize(setting.span, to, setting.name and f"`{setting.name}`", assumes=assumes)


def _advice(case: Case, change: _Change, measure: Measure) -> str:
    setting, text = change.setting, change.text
    if setting.place is None:
        if setting.in_list:
            return f"pass {text} in place of the {setting.value} in `{setting.flag}`"
        joint = " " if setting.flag.startswith("-") else "="
        return f"pass `{setting.flag}{joint}{text}` in place of {setting.value}"
    at, new = f"({case.where(setting.place)})", text if text.isdigit() else f"`{text}`"
    if setting.name:
        item = f"the {setting.value} in " * setting.in_list
        return f"set {item}`{setting.name}` {at} to {new}"
    if setting in measure.size.written[:1]:
        return f"set {measure.name} {at} to {new}"
    whole = case.project.parent(setting.node) if setting.is_number and setting.node else None
    if isinstance(whole, ast.BinOp) and len(ast.unparse(whole)) <= _LONGEST_TEXT:
        return f"change the {setting.value} in `{ast.unparse(whole)}` {at} to {new}"
    old = _text(setting) if len(_text(setting)) <= _LONGEST_TEXT else str(setting.value)
    return f"change {f'the {old}' if old.isdigit() else f'`{old}`'} {at} to {new}"
