"""The small language in which the frameworks' error messages are described.

A template is a message with its variable parts named:

    {left} {right}   the two shapes         {a} {b}    the two sizes that disagree
    {m} {n}          the numbers of axes    {axis} {joined} {position}   as in `ErrorFacts`
    {name}           the operation          {wanted}   the target's shape that a prediction implies
    {multiple}       what a count must divide by
    {_} {#}          a shape or a number of no interest          ...   a short stretch of anything

Case and quotes do not matter. Every part has a longest length, so no text can make one slow.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from dryfit.evidence.graph import ANY, OpKind, Shape
from dryfit.evidence.log import ErrorFacts, Pair, Problem

_SHAPE = r"(?:\w{0,12}[(\[][^()\[\]]{0,160}[)\]]|\d{1,18}(?:x\d{1,18}){1,8})"
_NUMBER = r"(?:-?\d{1,18}(?!\d)|None|\?)"
_PARTS = {"left": _SHAPE, "right": _SHAPE, "wanted": _SHAPE, "_": _SHAPE, "name": r"[\w.]{1,60}"}
_PLACEHOLDER = re.compile(r"(\{[\w#]+\}|\.\.\.)")
_SIZE = re.compile(r"-?\d{1,18}|[A-Za-z_?]\w*")
_WRAPPED = re.compile(r"(?:torch\.Size|TensorShape)\((\[[^\[\]]{0,400}\])\)")
_DIMENSION = re.compile(r"Dimension\((\w{1,18})\)")
_NODE = re.compile(
    r"\{\{node [^}]{1,400}\}\} = (\w{1,60})\[.{0,1200}?\]\([^()]{0,1200}\)"
    r"|(?<=for )[^\s()]{1,400} \(op: (\w{1,60})\)"
)


class Wording:
    """One way in which a framework words an error."""

    def __init__(self, template: str, facts: ErrorFacts) -> None:
        self.template, self._facts = template, facts
        self._pieces = _PLACEHOLDER.split(template)
        self.anchor = max(self._pieces[::2], key=len).strip().lower()  # its longest fixed text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        parts = (_part(p) if n % 2 else re.escape(p) for n, p in enumerate(self._pieces))
        return re.compile("".join(parts).replace(r"\ ", " ?"), re.IGNORECASE)

    def read(self, message: str) -> ErrorFacts | None:
        match = self._pattern.search(message)
        return _filled(self._facts, match.groupdict()) if match else None


class Meaning:
    """What a group of messages says, apart from their numbers."""

    def __init__(self, kind: OpKind, problem: Problem, **known: Any) -> None:
        self._facts = ErrorFacts(kind, problem, **known)

    def worded(self, *templates: str) -> Iterator[Wording]:
        return (Wording(template, self._facts) for template in templates)


def plain(message: str) -> str:
    """The message as templates are written: one line, no quotes, no wrappers around shapes."""
    text = " ".join(re.sub("[`'\"‘’“”]", "", message).split())  # noqa: RUF001
    text = _WRAPPED.sub(r"\1", _DIMENSION.sub(r"\1", text))
    return _NODE.sub(lambda node: f"op {node[1] or node[2]}", text)


def _part(placeholder: str) -> str:
    if placeholder == "...":
        return ".{0,200}?"
    name = placeholder[1:-1]
    pattern = _PARTS.get(name, _NUMBER)
    return pattern if name in "_#" else f"(?P<{name}>{pattern})"


def _size(text: str) -> int:
    return max(int(text), ANY) if text.lstrip("-").isdecimal() else ANY


def _shape(text: str | None) -> Shape | None:
    if text is None:
        return None
    inside = re.split(r"[(\[]", text)[-1]
    return tuple(map(_size, _SIZE.findall(re.sub(r"(?<=\d) ?x ?(?=\d)|(?<=\d)L", " ", inside))))


def _filled(facts: ErrorFacts, found: Mapping[str, str]) -> ErrorFacts:
    numbers = {
        name: int(text)
        for name, text in found.items()
        if name not in _PARTS and text.lstrip("-").isdecimal()
    }
    left, right = _shape(found.get("left")), _shape(found.get("right"))
    if wanted := _shape(found.get("wanted")):
        left = (wanted[0], ANY, *wanted[1:])
    if "multiple" in numbers:
        right = (ANY, numbers["multiple"])
    axis = numbers.get("axis", facts.axis)
    if left and axis is not None and -len(left) <= axis < len(left):
        axis %= len(left)
        numbers.setdefault("a", left[axis])
        if right is None and facts.kind == "layer" and "b" in numbers:
            right = tuple(numbers["b"] if n == axis else ANY for n in range(len(left)))
    if facts.kind == "contract" and left and right:
        numbers = {"a": left[-1], "b": right[-2:][0], **numbers}
    m, n = facts.ranks or (None, None)
    return dataclasses.replace(
        facts,
        operation=found.get("name", "").rstrip(".") or facts.operation,
        left=left,
        right=right,
        sizes=_pair(numbers.get("a"), numbers.get("b", _second(facts, numbers))),
        ranks=_pair(
            numbers.get("m", m if left is None else len(left)),
            numbers.get("n", n if right is None else len(right)),
        ),
        axis=axis,
        joined=numbers.get("joined", facts.joined),
        position=numbers.get("position"),
    )


def _second(facts: ErrorFacts, numbers: Mapping[str, int]) -> int | None:
    """A limit or a count may go unsaid while the first number is known."""
    return ANY if facts.problem in ("range", "count") and "a" in numbers else None


def _pair(left: int | None, right: int | None) -> Pair | None:
    return None if left is None or right is None else (left, right)
