"""The part of a traced step that depends on no weight, in terms that know no framework."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dryfit.evidence.data import Field
from dryfit.evidence.graph import VOID_IDS, Ids, Op, Shape
from dryfit.tracing.graph import arrays

Run = Callable[[list[Any]], Sequence[Any]]


@dataclass(eq=False)
class Node:
    run: Run | None  # None for one of the step's arguments
    inputs: Sequence[Value] = ()
    fed: bool = True  # depends on the data


class Value(NamedTuple):
    node: Node
    slot: int = 0


@dataclass(frozen=True)
class IdUse:
    """Ids that must lie in 0..limit-1."""

    ids: Value
    shape: Shape
    limit: int
    op: Op | None = None  # what to warn of, if the framework accepts others without a word


class DataGraph:
    """An adapter adds each operation whose inputs are all in here, and says which matter."""

    def __init__(self, size: int = 0, compile: Callable[[Run], Run] = lambda run: run) -> None:
        self.size = size  # the number of operations in the whole step
        self.compile = compile
        self.nodes: list[Node] = []
        self.arguments: dict[Node, int] = {}  # with their positions among the step's leaves
        self.id_uses: list[IdUse] = []
        self.masked: list[Value] = []  # their shapes depend on values
        self.sizes: list[Value] = []  # their values become shapes
        self.conditions: list[Value] = []  # of branches and assertions
        self.compared: set[Node] = set()  # with something other than zero
        self.follows_a_counter = False  # a position or a size comes of one, which replay stops

    def argument(self, position: int) -> Value:
        node = Node(None)
        self.arguments[node] = position
        return Value(node)

    def add(self, run: Run, inputs: Sequence[Value], outputs: int) -> list[Value]:
        self.nodes.append(Node(run, inputs, any(value.node.fed for value in inputs)))
        return [Value(self.nodes[-1], slot) for slot in range(outputs)]

    def constant(self, make: Callable[[], Any]) -> Value:
        return self.add(lambda _: [make()], (), 1)[0]


class Reading(NamedTuple):
    """What one batch makes of a step's data-only part."""

    strays: dict[int, Ids]  # by the number of each use whose ids are out of range
    fields: tuple[Field, ...]  # the shapes and conditions that depend on values


class DataPart:
    """As much of a `DataGraph` as feeds an index, a mask, a shape or a condition."""

    def __init__(self, graph: DataGraph, recorded: Iterable[Op], fields: Sequence[Field]) -> None:
        whole_numbers = {field.key for field in fields if field.ids}
        self.id_uses = [*_computed_ids(graph, recorded, whole_numbers)]
        self._groups = [[use.ids for use in self.id_uses]] + [
            [value for value in dict.fromkeys(group) if value.node.fed]
            for group in (graph.masked, graph.sizes, graph.conditions)
        ]
        needed = _ancestors(value for group in self._groups for value in group)
        self._nodes = [node for node in graph.nodes if node in needed]
        self._arguments = [node for node in graph.arguments if node in needed]
        self.positions = [graph.arguments[node] for node in self._arguments]
        self.follows_a_counter = graph.follows_a_counter
        self._run = graph.compile(self._evaluate)

    @property
    def is_empty(self) -> bool:
        return not self.positions

    def read(self, leaves: Sequence[Any]) -> Reading:
        made = iter(self._run([leaves[position] for position in self.positions]))
        ids, masked, sizes, conditions = ([next(made) for _ in group] for group in self._groups)
        spans = enumerate(zip(map(arrays.ids_of, ids), self.id_uses, strict=True))
        strays = {n: span for n, (span, use) in spans if span and span.outside(use.limit)}
        shapes = [*map(arrays.shape_of, masked), *map(_numbers, sizes)]
        fields = [Field("size", shape, "") for shape in shapes]
        fields += [Field(str(_numbers(condition)), (), "") for condition in conditions]
        return Reading(strays, tuple(fields))

    def ids(self, leaves: Sequence[Any], use: int) -> Any:
        return arrays.values_of(self._run([leaves[position] for position in self.positions])[use])

    def _evaluate(self, given: list[Any]) -> list[Any]:
        made: dict[Node, Sequence[Any]] = {
            node: [array] for node, array in zip(self._arguments, given, strict=True)
        }
        for node in self._nodes:
            assert node.run is not None
            made[node] = node.run([made[source][slot] for source, slot in node.inputs])
        return [made[node][slot] for group in self._groups for node, slot in group]


def kinds_of_stray(ids: Ids, limit: int) -> set[str]:
    """A framework may accept one kind and refuse another."""
    return {str(n) if n in VOID_IDS else "high" if n > 0 else "low" for n in ids.outside(limit)}


def _computed_ids(graph: DataGraph, recorded: Iterable[Op], keys: set[str]) -> Iterator[IdUse]:
    """Ids that are a field of the batch, unchanged, are left to `IdLimits`, which costs nothing."""
    ops: defaultdict[tuple[int, int], list[Op]] = defaultdict(list)
    for op in dict.fromkeys(recorded):
        if op.attrs.has_limit and not op.id_input.learned:
            ops[op.attrs.limit, math.prod(op.id_input.shape)].append(op)
    uses: defaultdict[tuple[int, int], list[IdUse]] = defaultdict(list)
    for use in graph.id_uses:
        if use.ids.node.fed:
            uses[use.limit, math.prod(use.shape)].append(use)
    for kind, alike in uses.items():
        named = ops[kind]
        are_fields = all(op.id_input.whole and op.id_input.source in keys for op in named)
        if are_fields and len(named) >= len(alike):
            continue
        for n, use in enumerate(alike):
            is_paired = len(named) == len(alike) or (named and use.op is None)
            found = named[min(n, len(named) - 1)] if is_paired else use.op
            # A script that compares its ids with something is masking the odd ones on purpose.
            is_screened = any(node.fed for node in graph.compared & _ancestors([use.ids]))
            yield replace(use, op=None if is_screened else found)


def _ancestors(values: Iterable[Value]) -> set[Node]:
    found: set[Node] = set()
    pending = [value.node for value in values]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [value.node for value in node.inputs]
    return found


def _numbers(array: Any) -> Shape:
    return tuple(map(int, arrays.values_of(array).reshape(-1).tolist()))
