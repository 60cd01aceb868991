"""What the supervisor asks of one attempt, and how long each part of it may take."""

from __future__ import annotations

import dataclasses
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

Clock = Callable[[], float]  # `time.monotonic`, but for tests

EVERY_STEP = ((0, sys.maxsize),)


def timer(seconds: float, now: Clock = time.monotonic) -> Callable[[], bool]:
    """A function that tells whether that much time has passed."""
    deadline = now() + seconds
    return lambda: now() > deadline


@dataclass(frozen=True, slots=True)
class Budget:
    """Every allowance that dryfit goes by: in seconds where it is a float, and else a count."""

    # The stopping rule, which counts work: a second is what an idle machine does in about one.
    grace: float = 30.0  # for which a check goes on with nothing new to see
    whole_pass_share: float = 0.4  # the part of it before later passes are cut short
    sliced_epoch: float = 120.0  # at most, for the first epoch of a loop that has no feed
    slowest_batch: float = 120.0  # a feed that gives nothing for this long has been abandoned
    heartbeat: float = 0.25

    # Each kind of optional step is computed until optional steps have done this much work,
    # which `step_policy.py` counts in elements.
    variants: int = 75_000_000
    risky_steps: int = 500_000_000
    broken_limits: int = 1_000_000_000
    # A step with unseen shapes is traced until its function's graphs have this many operations.
    traced: int = 3_000
    traced_for_ids: int = 12_000  # where the graph has a data-only part to be tested

    parameters: int = 200_000_000  # with more than these, a PyTorch model's weights are hollow

    # The search for offenders.
    endless_stream: float = 8.0  # is read for this long after the last file that was new
    experiment: float = 120.0  # for trying the rest of the data on the code that failed
    header_search: float = 20.0
    variable_search: float = 10.0
    search_after_crash: float = 5.0  # of real training
    before_announcing: float = 0.7  # a shorter search needs no early word of the finding
    brief_search: float = 3.0  # after a fault in the model, in case a sample is to blame after all
    stalled_search: float = 30.0  # one that reads no sample for this long has hung

    # The end of an attempt.
    after_failure: float = 3.0  # for exit handlers, and for threads that the script left running
    after_success: float = 30.0
    failed_rank: float = 3.0  # waits to be stopped, so that the others do not fail in turn
    standstill: float = 2.0  # with no step, after which waiting ranks count as stuck

    # Another attempt, which counts work too.
    real_steps: float = 15.0  # computed on either side of a failure that replay may have caused
    retry: float = 60.0  # of computed steps

    # The progress line.
    poll: float = 0.05
    forecast_window: float = 10.0
    shortest_forecast_window: float = 2.0
    long_wait: float = 60.0  # for data, which earns a word of advice


@dataclass(frozen=True, slots=True)
class Plan:
    full: bool = False
    # Spans of step numbers to compute whatever their novelty, both ends included.
    compute: tuple[tuple[int, int], ...] = ()
    shorten: bool = True  # later passes may be cut to save time
    real: bool = False  # real training, which is only watched
    budget: Budget = Budget()
    seed: int = 0
    gpu: bool = False  # where there is none, all who ask are told that there is one
    device_memory: int | None = None  # in bytes

    @property
    def computes_all(self) -> bool:
        return self.full or self.compute == EVERY_STEP

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Plan:
        given = json.loads(text or "{}")
        compute = tuple(map(tuple, given.pop("compute", ())))
        return cls(compute=compute, budget=Budget(**given.pop("budget", {})), **given)


# Searching the script's own data sets would run their code.
REAL_RUN = Plan(full=True, shorten=False, real=True, budget=Budget(variable_search=0))
