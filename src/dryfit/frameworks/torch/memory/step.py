"""What one training step holds in memory, from its first model to its last backward pass."""

from __future__ import annotations

import dataclasses
from typing import Any

from dryfit.evidence.run import MemoryUse
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.memory.meter import Meter, bytes_of
from dryfit.frameworks.torch.memory.spread import Spread

_MOST_INSTANTS = 30


@dataclasses.dataclass
class Habits:
    """Whether the last step's gradients have been seen still alive, as when they accumulate."""

    in_forward: bool = False
    in_backward: bool = False


class MeasuredStep:
    def __init__(self, size: int, batch_bytes: int, habits: Habits, spread: Spread) -> None:
        self.size, self.meter = size, Meter()
        self.weights: list[Any] = []
        self._batch_bytes, self._habits, self._spread = batch_bytes, habits, spread
        self._models: list[Any] = []
        self._backward_began: int | None = None  # as a position among the meter's events

    def add(self, model: Any) -> None:
        if not any(model is known for known in self._models):
            self._models.append(model)
            weights = list(model.parameters())
            self.weights += weights
            self.meter.expect_casts_of(weights)
            self._habits.in_forward |= self._backward_began is None and bool(self._gradients())

    def before_backward(self) -> None:
        if self._backward_began is None:
            self._backward_began = len(self.meter.history())
            self._habits.in_backward |= bool(self._gradients())

    def _gradients(self) -> list[Any]:
        found = (weight.grad for weight in self.weights if weight.is_leaf)
        return [gradient for gradient in found if gradient is not None and marks.is_plain(gradient)]

    def instants(self) -> list[MemoryUse]:
        """Those that could be the peak at this batch size or a smaller one, and then the last."""
        habits, spread, gradients = self._habits, self._spread, self._gradients()
        for gradient in gradients:
            if made := self.meter.allocation_of(gradient):
                made.kind = "gradient"
        buffers = [buffer for model in self._models for buffer in model.buffers()]
        weights = spread.share_of(bytes_of(self.weights)) + spread.gathered + bytes_of(buffers)
        whole = bytes_of(gradients)
        held = {"cast": 0, "gradient": 0, "activation": self._batch_bytes}

        def instant(has_old_gradients: bool) -> MemoryUse:
            casts = held["cast"] if spread.shards == 1 else 0  # else they count as gathered
            own = whole if has_old_gradients else held["gradient"]
            all_gradients = spread.share_of(own) + whole * spread.has_buckets
            return MemoryUse(weights + casts, all_gradients, 0, held["activation"])

        found = []
        for position, (kind, change) in enumerate(self.meter.history()):
            held[kind] += change
            if change > 0:
                is_forward = position < (self._backward_began or 0)
                found.append(instant(habits.in_backward or (habits.in_forward and is_forward)))
        return [*_unsurpassed(found), instant(True)]


def _unsurpassed(instants: list[MemoryUse]) -> list[MemoryUse]:
    """The peak, and each that would be the peak if there were fewer activations."""
    kept: list[MemoryUse] = []
    for use in sorted(instants, key=lambda use: -use.total):
        if not kept or use.fixed > kept[-1].fixed:
            kept.append(use)
    return kept[:: len(kept) // _MOST_INSTANTS + 1] + kept[-1:]
