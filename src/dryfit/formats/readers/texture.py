"""Tell a map of classes from a photograph, by how its values are spread."""

from __future__ import annotations

from collections.abc import Iterable

from dryfit.evidence.survey import Texture

_FEW, _COMMONEST, _FLAT_SHARE = 48, 16, 0.6


def texture_of(counts: Iterable[int]) -> Texture:
    """`counts` says how many pixels have each value."""
    ordered = sorted(filter(None, counts), reverse=True)
    if len(ordered) <= _FEW:
        return "few"
    return "flat" if sum(ordered[:_COMMONEST]) >= _FLAT_SHARE * sum(ordered) else "rich"
