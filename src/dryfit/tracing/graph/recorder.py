"""Build the graph of tensors and operations while the script computes."""

from __future__ import annotations

import dataclasses
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from dryfit.evidence.attributes import NO_ATTRS, Attrs
from dryfit.evidence.graph import Layer, Op, OpKind, Shape, Stack, Tensor
from dryfit.patching.briefly import Briefly
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.graph import arrays
from dryfit.tracing.side_table import SideTable

# A trail may reach back this many steps. Without a bound, `total += loss` would keep every step.
_GENERATIONS = 3
_MOST_OPS = 20_000
_KEEPS_VALUES = frozenset({"copy", "reshape", "permute", "index"})


class Call(NamedTuple):
    """An adapter's translation of one call, with the framework's own arrays as inputs."""

    name: str
    kind: OpKind
    inputs: Sequence[Any]
    attrs: Attrs = NO_ATTRS
    at: Stack | None = None  # where it was called, if it is not running now


class Tracked(NamedTuple):
    tensor: Tensor
    delivery: Delivery | None
    step: int
    generation: int = 0


class _Thread(threading.local):
    def __init__(self) -> None:
        self.paused = 0
        self.layers: list[Layer | None] = []
        # Arrays that a framework may have swapped for placeholders of the same shape.
        self.stand_ins: list[Tracked] = []


