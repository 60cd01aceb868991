"""Count training steps, and keep what each one showed."""

from __future__ import annotations

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Ids, Op, Place
from dryfit.evidence.run import Moment, Overflow, Phase, Trace
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.failure import frame_values
from dryfit.tracing.policy.id_limits import IdLimits, is_overflow

if TYPE_CHECKING:
    from dryfit.tracing.session import Session

_MOST_TRACES = 40
_MOST_OVERFLOWS = 10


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
    forward_only: bool = False  # computed, but the weights learn nothing from it
    trains: bool = False  # it runs a model that an optimizer updates
    differentiated: bool = False
    over: bool = False  # its function has returned, or its feed has run out
    error: BaseException | None = None  # raised in it, and not since made good
    sites: set[object] = field(default_factory=set)


class Steps:
    def __init__(self, session: Session) -> None:
        self.current: Step | None = None
        self.count = 0
        self.computed = 0
        self.training = 0
        self.compute_seconds = 0.0
        self.optional_seconds = 0.0
        self.uncomputed_shapes: set[int] = set()
        self.faithful = True  # nothing has been replayed or shortened
        self.overflows: set[Place | None] = set()
        self.limits = IdLimits()
        self._session = session
        self._epoch: int | None = None
        self._in_phase: Counter[str] = Counter()
        self._usual_size: dict[str, int | None] = {}
        self._alike: dict[str, tuple[Field, ...]] = {}
        self._short_size: dict[str, int] = {}
        self._traced: set[tuple[str, Place | None]] = set()
        self._traces = 0

    def begin(self, phase: Phase, delivery: Delivery, limits: IdLimits | None = None) -> Step:
        self.finish()
        session, feed = self._session, delivery.feed
        session.files.training = True
        session.files.take_recent()
        delivery.claimed = True
        delivery.batch = dataclasses.replace(delivery.batch, given_at=frames.user_stack())
        if feed is None:
            self._fill_in_sizes(phase, delivery)
        else:
            feed.phase = phase
            self._epoch = delivery.epoch if phase == "train" else self._epoch
        step = Step(self.moment(phase, delivery), delivery, limits or self.limits, session.now())
        plan = session.plan
        step.forced = plan.full or any(low <= self.count <= high for low, high in plan.compute)
        if (
            feed is not None
            and not plan.real
            and feed.novelty.judge(delivery.batch.fields) == "new"
        ):
            feed.novelty.learn(delivery.batch.fields)
            step.novel = True
        self.current = step
        self.count += 1
        self._in_phase[phase] += 1
        session.recorder.step = self.count
        session.on_step(step)
        return step

    def moment(self, phase: Phase, delivery: Delivery | None) -> Moment:
        fed = delivery is not None and delivery.feed is not None
        step = delivery.position if delivery and fed else self._in_phase[phase]
        epoch = delivery.epoch if delivery and fed and phase == "train" else self._epoch
        return Moment(phase, epoch, step, self._session.rank, self.count)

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

    def mark_forward_only(self) -> None:
        self.faithful = False
        if self.current is not None:
            self.current.forward_only = True

    def mark_training(self) -> None:
        if self.current is not None and not self.current.trains:
            self.current.trains = True
            self.training += 1

    def finish(self) -> None:
        """Close the current step. It is known to have passed only now that the script goes on."""
        step, self.current = self.current, None
        recorder = self._session.recorder
        outputs, recorder.outputs = recorder.outputs, []
        if step is None:
            return
        if step.computed:
            self.compute_seconds += self._session.now() - step.started
        if step.error is not None:
            self._session.failures.swallowed(step)
            return
        if self._session.plan.real:
            return
        sites = {(t.op.name, t.op.at[0] if t.op.at else None) for t in outputs if t.op}
        if (step.novel and self._traces < 2) or not sites <= self._traced:
            self._traced |= sites
            step.limits.note_screening(outputs)
            if self._traces < _MOST_TRACES and outputs:
                self._traces += 1
                self._session.write_with_sources(
                    Trace(tuple(outputs), step.moment, step.delivery.batch)
                )
        for op, ids in step.limits.broken(step.delivery.batch.fields):
            if op.id_input.whole and op.id_input.ids is None:
                self._overflow(op, ids, step)

    def on_limit(self, op: Op) -> None:
        step, ids = self.current, op.id_input.ids
        if step is None or self._session.plan.real:
            return
        step.limits.learn(op)
        if ids is not None and is_overflow(ids, op.attrs.limit):
            step.limits.note_screening(self._session.recorder.outputs)
            self._overflow(op, ids, step)

    def _overflow(self, op: Op, ids: Ids, step: Step) -> None:
        place = op.at[0] if op.at else None
        if place in self.overflows or len(self.overflows) >= _MOST_OVERFLOWS:
            return
        if not step.limits.is_screened(op):
            self.overflows.add(place)
            loose = step.delivery.feed is None
            with self._session.recorder.paused():
                variables = frame_values.variables(
                    frame_values.running_frames(),
                    op,
                    self._session.plan.budget.variable_search * loose,
                )
            batch = step.delivery.batch
            self._session.write_with_sources(Overflow(op, ids, step.moment, batch, variables))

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
