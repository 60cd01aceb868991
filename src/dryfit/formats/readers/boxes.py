"""Whether a box has an area, and lies in its image."""

from __future__ import annotations

from collections.abc import Sequence

from dryfit.evidence.survey import DefectKind

PIXELS_OF_SLACK = 2
_MOST_OVERHANG = 0.25  # of the image's side


def defect_of(
    box: Sequence[float], size: Sequence[float] | None, slack: float
) -> DefectKind | None:
    """`box` is left, top, width and height; `size` is the image's height and width.

    Boxes often hang over the edge. One is outside if most of it is, by more than `slack`.
    """
    left, top, width, height = box
    if not (width > 0 and height > 0):
        return "no-area"
    if size is None or min(size) <= 0:
        return None
    for start, length, side in ((left, width, size[1]), (top, height, size[0])):
        if start < 0 or start + length > side:
            overhang = length - (min(start + length, side) - max(start, 0))
            if overhang > max(slack, min(length / 2, _MOST_OVERHANG * side)):
                return "outside"
    return None
