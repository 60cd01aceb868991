"""Put every batch of one step function to the data-only part of its graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Ids, Op
from dryfit.evidence.plan import Budget
from dryfit.tracing.data.stray_ids import StrayIdSearch
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.policy.data_graph import DataGraph, DataPart, Reading, kinds_of_stray
from dryfit.tracing.policy.novelty import Novelty

# "untested": there is no graph for its shapes. "fixed": that graph shows no size or branch that
# depends on values. If it does, those are "seen", or "varied" among the ones seen. "odd" may fail.
Outcome = Literal["untested", "fixed", "seen", "varied", "odd"]


@dataclass
class TracedCall:
    """One call of a step function that its framework traces into a graph."""

    data: Any  # the batch
    leaves: Callable[[], Sequence[Any]]  # the arguments, as the graph numbers them
    cut: Callable[[], DataGraph | None]  # traces it for these shapes; None if that fails
    options: Callable[[], Hashable] = tuple  # what else chooses a graph, than the batch's shapes
    whole: Sequence[Any] = ()  # the arrays that the batch was taken from, if known


class BatchTests:
    def __init__(self, recorder: Recorder, search: StrayIdSearch, budget: Budget) -> None:
        self._recorder, self._search, self._budget = recorder, search, budget
        self._parts: dict[Hashable, DataPart | None] = {}
        self._latest: DataPart | None = None
        self._traced = 0  # operations, in graphs that were traced only to be tested
        self._was_odd = False
        self._passed = Novelty()
        self._accepted: set[tuple[int, int, str]] = set()

    def judge(self, call: TracedCall, fields: Sequence[Field]) -> Outcome:
        """For a batch that could be replayed. Tracing it for unseen shapes checks those too."""
        outcome = self._judge(call, fields) if self._latest else "untested"
        self._was_odd = outcome == "odd"
        return outcome

    def passed(self, call: TracedCall, fields: Sequence[Field]) -> None:
        """The step was computed, so whatever is odd about its batch raises nothing."""
        key, was_odd, self._was_odd = self._key(call, fields), self._was_odd, False
        part = self._parts.get(key)
        is_wanted = not self._parts or was_odd or (self._has_work and self._may_trace)
        if key not in self._parts and is_wanted:
            self._parts[key] = None
            part = self._cut(call, fields)
        if part is None or part.is_empty:
            return
        try:
            reading = part.read(call.leaves())
        except Exception:  # an op that fails alone, or a batch that the step has used up
            self._parts[self._key(call, fields)] = None
            return
        self._passed.learn((*_shapes(fields), *reading.fields))
        for number, limit, kind in _strays(part, reading) - self._accepted:
            self._accepted.add((number, limit, kind))
            if kind == "high" and (op := part.id_uses[number].op) is not None:
                self._search.add(lambda _: part, call.data, call.leaves(), call.whole)
                self._recorder.on_limit(_with_ids(op, reading.strays[number]))

    def failed(self, call: TracedCall, fields: Sequence[Field]) -> None:
        def part(may_trace: bool) -> DataPart | None:
            known = self._parts.get(self._key(call, fields))
            return known or (self._cut(call, fields) if may_trace else None)

        self._search.add(part, call.data, call.leaves(), call.whole, failed=True)

    @property
    def follows_a_counter(self) -> bool:
        return self._latest is not None and self._latest.follows_a_counter

    @property
    def _has_work(self) -> bool:
        return self._latest is not None and not self._latest.is_empty

    @property
    def _may_trace(self) -> bool:
        budget = self._budget
        return self._traced < (budget.traced_for_ids if self._has_work else budget.traced)

    def _judge(self, call: TracedCall, fields: Sequence[Field]) -> Outcome:
        key = self._key(call, fields)
        if key not in self._parts and self._may_trace:
            part = self._cut(call, fields)
            return self._outcome(part, call, fields) if part else "odd"
        if key in self._parts:
            part = self._parts[key]
            return self._outcome(part, call, fields) if part else "untested"
        # A graph for other shapes proves nothing, but it often computes the same ids.
        with suppress(Exception):
            if (part := self._latest) and part.id_uses:
                if not _strays(part, part.read(call.leaves())) <= self._accepted:
                    return "odd"
        return "untested"

    def _outcome(self, part: DataPart, call: TracedCall, fields: Sequence[Field]) -> Outcome:
        if part.is_empty:
            return "fixed"
        try:
            reading = part.read(call.leaves())
        except Exception:  # as the step itself will
            return "odd"
        if not _strays(part, reading) <= self._accepted:
            return "odd"
        if not reading.fields:
            return "fixed"
        novel = self._passed.judge((*_shapes(fields), *reading.fields))
        return "seen" if novel == "seen" else "varied" if novel == "variant" else "odd"

    def _cut(self, call: TracedCall, fields: Sequence[Field]) -> DataPart | None:
        with self._recorder.paused(False):
            graph = call.cut()
        if graph is None:
            return None
        self._traced += graph.size if self._latest else 0
        recorded = (tensor.op for tensor in self._recorder.outputs if tensor.op)
        self._latest = DataPart(graph, recorded, fields)
        self._parts[self._key(call, fields)] = self._latest
        return self._latest

    def _key(self, call: TracedCall, fields: Sequence[Field]) -> Hashable:
        """Options take time to gather, which a step with nothing to test is spared."""
        return call.options() if self._has_work else (), _shapes(fields)


def _shapes(fields: Sequence[Field]) -> tuple[Field, ...]:
    return tuple(Field(field.key, field.shape, field.dtype) for field in fields)


def _strays(part: DataPart, reading: Reading) -> set[tuple[int, int, str]]:
    limits = [use.limit for use in part.id_uses]
    return {
        (number, limits[number], kind)
        for number, ids in reading.strays.items()
        for kind in kinds_of_stray(ids, limits[number])
    }


def _with_ids(op: Op, ids: Ids) -> Op:
    return replace(
        op, inputs=tuple(replace(t, ids=ids) if t is op.id_input else t for t in op.inputs)
    )
