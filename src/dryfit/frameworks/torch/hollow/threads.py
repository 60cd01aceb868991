"""Run hollow steps on one thread while they have little to compute."""

from __future__ import annotations

import torch

# With less than this to compute in a step, waking other threads takes longer than the work.
_MOST_ELEMENTS_FOR_ONE_THREAD = 2_000_000


class Threads:
    """Changing their number rebuilds a thread pool, so it changes only with the kind of step."""

    def __init__(self) -> None:
        self._own: int | None = None  # the script's number, while it has been set aside
        self._most_elements = 0

    def suit_hollow_step(self, computed_elements: int) -> None:
        self._most_elements = max(self._most_elements, computed_elements)
        if self._most_elements > _MOST_ELEMENTS_FOR_ONE_THREAD:
            self.restore()
        elif (count := torch.get_num_threads()) > 1:
            self._own = count
            torch.set_num_threads(1)

    def restore(self) -> None:
        if self._own is not None and torch.get_num_threads() == 1:
            torch.set_num_threads(self._own)
        self._own = None
