"""Which axes of a column are its grid or length, and which one its channels."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from dryfit.diagnosis.stored.case import norm, tally
from dryfit.evidence.survey import Array

_MOST_CHANNELS = 32


class Axes(NamedTuple):
    rank: int
    sizes: tuple[int | None, ...]  # the usual size of each axis; None where it varies
    channel: int | None

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(self.rank) if axis != self.channel)

    def size(self, axis: int, array: Array) -> int | None:
        return array.shape[axis] if len(array.shape) == self.rank else None

    def fits(self, array: Array) -> bool:
        """Whether an array is built like the rest, whatever its size."""
        if len(array.shape) != self.rank:
            return False
        return (
            self.channel is None
            or array.kind in ("image", "audio")
            or (array.shape[self.channel] == self.sizes[self.channel])
        )


def axes_of(counts: Counter[Array]) -> Axes:
    rank = tally(counts, lambda array: len(array.shape)).most_common(1)[0][0]
    alike = Counter({array: n for array, n in counts.items() if len(array.shape) == rank})
    histograms = [tally(alike, lambda array: array.shape[axis]) for axis in range(rank)]  # noqa: B023
    sizes = tuple(map(norm, histograms))
    if alike.most_common(1)[0][0].kind in ("image", "audio"):
        return Axes(rank, sizes, rank - 1)
    is_volume = next(iter(alike)).format == "NIfTI"
    typical = [histogram.most_common(1)[0][0] for histogram in histograms]
    for axis in (rank - 1, 0) if rank > 1 else ():
        others = [size for at, size in enumerate(typical) if at != axis]
        is_smallest = rank > 2 + is_volume and typical[axis] < min(*others, _MOST_CHANNELS + 1)
        if sizes[axis] is not None and (is_smallest or (rank == 2 and sizes[1 - axis] is None)):
            return Axes(rank, sizes, axis)
    return Axes(rank, sizes, None)
