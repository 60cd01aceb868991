"""Halve a batch that fails until its offenders stand alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
Failed = TypeVar("Failed")


class Bisection(Generic[T, Failed]):
    """The other places are filled with samples that pass, so that the batch keeps its size."""

    def __init__(self, trial: Callable[[list[T]], Failed | None], fillers: Sequence[T]) -> None:
        self.is_exhaustive = True  # every failure so far came down to single samples
        self._trial, self._fillers = trial, fillers

    def offenders(self, samples: Sequence[T]) -> Iterator[tuple[int, Failed]]:
        """The place of each, with how it fails. There must be no more samples than fillers."""
        if (failed := self._among(samples, range(len(samples)))) is not None:
            yield from self._within(samples, range(len(samples)), failed)

    def fails_anywhere(self, sample: T) -> bool:
        """If its place matters, a batch that passes does not clear the samples in it."""
        others = [*self._fillers[1:]]
        return all(self._trial(b) is not None for b in ([sample, *others], [*others, sample]))

    def _within(
        self, samples: Sequence[T], places: range, failed: Failed
    ) -> Iterator[tuple[int, Failed]]:
        if len(places) == 1:
            # By chance, or once a trial has spoilt the model's state, any sample would seem guilty.
            if self._among(samples, range(0)) is None and self._among(samples, places) is not None:
                yield places[0], failed
            else:
                self.is_exhaustive = False
            return
        middle, is_explained = len(places) // 2, False
        for half in (places[:middle], places[middle:]):
            if (own := self._among(samples, half)) is not None:
                is_explained = True
                yield from self._within(samples, half, own)
        self.is_exhaustive &= is_explained

    def _among(self, samples: Sequence[T], places: range) -> Failed | None:
        fillers = enumerate(self._fillers)
        return self._trial([samples[n] if n in places else filler for n, filler in fillers])