class Recorder:
    """Maps live arrays to their `Tensor` in a side table, which holds no array alive."""

    def __init__(self, *, active: bool = True) -> None:
        """One that is not `active` records only where asked to, and reads no values as it does."""
        self.active = self._reads_ids = active
        self.in_whole_layer = False
        self.thread = _Thread()
        self.step = 0
        self.outputs: list[Tensor] = []
        # Each may know an array that no recorded operation made, such as a weight.
        self.recognisers: list[Callable[[Any], Tensor | None]] = []
        self._entries: SideTable[Tracked] = SideTable()
        self.on_limit: Callable[[Op], None] = lambda _: None
        # For an adapter that keeps its own stack of layers, and records operations late.
        self.running_layer: Callable[[], Layer | None] = lambda: None
        self.catch_up: Callable[[], None] = lambda: None
        self.end_step: Callable[[], None] = lambda: None
        self._past_frames: Iterable[tuple[Any, int]] | None = None

    def paused(self, paused: bool = True) -> Briefly:
        return Briefly(self.thread, "paused", paused)

    def activated(self, active: bool = True) -> Briefly:
        return Briefly(self, "active", self.active or active)

    @contextmanager
    def whole_layer(self) -> Iterator[None]:
        """Inside a built-in layer that is recorded, and blamed, as one operation."""
        before, self.in_whole_layer = self.in_whole_layer, True
        try:
            with self.paused():
                yield
        finally:
            self.in_whole_layer = before

    @contextmanager
    def inside(self, layer: Layer | None) -> Iterator[None]:
        self.thread.layers.append(layer)
        try:
            yield
        finally:
            self.thread.layers.pop()

    def as_if_from(self, past_frames: Iterable[tuple[Any, int]]) -> Briefly:
        """Record one operation that ran earlier, under these frames."""
        return Briefly(self, "_past_frames", past_frames)

    def standing_in(self, values: Sequence[Any]) -> Briefly:
        known = [*filter(None, map(self.known, values))]
        return Briefly(self.thread, "stand_ins", known or self.thread.stand_ins)

    def known(self, array: Any) -> Tracked | None:
        return self._entries.get(array)

    def unclaimed(self, values: Sequence[Any]) -> Delivery | None:
        """The batch that these arrays come from, if no step has taken it yet."""
        entries = filter(None, map(self.known, values))
        return next((e.delivery for e in entries if e.delivery and not e.delivery.claimed), None)

    def bind(
        self, array: Any, tensor: Tensor, delivery: Delivery | None = None, generation: int = 0
    ) -> None:
        self._entries.set(array, Tracked(tensor, delivery, self.step, generation))

    def bind_like(self, array: Any, other: Any) -> None:
        self._entries.set(array, self.entry(other))

    def label(self, value: Any, delivery: Delivery | None, key: str = "batch") -> None:
        """Mark the arrays inside `value` as data."""
        ids = {field.key: field.ids for field in delivery.batch.fields} if delivery else {}
        for name, leaf in arrays.leaves(value, key):
            if arrays.is_array(leaf):
                shape, dtype = arrays.shape_of(leaf), arrays.dtype_of(leaf)
                tensor = Tensor(
                    shape, dtype, role="data", name=name, source=name, fed=True, ids=ids.get(name)
                )
                self.bind(leaf, tensor, delivery)

    def entry(self, array: Any) -> Tracked:
        """What is known of an array; a bare leaf if nothing is."""
        if isinstance(array, Tensor):
            return Tracked(array, None, self.step)
        found = self.known(array)
        if found is not None:
            return found
        for recognise in self.recognisers:
            if (tensor := recognise(array)) is not None:
                return Tracked(tensor, None, self.step)
        shape, dtype = arrays.shape_of(array), arrays.dtype_of(array)
        alike = [entry for entry in self.thread.stand_ins if entry.tensor.shape == shape]
        if len(alike) == 1 and shape:
            # A likeness of shape says nothing of the values.
            return alike[0]._replace(tensor=dataclasses.replace(alike[0].tensor, source=""))
        return Tracked(Tensor(shape, dtype), None, self.step)

    def op(self, call: Call) -> Op:
        """The operation for a call that has failed, with the ids that it was given."""
        self.catch_up()
        return self._op(call, [self.entry(array).tensor for array in call.inputs], reads_ids=True)

    def _op(self, call: Call, inputs: list[Tensor], *, reads_ids: bool) -> Op:
        if reads_ids and call.attrs.has_limit:
            inputs = _with_ids(call, inputs)
        stack = self._past_frames or frames.callers()
        at, library = frames.locate(stack) if call.at is None else (call.at, None)
        layer = self.thread.layers[-1] if self.thread.layers else self.running_layer()
        return Op(call.name, call.kind, tuple(inputs), call.attrs, at, layer, library)

    def record(self, call: Call, outputs: Sequence[Any]) -> None:
        entries = [self._aged(self.entry(array)) for array in call.inputs]
        op = self._op(call, [entry.tensor for entry in entries], reads_ids=self._reads_ids)
        generation = max((entry.generation for entry in entries), default=0)
        delivery = next((entry.delivery for entry in entries if entry.delivery), None)
        fed = any(tensor.fed for tensor in op.inputs)
        has_weights = op.attrs.makes is not None or op.attrs.learned
        learned = has_weights or any(tensor.learned for tensor in op.inputs)
        copied = op.inputs[0] if op.kind in _KEEPS_VALUES and op.inputs else Tensor(())
        for slot, array in enumerate(outputs):
            shape, dtype = arrays.shape_of(array), arrays.dtype_of(array)
            whole = copied.whole and (op.kind != "index" or _is_most_of(shape, copied.shape))
            tensor = Tensor(
                shape, dtype, op, slot, source=copied.source, whole=whole, fed=fed, learned=learned
            )
            self.bind(array, tensor, delivery, generation)
            if slot == 0 and len(self.outputs) < _MOST_OPS:
                self.outputs.append(tensor)
        if op.attrs.has_limit:
            self.on_limit(op)

    def _aged(self, entry: Tracked) -> Tracked:
        if entry.step == self.step and len(self.outputs) < _MOST_OPS:
            return entry
        if entry.generation < _GENERATIONS:
            return entry._replace(generation=entry.generation + 1)
        return Tracked(dataclasses.replace(entry.tensor, op=None), None, self.step)


def _is_most_of(part: Shape, whole: Shape) -> bool:
    return 2 * math.prod(part) > math.prod(whole)


def _with_ids(call: Call, inputs: list[Tensor]) -> list[Tensor]:
    position = int(call.kind == "loss")
    array = call.inputs[position]
    ids = None if isinstance(array, Tensor) else arrays.ids_of(array)
    if ids is not None:
        limit, allowed = call.attrs.limit, call.attrs.allowed
        rows = arrays.bad_rows(array, limit, allowed) if ids.outside(limit, allowed) else []
        inputs[position] = dataclasses.replace(inputs[position], ids=ids, bad_rows=tuple(rows))
    return inputs
