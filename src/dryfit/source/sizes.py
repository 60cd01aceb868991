"""How a size was computed, and which change to what is written gives it another value."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from dryfit.evidence.graph import Place
from dryfit.evidence.spans import Span

_FURTHEST = 600


@dataclass(frozen=True)
class Setting:
    """Something written that a size passes through: a number, or an expression that gives one."""

    span: Span | None  # None on the command line
    flag: str = ""
    value: int = field(default=0, compare=False)
    name: str = field(default="", compare=False)  # the variable or key that it is the value of
    in_list: bool = field(default=False, compare=False)  # it is only one item of that value
    node: ast.AST | None = field(default=None, compare=False)  # None outside Python

    @property
    def is_number(self) -> bool:
        return self.node is None or isinstance(self.node, ast.Constant)

    @property
    def place(self) -> Place | None:
        return Place(self.span.file, self.span.line) if self.span else None


@dataclass(frozen=True, eq=False)
class Size:
    """With no `parts`, it is a number that is written out, or one that only the run knew."""

    value: int
    written: tuple[Setting, ...] = ()  # from where it is used, back to where it is set
    parts: tuple[Size, ...] = ()
    combine: Callable[..., int] | None = None
    is_product: bool = False
    is_fixed: bool = False  # it is not written anywhere, and depends on no setting

    @property
    def is_traced(self) -> bool:
        """Whether all the settings that it depends on are known."""
        if self.parts:
            return all(part.is_traced for part in self.parts)
        return self.is_fixed or any(setting.is_number for setting in self.written[-1:])

    def through(self, setting: Setting) -> Size:
        return replace(self, written=(setting, *self.written))

    def called(self, name: str, in_list: bool = False) -> Size:
        """The name nearest to where it is set is the one that stays."""
        if not self.written or self.written[-1].name:
            return self
        last = replace(self.written[-1], name=name, in_list=in_list)
        return replace(self, written=(*self.written[:-1], last))

    def settings(self) -> Iterator[Setting]:
        """Those furthest from its use come first."""
        for part in self.parts:
            yield from part.settings()
        yield from reversed(self.written)

    def factors(self) -> list[Size]:
        return [f for part in self.parts for f in part.factors()] if self.is_product else [self]

    def given(self, setting: Setting, value: int) -> int:
        """What it would be if that setting had that value."""
        if setting in self.written:
            return value
        if self.combine is None:
            return self.value
        return self.combine(*(part.given(setting, value) for part in self.parts))


def solve(setting: Setting, left: Size, right: Size) -> int | None:
    """The value of a setting, near to the one that it has, at which two sizes are equal."""

    def gap(value: int) -> int | None:
        try:
            sizes = left.given(setting, value), right.given(setting, value)
        except ArithmeticError:
            return None
        return sizes[0] - sizes[1] if min(sizes) > 0 else None

    now = setting.value
    here, there = gap(now), gap(now + _FURTHEST * max(now, 1))
    guess = now
    if here is not None and there is not None and here != there:  # most sizes are linear
        guess = round(now + here * _FURTHEST * max(now, 1) / (here - there))
    tried = (guess + sign * step for step in range(_FURTHEST) for sign in (1, -1))
    return next((value for value in tried if value > 0 and gap(value) == 0), None)
