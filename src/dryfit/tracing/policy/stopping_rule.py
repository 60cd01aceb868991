"""The stopping rule: how much more a check may do once it has nothing new to see."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Batch
from dryfit.evidence.graph import ANY, Tensor
from dryfit.evidence.plan import Budget, Clock

# Growing shapes are novel for ever, so only this many novel steps restart the count.
_MOST_RESTARTS = 300
# A feed that gives nothing for this many steps has been abandoned.
_MOST_STEPS_BETWEEN_BATCHES = 8

# What each thing counts for, in about the seconds that it takes on an idle machine.
_STEP, _OPERATOR, _HOLLOW_OPERATOR = 2e-3, 50e-6, 30e-6
_SAMPLE, _FILE, _ELEMENT = 30e-6, 1e-3, 5e-9
_COMPUTED_ELEMENT = 15e-9

# The guards, as multiples of the budget. They are for work that is not counted, and for hangs.
_PROCESSOR_TIME, _IDLE_TIME, _WALL_TIME = 1.5, 2.0, 10.0
_IDLE_SHARE = 0.02  # of one core, below which the script is only waiting


def work_of_step(operators: int) -> float:
    return _STEP + operators * _OPERATOR


def work_of_computing(outputs: Sequence[Tensor], batch_size: int) -> float:
    """Of a step in full. On convolutions and transformers it is right within a factor of three."""
    sizes = ([batch_size if size == ANY else size for size in t.shape] for t in outputs)
    return work_of_step(len(outputs)) + sum(map(math.prod, sizes)) * _COMPUTED_ELEMENT


def work_of_skipping(operators: int) -> float:
    return operators * _HOLLOW_OPERATOR


def work_of_loading(batch: Batch) -> float:
    rows = batch.rows
    shares = rows.files if isinstance(rows, RowBlock) else [row.files for row in rows]
    files = len(batch.files) or sum(map(len, shares))
    elements = sum(abs(math.prod(field.shape)) for field in batch.fields)
    return len(rows) * _SAMPLE + files * _FILE + elements * _ELEMENT


class StoppingRule:
    """Counts work from the first step on, but not while unseen data is read.

    Counts do not depend on the machine's load, so neither does the verdict.
    """

    def __init__(self, budget: Budget, now: Clock, processor: Clock = time.process_time) -> None:
        self.holds = 0  # above zero while novel work is under way
        self._budget = budget
        self._now, self._processor = now, processor
        self._work = self._busy = self._idle = self._waited = 0.0
        self._last: tuple[float, float] | None = None  # what the two clocks read
        self._reading_until = 0.0
        self._steps_since_reading = 0
        self._restarts = 0

    def start(self) -> None:
        if self._last is None:
            self._last = (self._now(), self._processor())

    def count(self, work: float) -> None:
        self._idle = 0.0
        if self._last is not None and not self.holds and self._now() > self._reading_until:
            self._work += work

    def saw_novelty(self) -> None:
        self.start()
        self._restarts += 1
        if self._restarts <= _MOST_RESTARTS:
            self._work = self._busy = self._idle = self._waited = 0.0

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
        (then, used_then), now = self._last, self._now()
        # The processor's clock can be slow to read, and nothing is counted while data is read.
        used = used_then if now < self._reading_until else self._processor()
        self._last = (now, used)
        if not self.holds:
            passed = max(now - max(then, self._reading_until), 0.0)
            busy = min(max(used - used_then, 0.0), passed)  # many cores count as one
            self._waited += passed
            self._busy += busy
            self._idle += passed if busy < _IDLE_SHARE * passed else 0.0

    @property
    def hurried(self) -> bool:
        return self._spent > self._budget.whole_pass_share * self._budget.grace

    @property
    def expired(self) -> bool:
        return max(self._spent, self._idle / _IDLE_TIME) > self._budget.grace

    @property
    def _spent(self) -> float:
        return max(self._work, self._busy / _PROCESSOR_TIME, self._waited / _WALL_TIME)
