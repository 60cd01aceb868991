"""Find the samples on which a step, or the making of its batch, fails."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from dryfit.tracing.data.feeds import FeedState
from dryfit.tracing.data.sources import Item, Unfed
from dryfit.tracing.experiment.bisection import Bisection
from dryfit.tracing.experiment.contrast import Norm
from dryfit.tracing.experiment.reruns import Rerun
from dryfit.tracing.experiment.trials import Raised, Trials

_CONTROL_BATCHES = 6
_CONTROL_SAMPLES = 3
_FEWEST_TO_JUDGE = 64
_MOST_OFFENDERS = 2_000


class BatchExperiment:
    """Call `reproduces` if the failing batch is known, then `find_control`, then `search`."""

    def __init__(
        self,
        trials: Trials,
        feed: FeedState,
        original: Raised,
        size: int,
        is_late: Callable[[], bool],
    ) -> None:
        self.original, self.size = original, size
        self.norm = Norm()
        self.tried = 0
        self.complete = True
        self.minds_places = False  # an offender may pass at another place in its batch
        self._found: dict[object, tuple[Item, Raised, FeedState]] = {}
        self._trials, self._feed, self._is_late = trials, feed, is_late
        self._rerun: Rerun | None = None
        self._computed = False
        self._harmless: object = None
        self._fillers: list[Item] = []

    @property
    def offenders(self) -> list[tuple[Item, Raised, FeedState]]:
        return [*self._found.values()]

    @property
    def own(self) -> list[Item]:
        """Those that fail as the script did."""
        return [item for item, raised, _ in self.offenders if raised.repeats(self.original)]

    def control_batches(self, *, has_any_passed: bool) -> int:
        """A fault in the first step is mostly the model's, and is to be reported without delay."""
        return _CONTROL_BATCHES if has_any_passed else _CONTROL_BATCHES // 2

    def reproduces(self, failing: Sequence[Item], reruns: Iterable[Rerun | None]) -> bool:
        """Chooses the first way, and the cheapest, in which the batch fails as it did."""
        for self._computed, self._rerun in itertools.product((False, True), reruns):
            with suppress(Unfed):
                raised = self._trial(failing)
                if raised is not None and self._rerun is None:
                    self.original = raised  # the first may have come from a worker, as text
                if raised is not None and raised.repeats(self.original):
                    return True
        return False

    def takes_batches(self, some: Sequence[Item], reruns: Iterable[Rerun | None]) -> bool:
        """Chooses a way where the failing batch cannot be had again."""
        for self._rerun in reruns:
            with suppress(Unfed):
                self._trial(some[: self.size])
                return True
        return False

    def find_control(self, others: Iterator[Item]) -> bool:
        """Whether a batch of this size can pass at all. If not, no sample is to blame."""
        size, firsts, errors = self.size, list[Item](), Counter[object]()
        for chunk in _chunks(others, size):
            firsts += chunk[:1]
            self._fillers = [*itertools.islice(itertools.cycle(chunk), size)]
            if (raised := self._trial(self._fillers)) is None:
                return True
            if not raised.repeats(self.original) and raised.failure.stage == "step":
                # A trainer that has been torn down may refuse what follows the line that failed.
                errors[raised.kind] += 1
                if errors[raised.kind] == _CONTROL_BATCHES // 2:
                    self._harmless = raised.kind
                    return True
        for item in firsts[:_CONTROL_SAMPLES] if size > 1 else ():  # no batch is free of offenders
            self._fillers = [item] * size
            if self._trial(self._fillers) is None:
                return True
        return False

    def learn(self, passing: Iterable[Item]) -> None:
        for item in passing:
            if not item.row.error:
                self.norm.add(item.value)

    def search(self, items: Iterator[Item], feed: FeedState, patience: float = math.inf) -> bool:
        """False, and nothing is kept, where so many fail that they are not the exception.

        It gives up if none has failed after `patience` samples.
        """
        bisection, before, tried = Bisection(self._trial, self._fillers), dict(self._found), 0
        self._feed = feed
        for chunk in _chunks(items, self.size):
            failed = dict(bisection.offenders(chunk))
            if self.minds_places:
                failed |= {len(chunk) - 1 - n: own for n, own in bisection.offenders(chunk[::-1])}
            for n, raised in failed.items():
                self._found[feed.info.dataset, chunk[n].row[:2]] = (chunk[n], raised, feed)
            self.learn(item for n, item in enumerate(chunk) if n not in failed)
            tried += len(chunk)
            if tried >= _FEWEST_TO_JUDGE and 2 * (len(self._found) - len(before)) > tried:
                self._found = before
                return False
            is_in_vain = tried > patience and not self._found
            if is_in_vain or self._is_late() or len(self._found) > _MOST_OFFENDERS:
                self.complete = False
                break
        self.tried += tried
        self.complete &= bisection.is_exhaustive
        return True

    def test_places(self) -> None:
        """A collate function may go by its first sample, and pooling by its last."""
        self.minds_places = not Bisection(self._trial, self._fillers).fails_anywhere(self.own[0])
        self.complete &= not self.minds_places

    def _trial(self, items: Sequence[Item]) -> Raised | None:
        assert self._feed.source is not None
        raised = self._trials.run(
            items, self._feed.source.collate, self._rerun, computed=self._computed
        )
        return None if raised is None or raised.kind == self._harmless else raised


def _chunks(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    loaded = (item for item in items if not item.row.error)
    while chunk := list(itertools.islice(loaded, size)):
        yield chunk
