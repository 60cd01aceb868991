"""One failure with all that is known around it, and the questions that the rules ask of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.datasets import Dataset, relevant
from dryfit.evidence import cells, messages
from dryfit.evidence.attributes import Loss, Other
from dryfit.evidence.data import Batch, Origins
from dryfit.evidence.graph import Op, Place, Tensor
from dryfit.evidence.run import Failure, NonFinite, Tested, Trace
from dryfit.findings import Location
from dryfit.lineage.axes import Axis, Trail, follow, is_batch
from dryfit.lineage.history import ancestors, layer_key, operations
from dryfit.lineage.mismatch import Mismatch, find_mismatch
from dryfit.source import flow
from dryfit.source.locate import Lines
from dryfit.source.operands import operands_of
from dryfit.source.project import Project
from dryfit.source.sizes import Size
from dryfit.system import paths
from dryfit.wording import shape_text

_WEIGHING = ("mul", "masked_fill", "where")


@dataclass
class Case:
    failure: Failure
    project: Project = field(default_factory=lambda: Project({}))
    datasets: Callable[[], Mapping[int, Dataset]] = dict
    folder: str = ""  # paths under it are shown relative to it
    tested: Tested | None = None  # for the error that ended the run
    # Where nothing raised: the step's trace, and the output of the operation in question.
    trace: Trace | None = None
    output: Tensor | None = None
    troubles: list[str] = field(default_factory=list)  # rules that failed, for `not_covered`
    non_finite: NonFinite | None = None
    origins: Origins | None = None  # of the failing feed's samples
    passed: Sequence[Trace] = ()  # a step for each way through the code that has passed
    # What `measures` has worked out so far.
    data_sizes: dict[int, Size] = field(default_factory=dict, init=False)
    agreements: list[tuple[Size, Size]] | None = field(default=None, init=False)

    @property
    def op(self) -> Op | None:
        return self.failure.op

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.op.inputs if self.op else ()

    @cached_property
    def follows_a_step(self) -> bool:
        """Whether earlier steps passed through the same layers, and not only through others."""
        if self.failure.moment.number == 0 or self.op is None or not self.passed:
            return self.failure.moment.number > 0
        ops = [tensor.op for trace in self.passed for tensor in trace.outputs if tensor.op]
        if self.failure.moment.step == 0 and self.failure.moment.number == 1:
            if self.op.kind == "loss" and not any(op.kind == "loss" for op in ops):
                return False  # the model was only called once, as to size its lazy layers
        ran = _layers(ops)
        return not ran or _layers([self.op, *operations(*self.inputs)]) <= ran

    def twins_of(self, op: Op, *, by_layer: bool = False) -> list[Op] | None:
        """The same operation in the steps that passed; None if none was traced.

        It is that of the same line, or with `by_layer` of the same layer wherever it was called.
        """
        ops = [tensor.op for trace in self.passed for tensor in trace.outputs if tensor.op]
        if not op.at or op.kind == "assign" or not any(other.at for other in ops):
            return None
        alike = (o for o in ops if (o.name, layer_key(o)) == (op.name, layer_key(op)))
        return [o for o in alike if o.at[:1] == op.at[:1] or (by_layer and op.is_built_in)]

    @property
    def has_passed(self) -> bool:
        """Whether the failing operation itself has passed, as far as the traces show."""
        return self.follows_a_step and (self.op is None or self.twins_of(self.op) != [])

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.project, self.failure)

    @property
    def batch(self) -> Batch:
        return self.failure.batch or Batch(())

    @cached_property
    def dataset(self) -> Dataset:
        return relevant(self.datasets(), self.failure.batch)

    @cached_property
    def mismatch(self) -> Mismatch | None:
        return find_mismatch(self.op) if self.op and self.may_be_about_shapes else None

    @property
    def may_be_about_shapes(self) -> bool:
        return not messages.rules_out_shapes(self.failure.error, self.failure.message)

    @cached_property
    def is_about_shapes(self) -> bool:
        """The error must say so. A mismatch in dryfit's model of the operator is not enough."""
        op, message = self.op, self.failure.message
        if not self.may_be_about_shapes:
            return False
        if self.failure.size_check or (op and messages.parts_expected(message)):
            return True
        if op and (op.get(Other).asserts or op.kind == "signature"):
            return True
        if self.mismatch is not None and messages.numbers_in(message):
            return True
        has_arrays = op or self.failure.stage == "sample" or messages.shapes_in(message)
        return bool(has_arrays) and messages.mentions_shapes(message)

    @cached_property
    def pairs(self) -> list[tuple[Trail, Trail]]:
        """The trails of each two axes that disagree."""
        mismatch = self.mismatch
        if mismatch is None or mismatch.right is None or mismatch.kind != "axes":
            return []
        left, right = mismatch.left, mismatch.right
        return [(follow(Axis(left, i)), follow(Axis(right, j))) for i, j in mismatch.pairs]

    def sides(self) -> Iterator[tuple[Trail, Trail]]:
        """Each pair of trails both ways round, for rules that look for one kind of side."""
        for left, right in self.pairs:
            yield left, right
            yield right, left

    @cached_property
    def scored(self) -> tuple[Tensor, Tensor] | None:
        """The prediction and the target, where the mismatch is between those two."""
        mismatch, op = self.mismatch, self.op
        if mismatch is None or op is None or mismatch.right is None or mismatch.is_declared:
            return None
        if op.kind == "loss":
            return (mismatch.left, mismatch.right) if mismatch.right is op.inputs[1] else None
        pair = sorted((mismatch.left, mismatch.right), key=lambda tensor: not tensor.learned)
        is_target = not pair[1].learned and (pair[1].fed or pair[1].op is None or not op.layer)
        compares = op.kind in ("elementwise", "other") and pair[0].learned and is_target
        if op.name.startswith(_WEIGHING) and pair[1].shape == pair[0].shape[:-1]:
            return None  # one weight or mask for each row, which is no target
        # Adding a layer's own input to its output is a skip connection, and compares nothing.
        is_a_skip = op.name.rstrip("_") == "add" and pair[1] in ancestors(pair[0])
        return (pair[0], pair[1]) if compares and not is_a_skip else None

    @cached_property
    def misfit_head(self) -> tuple[Trail, int] | None:
        """The axis of the outputs and the target's number of columns, where only those differ."""
        if self.op is None or self.scored is None:
            return None
        scores, target = self.scored
        if scores.ndim == target.ndim > 1 and len(self.pairs) == 1:
            head, columns = next(pair for pair in self.sides() if pair[0].tensor is scores)
            is_head = head.ending == "made" or head.axis.index == scores.ndim - 1
            if is_head and head.ending != "data" and not self.counts_samples(head):
                return head, columns.size
        elif scores.shape and target.shape == scores.shape[:-1]:
            head = follow(Axis(scores, scores.ndim - 1))
            if head.size > 1 and head.ending == "made" and self.op.get(Loss).wants != "ids":
                return head, 1
        return None

    def counts_samples(self, trail: Trail) -> bool:
        """Whether an axis is the batch axis, even in a tensor that came from no known loader."""
        origin = trail.origin
        given = trail.ending in ("given", "unknown") and origin.index == 0
        return is_batch(trail) or (given and trail.size == origin.size == self.batch.size)

    @cached_property
    def _texts(self) -> tuple[str, ...]:
        op = self.op
        if self.failure.error or op is None or not op.at or op.library or len(op.inputs) != 2:
            return self.failure.texts
        return operands_of(self.project, op.at[0], op.name)

    def text(self, tensor: Tensor) -> str | None:
        """The source of an operand of the failing line."""
        found = (t for t, given in zip(self._texts, self.inputs, strict=False) if given is tensor)
        return next(found, None) or None

    def name(self, tensor: Tensor) -> str:
        if text := self.text(tensor):
            return f"`{text}`"
        if self.scored is not None and tensor in self.scored:
            return "the output" if tensor is self.scored[0] else "the target"
        if tensor.source or tensor.role == "data":
            return words.data_key(tensor.source or tensor.name)
        if tensor.role == "parameter":
            return "the weight"
        if len(self.inputs) < 2:
            return "the input"
        return "the first operand" if tensor is self.inputs[0] else "the other operand"

    def shown(self, tensor: Tensor) -> str:
        return f"{self.name(tensor)} is {shape_text(tensor.shape)}"

    def path(self, file: str) -> str:
        return paths.shown(file, self.folder) if self.folder else file

    def location(self, place: Place) -> Location:
        cell, line = cells.spot_of(self.project.files.get(place.file, ""), place.line)
        return Location(self.path(place.file), line, cell)

    def where(self, place: Place) -> str:
        return str(self.location(place))

    @property
    def raised_at(self) -> Place | None:
        return next(iter(self.failure.at or (self.op.at if self.op else ())), None)

    def flow_of(self, tensor: Tensor) -> Iterator[flow.Reached]:
        """What the source says that an operand is computed from."""
        return self.lines.flow_of(self.text(tensor))

    @property
    def sources(self) -> dict[str, str]:
        """The text of each file or cell, by `Location.unit`."""
        found: dict[str, str] = {}
        for file, text in self.project.files.items():
            parts: Mapping[Any, str] = cells.split(text) or {None: text}
            found |= {Location(self.path(file), 1, cell).unit: code for cell, code in parts.items()}
        return found


def _layers(ops: Iterable[Op]) -> set[object]:
    """Those with weights of their own."""
    sized = (op for op in ops if op.attrs.makes is not None and op.is_built_in)
    return {layer_key(op) for op in sized if op.layer}
