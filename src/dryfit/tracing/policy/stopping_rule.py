"""The stopping rule: how long a check may go on once it has nothing new to see."""

from __future__ import annotations

import time
from collections.abc import Callable

# Growing shapes are novel for ever, so only this many novel steps restart the clock.
_MOST_RESTARTS = 300
# Whole passes run for this share of the time; the rest is for reaching the code after training.
_WHOLE_PASS_SHARE = 0.4
# A feed that gives nothing for this long, or this many steps, has been abandoned.
_SLOWEST_BATCH_SECONDS = 120.0
_MOST_STEPS_BETWEEN_BATCHES = 8


class Pace:
    """A clock that starts at the first step and stands still while unseen data is read."""

    def __init__(self, grace_seconds: float, now: Callable[[], float] = time.monotonic) -> None:
        self.holds = 0  # above zero while novel work is under way
        self._grace = grace_seconds
        self._now = now
        self._spent = 0.0
        self._last: float | None = None
        self._reading_until = 0.0
        self._steps_since_reading = 0
        self._restarts = 0

    def start(self) -> None:
        if self._last is None:
            self._last = self._now()

    def saw_novelty(self) -> None:
        self.start()
        self._restarts += 1
        if self._restarts <= _MOST_RESTARTS:
            self._spent = 0.0

    def saw_unread_data(self) -> None:
        self.tick()
        self._reading_until = self._now() + _SLOWEST_BATCH_SECONDS
        self._steps_since_reading = 0

    def saw_step(self) -> None:
        self.start()
        self._steps_since_reading += 1
        if self._steps_since_reading == _MOST_STEPS_BETWEEN_BATCHES:
            self.finished_reading()

    def finished_reading(self) -> None:
        self.tick()
        self._reading_until = 0.0

    def tick(self) -> None:
        if self._last is None:
            return
        now = self._now()
        if not self.holds:
            self._spent += max(now - max(self._last, self._reading_until), 0.0)
        self._last = now

    @property
    def hurried(self) -> bool:
        return self._spent > _WHOLE_PASS_SHARE * self._grace

    @property
    def expired(self) -> bool:
        return self._spent > self._grace
