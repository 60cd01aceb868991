"""Choose the steps to measure, and write down the need of the one with the largest batch.

A measured step costs as much as dozens of others. So only one with a new largest batch is measured,
and after the first few it must be larger by a margin.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable
from itertools import accumulate
from typing import Any

import torch

from dryfit.evidence.run import MemoryNeed, MemoryUse
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.gradients import Gradients
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.memory.meter import Meter, bytes_of
from dryfit.frameworks.torch.memory.spread import Spread
from dryfit.frameworks.torch.memory.step import Habits, MeasuredStep
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable
from dryfit.tracing.steps import Step

_MARGIN = 1.25
_CLOSE_LOOKS = 8  # with no margin, where the user has given a limit
_MOST_MEASURED = 40  # a sweep builds new models for as long as it runs


@dataclasses.dataclass
class _Series:
    """The steps between two changes to the optimizers or their weights."""

    number: int
    habits: Habits = dataclasses.field(default_factory=Habits)
    largest: MemoryNeed | None = None  # it has no instants
    largest_size: int = -1
    tried_size: int = -1  # that of the latest step that was chosen
    optimizers: tuple[int, int] = (0, 0)  # as in `Forecast`, but of them all
    size: int = 0  # that of the step that gave the instants
    instants: list[MemoryUse] = dataclasses.field(default_factory=list)


class Forecast:
    def __init__(self, session: Session, gradients: Gradients) -> None:
        self._session, self._gradients, self._hollow = session, gradients, gradients.hollow
        self._series = _Series(0)
        self._state: Hashable = None
        self._step: Step | None = None
        self._is_decided = False
        self._models: list[Any] = []  # those called in this step
        self._measured: MeasuredStep | None = None
        self._count = 0
        self._update: Meter | None = None
        # The bytes of each optimizer's state, and what its update takes for a moment.
        self._optimizers: SideTable[tuple[int, int]] = SideTable()

    def install(self) -> None:
        self._session.patches.wrap(torch.autograd, "backward", self._backward)
        self._session.patches.wrap(torch.optim.Optimizer, "profile_hook_step", self._hook_step)

    def enter(self, step: Step, model: Any, inputs: list[Any]) -> None:
        """Before each call to a model."""
        if self._update is not None:  # a closure, which is no part of the update
            self._update.stop()
        if step is not self._step:
            self._pause()
            self._step, self._is_decided, self._models, self._measured = step, False, [], None
        self._models.append(model)
        if not self._is_decided and step.moment.phase == "train":
            self._is_decided = True
            self._decide(step, inputs)
        if self._measured is not None and torch.is_grad_enabled():
            for called in self._models:
                self._measured.add(called)
            self._measured.meter.start()
            self._hollow.calls.builds_graph = self._hollow.backlog.keeps_nothing = True

    def _decide(self, step: Step, inputs: list[Any]) -> None:
        hollow, has_limit = self._hollow, self._session.plan.device_memory is not None
        if hollow.is_novel and (state := self._gradients.state_of_weights()) != self._state:
            self._state, self._series = state, _Series(self._series.number + 1)
            self._count_optimizers()
        series, size = self._series, sum(tensor.numel() for tensor in inputs)
        is_largest = size > series.largest_size
        # A computed step is left as real training would run it, unless the user asks.
        is_open = (hollow.active or has_limit) and self._count < _MOST_MEASURED
        margin = 1.0 if is_largest and has_limit and self._count < _CLOSE_LOOKS else _MARGIN
        is_wanted = is_open and size > series.tried_size * margin
        if not (is_largest or is_wanted):
            return
        if self._session.ending or not all(map(marks.is_plain, self._models[-1].parameters())):
            return
        if is_largest:
            need = MemoryNeed(series.number, (), step.moment, step.delivery.batch)
            series.largest, series.largest_size = need, size
            self._write()
        if is_wanted:
            self._count += 1
            if not hollow.is_novel:  # a first step has no gradients that it could keep
                series.tried_size = size
            spread = Spread.of(self._session)
            self._measured = MeasuredStep(size, bytes_of(inputs), series.habits, spread)

    def _pause(self) -> None:
        if self._measured is not None:
            self._measured.meter.stop()
            self._hollow.backlog.keeps_nothing = False

    def _backward(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        measured = self._measured
        if measured is None or self._gradients.busy:
            return original(*args, **kwargs)
        with self._session.bookkeeping("forecasting memory"), private.untraced():
            measured.before_backward()
            measured.meter.start()
        try:
            result = original(*args, **kwargs)
        finally:
            self._pause()
        with self._session.bookkeeping("forecasting memory"), private.untraced():
            series, instants = self._series, measured.instants()
            if (measured.size, _peak(instants)) >= (series.size, _peak(series.instants)):
                series.size, series.instants = measured.size, instants
                self._write()
        return result

    def _hook_step(self, original: Any, step: Any) -> Any:
        """This lies inside the wrapper that leaves most updates out."""

        @functools.wraps(step)
        def measuring(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_known = self._optimizers.get(optimizer) is not None and not self._hollow.is_novel
            if is_known or self._update is not None:
                return step(optimizer, *args, **kwargs)
            self._pause()
            meter = self._update = Meter()
            meter.start()
            try:
                result = step(optimizer, *args, **kwargs)
                if Meter.running is meter:
                    self._note_update(optimizer, meter)
                return result
            finally:
                meter.stop()
                self._update = None

        return original(measuring)

    def _note_update(self, optimizer: Any, meter: Meter) -> None:
        with self._session.bookkeeping("forecasting memory"), private.untraced():
            held = list(accumulate((change for _, change in meter.history()), initial=0))
            state = [a for each in optimizer.state.values() for a in arrays.arrays_in(each)]
            self._optimizers.set(optimizer, (bytes_of(state), max(held) - held[-1]))
            self._count_optimizers()
            self._write()

    def _count_optimizers(self) -> None:
        """Those of a series may be gone by the time that the next one is known to have begun."""
        sizes = [sizes for _, sizes in self._optimizers.items()]
        now = (sum(state for state, _ in sizes), max((extra for _, extra in sizes), default=0))
        self._series.optimizers = max(self._series.optimizers, now)

    def _write(self) -> None:
        series, spread = self._series, Spread.of(self._session)
        if series.largest is None or not series.instants:
            return
        state, passing = map(spread.share_of, series.optimizers)
        *during, after = _scaled(series.instants, series.largest_size, series.size)
        instants = (
            *(dataclasses.replace(use, optimizer=state) for use in during),
            dataclasses.replace(after, optimizer=state + passing),
        )
        self._session.output.journal.write(dataclasses.replace(series.largest, instants=instants))


def _scaled(instants: list[MemoryUse], size: int, measured_size: int) -> list[MemoryUse]:
    factor = size / measured_size if measured_size else 1.0
    return [dataclasses.replace(u, activations=round(u.activations * factor)) for u in instants]


def _peak(instants: list[MemoryUse]) -> int:
    return max((use.total for use in instants), default=0)
