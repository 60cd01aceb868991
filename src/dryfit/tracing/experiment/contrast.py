"""Say what sets some samples apart from those that pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dryfit.evidence.graph import Shape
from dryfit.evidence.run import Trait
from dryfit.tracing.graph import arrays
from dryfit.wording import shape_text

_MOST_TEXTS, _LONGEST_TEXT = 12, 40
_MOST_VALUES = 65_536
_FEWEST_FOR_A_RANGE = 16


class Difference(NamedTuple):
    trait: Trait
    key: str
    own: str  # as in "is float64"
    usual: str


class _Leaf(NamedTuple):
    kind: str  # a dtype, or the name of a type
    shape: Shape = ()
    span: tuple[float, float] | None = None
    text: str | None = None
    is_array: bool = False


@dataclass
class _Usual:
    count: int = 0
    kinds: set[str] = field(default_factory=set)
    shapes: set[Shape] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    spans: int = 0
    low: float = math.inf
    high: float = -math.inf


class Norm:
    """What the samples that pass have in common. `key` names a whole sample."""

    def __init__(self, key: str = "batch") -> None:
        self.count = 0
        self._key = key
        self._usual: dict[str, _Usual] = {}

    def add(self, sample: Any) -> None:
        self.count += 1
        for key, leaf in self._leaves(sample).items():
            usual = self._usual.setdefault(key, _Usual())
            usual.count += 1
            usual.kinds.add(leaf.kind)
            usual.shapes.add(leaf.shape)
            if leaf.text is not None and len(usual.texts) <= _MOST_TEXTS:
                usual.texts.add(leaf.text)
            if leaf.span is not None:
                usual.spans += 1
                usual.low, usual.high = min(usual.low, leaf.span[0]), max(usual.high, leaf.span[1])

    def differences(self, samples: Sequence[Any]) -> list[Difference | None]:
        """One for each. Any sample may set a record, so that counts only if they all do."""
        found = [[*self._all_of(self._leaves(sample))] for sample in samples]
        shared = set.intersection(*({(d.trait, d.key) for d in own} for own in found))
        return [
            next((d for d in own if (d.trait, d.key) in shared), None)
            or next((d for d in own if d.trait not in ("length", "value")), None)
            for own in found
        ]

    def _all_of(self, leaves: Mapping[str, _Leaf]) -> Iterator[Difference]:
        common = {key: usual for key, usual in self._usual.items() if usual.count == self.count}
        pairs = [(key, leaves[key], usual) for key, usual in common.items() if key in leaves]
        for key, leaf in leaves.items():
            if key not in self._usual and leaf.kind == "None":  # in place of a whole container
                yield Difference("type", key, "is None", "is not None")
        for key in common:
            if key not in leaves and key.endswith("']"):
                yield Difference("key", key, "is missing", "is there")
        for test in _TESTS:
            for key, leaf, usual in pairs:
                if found := test(leaf, usual):
                    yield Difference(found[0], key, *found[1:])

    def _leaves(self, sample: Any) -> dict[str, _Leaf]:
        found: dict[str, _Leaf] = {}
        with suppress(Exception):  # a sample may be anything at all
            parts = sample.items() if not self._key else [(self._key, sample)]
            for name, part in parts:
                found |= {key: _leaf(value) for key, value in _flat(part, name)}
        return found


def _flat(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """A list of words or numbers is one leaf, whatever its length."""
    if hasattr(type(value), "to_dict"):  # a graph of PyG, or a row of pandas
        value = value.to_dict()
    return arrays.leaves(
        value, key, lambda v: type(v) is list and all(type(i) is str for i in v[:1] + v[-1:])
    )


def _leaf(value: Any) -> _Leaf:
    if isinstance(value, str):
        return _Leaf("text" if value.strip() else "blank", text=value[:_LONGEST_TEXT])
    if arrays.is_array(value):
        shape, values = arrays.shape_of(value), arrays.values_of(value)
        leaf = _Leaf(arrays.dtype_of(value), shape, is_array=True)
        if values is None or not 0 < math.prod(shape) <= _MOST_VALUES or "complex" in leaf.kind:
            return leaf
        return _with_span(leaf, float(values.min()), float(values.max()))
    if isinstance(value, list):
        if any(item is None for item in value):
            return _Leaf("a list that holds None", (len(value),))
        leaf = _Leaf("a list", (len(value),))
        are_numbers = value and all(type(item) in arrays.NUMBERS for item in value)
        return _with_span(leaf, min(value), max(value)) if are_numbers else leaf
    leaf = _Leaf("None" if value is None else type(value).__name__)
    return _with_span(leaf, value, value) if type(value) in arrays.NUMBERS else leaf


def _with_span(leaf: _Leaf, low: float, high: float) -> _Leaf:
    if math.isnan(low) or math.isinf(low) or math.isinf(high):
        return leaf._replace(kind="NaN" if math.isnan(low) else "infinity", is_array=False)
    return leaf._replace(span=(low, high))


_Found = tuple[Trait, str, str] | None


def _in_kind(leaf: _Leaf, usual: _Usual) -> _Found:
    if leaf.kind in usual.kinds:
        return None
    if leaf.kind in ("NaN", "infinity"):
        return "type", f"holds {leaf.kind}", "is finite"
    kinds = " or ".join(sorted(usual.kinds))
    return "dtype" if leaf.is_array else "type", f"is {leaf.kind}", f"is {kinds}"


def _in_shape(leaf: _Leaf, usual: _Usual) -> _Found:
    if leaf.shape in usual.shapes:
        return None
    own, alike = (
        f"is {shape_text(leaf.shape)}",
        [s for s in usual.shapes if len(s) == len(leaf.shape)],
    )
    if len(usual.shapes) == 1 or not alike:
        return (
            "shape",
            own,
            f"is {'like ' * (len(usual.shapes) > 1)}{shape_text(min(usual.shapes))}",
        )
    for axis, (size, sizes) in enumerate(zip(leaf.shape, zip(*alike, strict=True), strict=True)):
        if min(sizes) == max(sizes) != size:
            return "shape", own, f"has {sizes[0]} along axis {axis}"
        if not min(sizes) <= size <= max(sizes):
            return "length", own, f"has {min(sizes)} to {max(sizes)} along axis {axis}"
    return None


def _in_text(leaf: _Leaf, usual: _Usual) -> _Found:
    is_a_label = 0 < len(usual.texts) <= min(_MOST_TEXTS, usual.count // 2)
    if leaf.text is None or not is_a_label or leaf.text in usual.texts:
        return None
    return "text", f"is {leaf.text!r}", f"is one of {', '.join(map(repr, sorted(usual.texts)))}"


def _in_range(leaf: _Leaf, usual: _Usual) -> _Found:
    if leaf.span is None or usual.spans < _FEWEST_FOR_A_RANGE:
        return None
    beyond = [n for n in leaf.span if not usual.low <= n <= usual.high]
    if not beyond:
        return None
    low, high = _number(usual.low), _number(usual.high)
    own = f"{'holds' if leaf.shape else 'is'} {_number(beyond[-1])}"
    return "value", own, f"is {low}" if low == high else f"lies from {low} to {high}"


def _number(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.4g}"


_TESTS: tuple[Callable[[_Leaf, _Usual], _Found], ...] = (_in_kind, _in_shape, _in_text, _in_range)
