"""Choose between computing and replaying one model or step function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from dryfit.evidence.attributes import Lookup, Spatial
from dryfit.evidence.data import Field
from dryfit.evidence.graph import Tensor
from dryfit.evidence.plan import Budget
from dryfit.evidence.run import Gap
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.policy.id_limits import IdLimits
from dryfit.tracing.policy.novelty import Novelty
from dryfit.tracing.policy.stopping_rule import StoppingRule
from dryfit.tracing.steps import Step, Steps

Choice = Literal["needed", "optional", "replay"]

_MOST_UNCOMPUTED = 100_000


class StepPolicy:
    def __init__(
        self,
        steps: Steps,
        recorder: Recorder,
        stopping: StoppingRule,
        budget: Budget,
        gap: Callable[[Gap], None],
    ) -> None:
        self.limits = IdLimits()
        self.value_dependent = False
        self._steps, self._recorder, self._stopping = steps, recorder, stopping
        self._budget, self._gap = budget, gap
        self._novelty = Novelty()
        self._strided = False

    def has_seen(self, fields: Sequence[Field]) -> bool:
        return self._novelty.judge(fields) == "seen"

    def choose(self, step: Step, fields: Sequence[Field], *, careful: bool = False) -> Choice:
        novel = self._novelty.judge(fields)
        if novel == "new" or step.novel or step.forced:
            return "needed"
        spent, budget = self._steps.optional_seconds, self._budget
        if any(step.limits.broken(step.delivery.batch.fields)):
            # A limit on part of a field may be broken by every batch, and mean nothing.
            return "optional" if spent < budget.broken_limits else "replay"
        rounds_anew = self._strided and novel == "variant" and self._novelty.has_new_residue(fields)
        if (self.value_dependent or rounds_anew) and spent < budget.risky_steps:
            return "optional"
        return (
            "optional" if (novel == "variant" or careful) and spent < budget.variants else "replay"
        )

    @contextmanager
    def computing(self, choice: Choice, fields: Sequence[Field]) -> Iterator[None]:
        """Wraps a real call. One that fails teaches nothing, so its like is computed again."""
        started = self._steps.now()
        fresh = self._novelty.judge(fields) == "new"
        traced = len(self._recorder.outputs)
        self._steps.mark_computed()
        self._stopping.holds += fresh
        try:
            yield
        finally:
            self._stopping.tick()
            self._stopping.holds -= fresh
            if choice == "optional":
                self._steps.optional_seconds += self._steps.now() - started
        if fresh:
            self._stopping.saw_novelty()
        self._novelty.learn(fields)
        self._study(self._recorder.outputs[traced:])

    def replaying(self, fields: Sequence[Field]) -> None:
        steps = self._steps
        steps.mark_replayed()
        if self.value_dependent:
            self._gap(
                Gap("some shapes depend on values, and not every step with those was computed")
            )
        novel = self._novelty.judge(fields)
        if novel == "variant" and len(steps.uncomputed_shapes) < _MOST_UNCOMPUTED:
            steps.uncomputed_shapes.add(hash(tuple(field.shape for field in fields)))

    def _study(self, outputs: Sequence[Tensor]) -> None:
        for op in (tensor.op for tensor in outputs):
            if op is not None:
                attrs = op.attrs
                free_depth = isinstance(attrs, Lookup) and attrs.one_hot and not attrs.has_limit
                self.value_dependent |= op.kind == "select" or free_depth
                self._strided |= isinstance(attrs, Spatial) and max(attrs.stride or (1,)) > 1
