"""Choose how much of each step to compute.

A step is computed in full if a model, or its optimizer, is in a state that no such step has seen,
or if it has ids that stand-in values might pass over. Every other step is hollow. A hollow step
builds the autograd graph, and runs its backward pass, after a new path through the code and
wherever the backward pass holds the user's own code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

import torch

from dryfit.evidence.run import Notice
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.hollow.backlog import Backlog
from dryfit.frameworks.torch.hollow.blocks import Blocks
from dryfit.frameworks.torch.hollow.calls import HollowCalls
from dryfit.frameworks.torch.hollow.heap import Heap
from dryfit.frameworks.torch.hollow.threads import Threads
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable
from dryfit.tracing.steps import Step

_MOST_NOVEL_STEPS = 40  # a sweep builds new models for as long as it runs


class HollowSteps:
    def __init__(self, session: Session) -> None:
        self.active = False  # this step is hollow, as is all that runs until the next one
        self.has_been_active = False
        self.lacks_weights = False  # they are hollow too, so no step can be computed
        self.before_creating: Callable[[Any], None] = lambda _: None  # a tensor, from its sizes
        self.is_novel = False  # this step is computed for what is new in it
        self.latest_batch: object = None  # when a model was last called
        self.always_builds_graph = False
        self.computed_elements = 0  # from the data, in this hollow step
        self.calls = HollowCalls(session.steps.mark_guessed)
        self.backlog = Backlog(session)
        self.blocks = Blocks(session, self.backlog, self.calls)
        self._session = session
        self._step: Step | None = None
        self._computes_all = False
        self._owes_a_computed_step = self._owes_a_graph = True
        self._novel_steps = 0
        self._seen: SideTable[set[Hashable]] = SideTable()
        self._weights: Hashable = None
        self._threads = Threads()
        self._heap = Heap()
        marks.install()
        session.recorder.catch_up = self.backlog.catch_up
        session.recorder.end_step = self.backlog.end_step

    @classmethod
    def of(cls, session: Session) -> HollowSteps:
        if "torch" not in session.adapters:
            session.adapters["torch"] = cls(session)
        hollow: HollowSteps = session.adapters["torch"]
        return hollow

    def compute_all(self, reason: str) -> None:
        if not (self._computes_all or self._session.plan.computes_all or self.lacks_weights):
            self._session.output.journal.write(Notice(f"computing every step in full: {reason}"))
        self._computes_all = True

    def enter(
        self, step: Step, model: Any, inputs: list[Any], weights: Callable[[], Hashable]
    ) -> None:
        """Before each call to a model. `weights` tells the states of the optimizers apart."""
        seen = self._seen.get(model) or self._seen.set(model, set())
        kinds = frozenset((tensor.ndim, tensor.dtype) for tensor in inputs)
        state = (model.training, torch.is_grad_enabled(), kinds)
        self._owes_a_computed_step |= state not in seen
        seen.add(state)
        self.latest_batch = self._session.feeds.latest
        if step is not self._step:
            before, self._weights, self._step = self._weights, weights(), step
            self._owes_a_computed_step |= before != self._weights
            self._owes_a_computed_step |= step.limits.has_untried_ids(step.delivery.batch.fields)
            self._begin(step)
        self._owes_a_computed_step &= self.active

    def _begin(self, step: Step) -> None:
        steps, is_novel = self._session.steps, self._owes_a_computed_step
        has_new_path, self.backlog.has_new_path = self.backlog.has_new_path, False
        self._owes_a_graph |= is_novel or has_new_path
        if is_novel or has_new_path or step.novel:
            self._session.stopping.saw_novelty()
        self._novel_steps += is_novel
        self._owes_a_computed_step = False
        is_affordable = is_novel and self._novel_steps <= _MOST_NOVEL_STEPS
        self.active = self.lacks_weights or not (step.forced or self._computes_all or is_affordable)
        self.is_novel = is_affordable
        if not self.active:
            self._threads.restore()
            steps.mark_computed()
            return
        loaded = sum(math.prod(field.shape) for field in step.delivery.batch.fields)
        self._threads.suit_hollow_step(abs(loaded) + self.computed_elements)
        self._heap.trim_if_due(steps.now())
        self.computed_elements = 0
        self.has_been_active = True
        steps.faithful &= self.lacks_weights  # no retry can tell, so only a guess casts doubt
        self.calls.builds_graph = self.always_builds_graph or self._owes_a_graph
        self._owes_a_graph &= not torch.is_grad_enabled()
