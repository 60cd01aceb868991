"""Write down what ends no run: caught errors, ids beyond a limit, and the traces of new steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dryfit.evidence.graph import Ids, Op, Place, Tensor
from dryfit.evidence.plan import Budget
from dryfit.evidence.run import Overflow, Swallowed, Trace
from dryfit.tracing import frames
from dryfit.tracing.failure import frame_values
from dryfit.tracing.failure.error_notes import all_frames
from dryfit.tracing.failure.failures import Failures
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.output import Output
from dryfit.tracing.policy.id_limits import is_overflow
from dryfit.tracing.steps import Step, Steps

_MOST_TRACES = 40
_MOST_SITES = 10


class SilentFaults:
    def __init__(
        self, output: Output, recorder: Recorder, steps: Steps, failures: Failures, budget: Budget
    ) -> None:
        self.aborted: Counter[str] = Counter()  # steps, by the site of the error
        self.reported: set[str] = set()
        self._output, self._recorder, self._steps = output, recorder, steps
        self._failures, self._budget = failures, budget
        self._traced: set[tuple[str, Place | None]] = set()
        self._traces = 0

    def check_step(self, step: Step, outputs: Sequence[Tensor]) -> None:
        if step.error is not None:
            if step.trains:
                self._swallowed(step, step.error)
            return
        sites = {(t.op.name, t.op.at[0] if t.op.at else None) for t in outputs if t.op}
        if (step.novel and self._traces < 2) or not sites <= self._traced:
            self._traced |= sites
            step.limits.note_screening(outputs)
            if self._traces < _MOST_TRACES and outputs:
                self._traces += 1
                trace = Trace(tuple(outputs), step.moment, step.delivery.batch)
                self._output.write_with_sources(trace)
        for op, ids in step.limits.broken(step.delivery.batch.fields):
            if op.id_input.whole and op.id_input.ids is None:
                self._overflow(op, ids, step)

    def check_ids(self, op: Op) -> None:
        step, ids = self._steps.current, op.id_input.ids
        if step is None:
            return
        step.limits.learn(op)
        if ids is not None and is_overflow(ids, op.attrs.limit):
            step.limits.note_screening(self._recorder.outputs)
            self._overflow(op, ids, step)

    def _overflow(self, op: Op, ids: Ids, step: Step) -> None:
        place, known = op.at[0] if op.at else None, self._steps.overflows
        if place in known or len(known) >= _MOST_SITES or step.limits.is_screened(op):
            return
        known.add(place)
        seconds = self._budget.variable_search if step.delivery.feed is None else 0
        with self._recorder.paused():
            variables = frame_values.variables(frame_values.running_frames(), op, seconds)
        overflow = Overflow(op, ids, step.moment, step.delivery.batch, variables)
        self._output.write_with_sources(overflow)

    def _swallowed(self, step: Step, error: BaseException) -> None:
        stack = frames.locate((f, line) for f, line, _ in all_frames(error))[0]
        site = f"{type(error).__name__} at {stack[:1]}"
        self.aborted[site] += 1
        # A model called once on made-up input is being probed, not trained.
        surely_a_step = step.over or step.delivery.feed is not None or self.aborted[site] > 1
        if surely_a_step and site not in self.reported and len(self.reported) < _MOST_SITES:
            self.reported.add(site)
            with self._output.bookkeeping("describing an error that the script caught"):
                first = self._steps.training <= self.aborted[site]
                failure = self._failures.capture(error, step)
                self._output.write_with_sources(Swallowed(failure, site, first))
