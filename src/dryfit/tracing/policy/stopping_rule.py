"""The stopping rule: how long a check may go on once it has nothing new to see."""

from __future__ import annotations

from dryfit.evidence.plan import Budget, Clock

# Growing shapes are novel for ever, so only this many novel steps restart the clock.
_MOST_RESTARTS = 300
# A feed that gives nothing for this many steps has been abandoned.
_MOST_STEPS_BETWEEN_BATCHES = 8


class StoppingRule:
    """A clock that starts at the first step and stands still while unseen data is read."""

    def __init__(self, budget: Budget, now: Clock) -> None:
        self.holds = 0  # above zero while novel work is under way
        self._budget = budget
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
        self._reading_until = self._now() + self._budget.slowest_batch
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
        return self._spent > self._budget.whole_pass_share * self._budget.grace

    @property
    def expired(self) -> bool:
        return self._spent > self._budget.grace
