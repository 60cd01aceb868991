"""Work out which axes inputs share with their targets, and find the pairs that break that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dryfit.diagnosis.rule import ODD_SHARE
from dryfit.diagnosis.stored.axes import Axes, axes_of
from dryfit.evidence.survey import Array

Pair = tuple[Array, Array]
_Link = tuple[tuple[int, ...], tuple[int, ...]]

_FEW_PAIRS, _LEAST_FIXED, _RGBA = 5, 8, 4
_LEAST_ROWS, _NEARLY_EQUAL = 20, 0.9


def disagreeing(pairs: Counter[Pair], *, is_target: bool) -> set[Pair]:
    """`is_target` says that the second of each pair is known to describe the first."""
    if not pairs:
        return set()
    sides: tuple[Counter[Array], Counter[Array]] = Counter(), Counter()
    for pair, count in pairs.items():
        sides[0][pair[0]] += count
        sides[1][pair[1]] += count
    ours, theirs = map(axes_of, sides)
    if ours == theirs and ours.channel is not None and (ours.sizes[ours.channel] or 0) > _RGBA:
        if ours.rank > 2 and is_target:  # two volumes with few slices, and no channels
            ours = theirs = ours._replace(channel=None)
    pairs = Counter({p: n for p, n in pairs.items() if ours.fits(p[0]) and theirs.fits(p[1])})
    if not pairs:
        return set()
    kinds = {side.most_common(1)[0][0].kind for side in sides}
    if "stated" in kinds:  # a size that an annotation states must always be right
        return {(a, b) for a, b in pairs if a.kind == "image" and a.shape[:2] != b.shape[:2]}
    for link in _links(ours, theirs):
        broken = {pair for pair in pairs if not _agrees(pair, link)}
        share = 1 - sum(pairs[pair] for pair in broken) / pairs.total()
        is_grid = len(link[0]) > 1 and is_target
        if share >= (0.5 if is_grid and link == (ours.grid, theirs.grid) else ODD_SHARE):
            if (
                is_grid
                or _vary_together(pairs, link)
                or (is_target and _one_side_strays(pairs, link))
            ):
                return broken
            if not broken:
                return set()
        if is_grid and all(_is_turned(pair, link) for pair in broken):
            return broken
    if is_target and pairs.total() < _FEW_PAIRS:
        return set(filter(_nearly_as_many, pairs))
    return set()


def _links(ours: Axes, theirs: Axes) -> Iterator[_Link]:
    """Which axes may have to agree. The likeliest come first: whole grids, then parts of them."""
    a, b = ours.grid, theirs.grid
    options = [(a, b), (a[1:], b), (a[:-1], b), (a, b[1:]), (a, b[:-1])]
    options += [(tuple(range(ours.rank)), b), (a, tuple(range(theirs.rank)))]
    if min(len(a), len(b)) == 1 or len(a) != len(b):
        options += [(a[:1], b[:1]), (a[-1:], b[:1])]
    return iter(dict.fromkeys(link for link in options if len(link[0]) == len(link[1]) > 0))


def _sizes(pair: Pair, link: _Link) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(a.shape[at] for at in axes) for a, axes in zip(pair, link, strict=True))


def _agrees(pair: Pair, link: _Link) -> bool:
    first, second = _sizes(pair, link)
    return first == second


def _is_turned(pair: Pair, link: _Link) -> bool:
    first, second = _sizes(pair, link)
    return first == second[::-1]


def _size_counts(
    pairs: Counter[Pair], link: _Link
) -> list[tuple[tuple[tuple[int, ...], ...], int]]:
    sizes: Counter[tuple[tuple[int, ...], ...]] = Counter()
    for pair, count in pairs.items():
        sizes[_sizes(pair, link)] += count
    return sizes.most_common()


def _vary_together(pairs: Counter[Pair], link: _Link) -> bool:
    """Sizes that are equal only where both are at their commonest may be equal by chance."""
    rest = _size_counts(pairs, link)[1:]
    together = sum(count for (first, second), count in rest if first == second)
    return together >= 3 and together >= 2 * (sum(count for _, count in rest) - together)


def _one_side_strays(pairs: Counter[Pair], link: _Link) -> bool:
    """Both have one fixed length, and in a few samples only one of the two has another."""
    ((usual, _), _), *rest = _size_counts(pairs, link)
    broken = [sizes for sizes, _ in rest if sizes[0] != sizes[1]]
    return usual[0] >= _LEAST_FIXED and len(broken) < _FEW_PAIRS and all(usual in b for b in broken)


def _nearly_as_many(pair: Pair) -> bool:
    """Two stacks whose lengths are close were meant to be equal."""
    if not all(array.shape and array.kind == "array" for array in pair):
        return False
    short, long = sorted(array.shape[0] for array in pair)
    return short >= _LEAST_ROWS and _NEARLY_EQUAL * long <= short < long
