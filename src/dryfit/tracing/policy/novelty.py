"""Decide which steps are worth computing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Literal

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Ids, Shape

Novel = Literal["seen", "variant", "new"]

# Strides are almost always divisors of this, so sizes that agree modulo it round alike.
_STRIDE_PERIOD = 32
_MOST_REMEMBERED = 20_000
_FREE_ID_RECORDS = 6


class Novelty:
    """Compares the shapes and ids of one step with those of the steps computed before it.

    "new" is an unseen structure, extreme size, size 0 or 1, pattern of equal axes or range of
    ids. A "variant" is an exact shape that is unseen but lies among those seen.
    """

    def __init__(self) -> None:
        self._families: dict[Hashable, _Family] = {}
        self._ids: dict[str, tuple[Ids, int]] = {}

    def judge(self, fields: Sequence[Field]) -> Novel:
        family = self._families.get(_structure(fields))
        if family is None or any(map(self._widens, fields)):
            return "new"
        return family.judge(_sizes(fields))

    def has_new_residue(self, fields: Sequence[Field]) -> bool:
        family = self._families.get(_structure(fields))
        return family is None or not family.residues.issuperset(_residues(_sizes(fields)))

    def learn(self, fields: Sequence[Field]) -> None:
        sizes = _sizes(fields)
        self._families.setdefault(_structure(fields), _Family(sizes)).learn(sizes)
        for field in fields:
            if field.ids is not None and self._widens(field):
                old, records = self._ids.get(field.key, (field.ids, 0))
                new = field.ids
                voids = tuple({*old.voids, *new.voids})
                merged = Ids(min(old.low, new.low), max(old.high, new.high), voids)
                self._ids[field.key] = (merged, records + 1)

    def _widens(self, field: Field) -> bool:
        if field.ids is None:
            return False
        if field.key not in self._ids:
            return True
        (old, records), new = self._ids[field.key], field.ids
        if not set(new.voids) <= set(old.voids) or new.low < 0 <= old.low:
            return True
        # A counter sets a record at every step, so in the end only a doubling is news.
        if records >= _FREE_ID_RECORDS:
            return new.high > 2 * max(old.high, 1)
        return new.high > old.high or new.low < old.low


class _Family:
    """The sizes seen for inputs of one structure."""

    def __init__(self, sizes: Shape) -> None:
        self.low, self.high = sizes, sizes
        self.exact: set[Shape] = set()
        self.patterns: set[Shape] = set()
        self.residues: set[tuple[int, int]] = set()

    def judge(self, sizes: Shape) -> Novel:
        if sizes in self.exact:
            return "seen"
        within = all(a <= n <= b for a, n, b in zip(self.low, sizes, self.high, strict=True))
        return "variant" if within and _pattern(sizes) in self.patterns else "new"

    def learn(self, sizes: Shape) -> None:
        self.low = tuple(map(min, self.low, sizes))
        self.high = tuple(map(max, self.high, sizes))
        self.patterns.add(_pattern(sizes))
        self.residues.update(_residues(sizes))
        if len(self.exact) < _MOST_REMEMBERED:
            self.exact.add(sizes)


def _structure(fields: Sequence[Field]) -> Hashable:
    return tuple((field.key, len(field.shape), field.dtype) for field in fields)


def _sizes(fields: Sequence[Field]) -> Shape:
    return tuple(size for field in fields for size in field.shape)


def _pattern(sizes: Shape) -> Shape:
    """Which axes are 0, 1, or equal to an earlier one: all that broadcasting cares about."""
    first: dict[int, int] = {0: -2, 1: -1}
    return tuple(first.setdefault(size, axis) for axis, size in enumerate(sizes))


def _residues(sizes: Shape) -> list[tuple[int, int]]:
    return [(axis, size % _STRIDE_PERIOD) for axis, size in enumerate(sizes)]
