"""How long the rest of the data will take to read."""

from __future__ import annotations

from collections import deque

from dryfit.evidence.plan import Budget
from dryfit.evidence.run import Progress


class Forecast:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._recent: deque[tuple[float, Progress]] = deque()

    def note(self, now: float, progress: Progress) -> None:
        if progress.samples:
            self._recent.append((now, progress))
        while self._recent and now - self._recent[0][0] > self._budget.forecast_window:
            self._recent.popleft()

    @property
    def seconds_left(self) -> float | None:
        """None until there is a pace to go by, and for data with no visible end."""
        if not self._recent:
            return None
        (then, earlier), (now, latest) = self._recent[0], self._recent[-1]
        read = latest.samples - earlier.samples
        if now - then < self._budget.shortest_forecast_window or read <= 0 or not latest.unread:
            return None
        return latest.unread * (now - then) / read

    @property
    def waits_for_data(self) -> bool:
        """Whether hardly any of the last seconds went on computing."""
        if self.seconds_left is None:
            return False
        (then, earlier), (now, latest) = self._recent[0], self._recent[-1]
        is_steady = now - then > self._budget.forecast_window / 2
        return is_steady and latest.compute_seconds - earlier.compute_seconds < (now - then) / 5
