"""Count the steps of a run, and tell where in it each one stands."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Place, Tensor
from dryfit.evidence.plan import Clock, Plan
from dryfit.evidence.run import Moment, Phase
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.output import Output
from dryfit.tracing.policy.id_limits import IdLimits
from dryfit.tracing.policy.stopping_rule import work_of_computing


@dataclass(eq=False)
class Step:
    moment: Moment
    delivery: Delivery
    limits: IdLimits
    started: float
    forced: bool = False  # compute it, whatever the model has seen
    novel: bool = False  # its batch is of a new kind
    computed: bool = False
    replayed: bool = False
    guessed: bool = False  # stand-in values have decided a mask, a position or a Python value
    trains: bool = False  # it runs a model that an optimizer updates
    is_a_rollout: bool = False  # a model in training mode runs without gradients, on no feed
    differentiated: bool = False
    over: bool = False  # its function has returned, or its feed has run out
    error: BaseException | None = None  # raised in it, and not since made good
    sites: set[object] = field(default_factory=set)


class Steps:
    def __init__(
        self,
        output: Output,
        recorder: Recorder,
        plan: Plan,
        now: Clock,
        on_begin: Callable[[Step], None],
        on_finish: Callable[[Step, Sequence[Tensor]], None],
    ) -> None:
        self.now = now
        # Above zero while a framework runs its own step, which another adapter must leave alone.
        self.managed = 0
        self.forces = False  # every step is computed
        self.current: Step | None = None
        self.count = 0
        self.computed = 0
        self.training = 0
        self.compute_seconds = 0.0
        self.step_work = 0.0
        self.optional_work = 0
        self.uncomputed_shapes: set[int] = set()
        self.shortened_passes = 0
        self.faithful = True  # nothing has been replayed or shortened
        self.overflows: set[Place | None] = set()
        self.limits = IdLimits()
        self._output, self._recorder, self._plan = output, recorder, plan
        self._on_begin, self._on_finish = on_begin, on_finish
        self._epoch: int | None = None
        self._in_phase: Counter[str] = Counter()
        self._usual_size: dict[str, int | None] = {}
        self._alike: dict[str, tuple[Field, ...]] = {}
        self._short_size: dict[str, int] = {}

    def begin(self, phase: Phase, delivery: Delivery, limits: IdLimits | None = None) -> Step:
        self.finish()
        feed, plan = delivery.feed, self._plan
        delivery.claimed = True
        delivery.batch = dataclasses.replace(delivery.batch, given_at=frames.user_stack())
        if feed is None:
            self._fill_in_sizes(phase, delivery)
        else:
            feed.phase = phase
            self._epoch = delivery.epoch if phase == "train" else self._epoch
        step = Step(self.moment(phase, delivery), delivery, limits or self.limits, self.now())
        step.forced = plan.full or any(low <= self.count <= high for low, high in plan.compute)
        step.forced |= self.forces
        self.current = step
        self.count += 1
        self._in_phase[phase] += 1
        self._recorder.step = self.count
        self._on_begin(step)
        return step

    def moment(self, phase: Phase, delivery: Delivery | None) -> Moment:
        fed = delivery is not None and delivery.feed is not None
        step = delivery.position if delivery and fed else self._in_phase[phase]
        epoch = delivery.epoch if delivery and fed and phase == "train" else self._epoch
        return Moment(phase, epoch, step, self._output.rank, self.count)

    def rename_phase(self, phase: Phase) -> None:
        """A training step may open with a call that looks like inference, such as a teacher's."""
        step = self.current
        if step is not None and step.moment.phase != phase:
            self._in_phase[step.moment.phase] -= 1
            step.moment = dataclasses.replace(
                self.moment(phase, step.delivery), number=step.moment.number
            )
            self._in_phase[phase] += 1
            if step.delivery.feed is not None:
                step.delivery.feed.phase, self._epoch = phase, step.delivery.epoch

    def mark_computed(self) -> None:
        if self.current is not None and not self.current.computed:
            self.current.computed = True
            self.computed += 1

    def mark_replayed(self) -> None:
        self.faithful = False
        if self.current is not None:
            self.current.replayed = True

    def mark_guessed(self) -> None:
        if self.current is not None:
            self.current.guessed, self.faithful = True, False

    def mark_pass_shortened(self) -> None:
        self.faithful = False
        self.shortened_passes += 1

    @contextmanager
    def managing(self) -> Iterator[None]:
        self.managed += 1
        try:
            yield
        finally:
            self.managed -= 1

    def mark_training(self) -> None:
        if self.current is not None and not self.current.trains:
            self.current.trains = True
            self.training += 1

    def finish(self) -> None:
        """Close the current step. It is known to have passed only now that the script goes on."""
        self._recorder.end_step()
        step, self.current = self.current, None
        outputs, self._recorder.outputs = self._recorder.outputs, []
        if step is not None:
            if step.computed:
                self.compute_seconds += self.now() - step.started
                work = work_of_computing(outputs, step.delivery.batch.size or 1)
                self.step_work = max(self.step_work, work)
            self._on_finish(step, outputs)

    def _fill_in_sizes(self, phase: Phase, delivery: Delivery) -> None:
        size = delivery.batch.size
        usual = self._usual_size.setdefault(phase, size)
        if size and usual and size < usual:
            self._short_size[phase] = size
        short = self._short_size.get(phase)
        fields = delivery.batch.fields
        alike = self._alike.setdefault(phase, fields)
        if [field.shape[1:] for field in alike] != [field.shape[1:] for field in fields]:
            self._alike[phase] = ()
        delivery.batch = dataclasses.replace(
            delivery.batch, usual_size=usual, short_size=short, usual=alike
        )
