"""Choose between computing and replaying one model or step function."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from dryfit.evidence.attributes import LayerCall, Lookup, Spatial
from dryfit.evidence.data import Field
from dryfit.evidence.graph import Tensor
from dryfit.evidence.plan import Budget
from dryfit.evidence.run import Gap, Notice
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.output import Output
from dryfit.tracing.policy.batch_tests import BatchTests, Outcome, TracedCall
from dryfit.tracing.policy.id_limits import IdLimits
from dryfit.tracing.policy.novelty import Novelty
from dryfit.tracing.policy.stopping_rule import StoppingRule
from dryfit.tracing.steps import Step, Steps

Choice = Literal["needed", "optional", "replay"]

_FOLLOWS_A_COUNTER = Notice(
    "computing every step in full: a position or a size comes from a variable that counts"
)
_MOST_UNCOMPUTED = 100_000
# Work is counted in the elements that operations take and make. These cost as much as so many:
_STEP = 250_000
_OPERATION = 10_000
_COMPILATION = 20_000_000
_RECURRENT_ELEMENT = 50


class StepPolicy:
    def __init__(
        self,
        steps: Steps,
        recorder: Recorder,
        stopping: StoppingRule,
        budget: Budget,
        output: Output,
        tests: BatchTests,
    ) -> None:
        self.limits = IdLimits()
        self.value_dependent = False
        self.compiles = False  # each new shape, as XLA does
        self._steps, self._recorder, self._stopping = steps, recorder, stopping
        self._budget, self._output, self._tests = budget, output, tests
        self._novelty = Novelty()
        self._strided = self._has_told = False
        self._selects_by_weights = False
        self._is_risky = False  # the latest batch may have shapes that no computed step had
        self._work = _STEP

    def has_seen(self, fields: Sequence[Field]) -> bool:
        return self._novelty.judge(fields) == "seen"

    def choose(
        self,
        step: Step,
        fields: Sequence[Field],
        call: TracedCall | None = None,
        *,
        careful: bool = False,
    ) -> Choice:
        novel = self._novelty.judge(fields)
        if novel == "new" or step.novel or step.forced:
            return "needed"
        if self._tests.follows_a_counter:
            if not self._has_told:
                self._has_told = True
                self._output.journal.write(_FOLLOWS_A_COUNTER)
            return "needed"
        outcome = self._test(call, fields)
        is_tested = outcome != "untested"
        if outcome == "odd":
            return "needed"
        # With no graph to test the batch on, what it may do is guessed from the computed steps.
        is_untold = self._selects_by_weights if outcome == "seen" else self.value_dependent
        self._is_risky = outcome == "varied" or is_untold
        spent, budget = self._steps.optional_work, self._budget
        broken = step.limits.broken(step.delivery.batch.fields)
        if any(op.id_input.whole or not is_tested for op, _ in broken):
            # A limit may be broken by every batch, and mean nothing.
            return "optional" if spent < budget.broken_limits else "replay"
        may_round = self._strided and novel == "variant" and not is_tested
        if self._is_risky or (may_round and self._novelty.has_new_residue(fields)):
            return "optional" if spent < budget.risky_steps else "replay"
        return (
            "optional" if (novel == "variant" or careful) and spent < budget.variants else "replay"
        )

    @contextmanager
    def computing(
        self, choice: Choice, fields: Sequence[Field], call: TracedCall | None = None
    ) -> Iterator[None]:
        """Wraps a real call. One that fails teaches nothing, so its like is computed again."""
        novel = self._novelty.judge(fields)
        fresh = novel == "new"
        traced = len(self._recorder.outputs)
        self._steps.mark_computed()
        self._stopping.holds += fresh
        try:
            yield
        except Exception:
            with self._output.bookkeeping("keeping a batch that failed"):
                if call is not None:
                    self._tests.failed(call, fields)
            raise
        else:
            with self._output.bookkeeping("finding the data-only part of a step"):
                if call is not None:
                    self._tests.passed(call, fields)
            self._study(self._recorder.outputs[traced:])
        finally:
            self._stopping.tick()
            self._stopping.holds -= fresh
            if choice == "optional":
                compiled = self.compiles and novel != "seen"
                self._steps.optional_work += self._work + compiled * _COMPILATION
        if fresh:
            self._stopping.saw_novelty()
        self._novelty.learn(fields)

    def replaying(self, fields: Sequence[Field]) -> None:
        steps = self._steps
        steps.mark_replayed()
        if self._is_risky:
            self._output.gap(
                Gap("some shapes depend on values, and not every step with those was computed")
            )
        novel = self._novelty.judge(fields)
        if novel == "variant" and len(steps.uncomputed_shapes) < _MOST_UNCOMPUTED:
            steps.uncomputed_shapes.add(hash(tuple(field.shape for field in fields)))

    def _test(self, call: TracedCall | None, fields: Sequence[Field]) -> Outcome:
        if call is not None:
            with self._output.bookkeeping("running the data-only part of a step"):
                return self._tests.judge(call, fields)
        return "untested"

    def _study(self, outputs: Sequence[Tensor]) -> None:
        if outputs:
            self._work = _STEP + sum(map(_work_of, outputs))
        for op in (tensor.op for tensor in outputs):
            if op is not None:
                attrs = op.attrs
                free_depth = isinstance(attrs, Lookup) and attrs.one_hot and not attrs.has_limit
                self.value_dependent |= op.kind == "select" or free_depth
                self._selects_by_weights |= op.kind == "select" and any(
                    t.learned for t in op.inputs[-1:]
                )
                self._strided |= isinstance(attrs, Spatial) and max(attrs.stride or (1,)) > 1


def _work_of(output: Tensor) -> int:
    op = output.op
    elements = sum(abs(math.prod(tensor.shape)) for tensor in (output, *(op.inputs if op else ())))
    is_recurrent = op is not None and op.get(LayerCall).batch_axis is not None
    return _OPERATION + elements * (_RECURRENT_ELEMENT if is_recurrent else 1)
