"""Turn an exception into evidence."""

from __future__ import annotations

import dataclasses
import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any

from dryfit.evidence import messages
from dryfit.evidence.attributes import Join
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Op, Shape, Stack
from dryfit.evidence.plan import Budget, timer
from dryfit.evidence.run import Failure, Moment, Phase, Stage
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.failure import expression, frame_values, stored_shapes
from dryfit.tracing.failure.error_notes import (
    Frames,
    Note,
    chain,
    joined_frames,
    note_on,
)
from dryfit.tracing.failure.id_names import id_names
from dryfit.tracing.failure.numpy_history import with_history
from dryfit.tracing.failure.size_checks import failed_size_check
from dryfit.tracing.graph.operator_kinds import plain
from dryfit.tracing.graph.recorder import Call, Recorder
from dryfit.tracing.graph.scopes import scopes_of
from dryfit.tracing.output import Output
from dryfit.tracing.steps import Step, Steps

Extractor = Callable[[list[FrameType]], Call | None]

_MOST_FILES = 20_000
_MOST_HEADERS = 256
_SPLITS = ("split", "splitv", "chunk", "unbind", "unpack")


class Failures:
    def __init__(
        self, output: Output, recorder: Recorder, steps: Steps, files: OpenedFiles, budget: Budget
    ) -> None:
        self.extractors: list[Extractor] = []
        self.on_error: Callable[[BaseException], None] = lambda _: None  # it may yet be caught
        self._output, self._recorder, self._steps = output, recorder, steps
        self._files, self._budget = files, budget

    def blame(self, error: BaseException, call: Call, *, fallback: bool = False) -> None:
        """Name the operation that raised. The innermost hook speaks first, and wins."""
        recorder, note = self._recorder, note_on(error)
        self.on_error(error)
        with self._output.bookkeeping("describing a failed operation"):
            if fallback:
                note.fallback = note.fallback or recorder.op(call)
            else:
                note.op = note.op or recorder.op(call)
            note.delivery = note.delivery or recorder.unclaimed(call.inputs)
        step = self._steps.current
        if step is not None and step.trains and not step.differentiated and not step.over:
            if not messages.rules_out_shapes(type(error).__name__, str(error)):
                step.error = error

    def capture(self, error: BaseException, step: Step | None) -> Failure:
        self._recorder.catch_up()
        with self._recorder.paused():
            links = list(chain(error))
            notes = [note_on(link) for link in links]
            failure = _first(notes, "captured") or self.describe(links)
            return self._in_context(failure, notes, step, error)

    def capture_last(self, error: BaseException, step: Step | None) -> Failure:
        """The error that ends the script is reported even if dryfit fails to describe it."""
        with self._output.bookkeeping("describing the script's error"):
            return self.capture(error, step)
        text, faithful = "".join(traceback.format_exception(error)), self._steps.faithful
        return Failure(type(error).__name__, str(error), text, settled=faithful, faithful=faithful)

    def describe(self, links: list[BaseException]) -> Failure:
        """What can be said from the exception alone, as a worker process can."""
        notes = [note_on(link) for link in links]
        stack, read_at = joined_frames(links), self._files.read_at
        at, library = frames.locate((frame, line) for frame, line, _ in stack)
        in_graph = _first(notes, "at")
        root = next((e for e in links[::-1] if type(e).__name__[0] != "_"), links[0])
        message = messages.gist(getattr(root, "message", None) or str(root))
        source = None if in_graph else _user_expression(stack)
        op = _first(notes[::-1], "op")
        if op is None:
            call = self._extract([frame for frame, _, _ in stack])
            fallback = _first(notes[::-1], "fallback")
            if call is None and source is not None and (fallback is None or not source.below):
                opened = _first(notes, "files") or tuple(self._files.recent)
                with self._files.collecting():
                    call = expression.call_from_source(
                        dataclasses.replace(source, files=opened), message
                    )
            op = self._located(call, at, library, fallback) if call else fallback
            if call is not None and notes[0].delivery is None:
                notes[0].delivery = self._recorder.unclaimed(call.inputs)
        op, texts = op or self._unpacked_parts(message, at), tuple[str, ...]()
        if source and op:
            nodes = expression.operand_nodes(source, op, self._recorder)
            pairs = zip(op.inputs, nodes, strict=True)
            inputs = tuple(with_history(*pair, source.frame, self._recorder) for pair in pairs)
            op = op if inputs == op.inputs else dataclasses.replace(op, inputs=inputs)
            texts = tuple(map(expression.text_of, nodes))
        step = self._steps.current
        loose = step is not None and step.delivery.feed is None
        given = [frame_values.describe(k, a, op) for note in notes for k, a in note.arrays.items()]
        size_check = "" if in_graph else failed_size_check(stack)
        return Failure(
            error=type(root).__name__,
            message=message or (size_check and f"a size check failed: {size_check}"),
            size_check=size_check,
            id_names=id_names((frame for frame, _, _ in stack), op),
            at=in_graph or at,
            op=op,
            texts=texts,
            library=library,
            scoring=_first(notes, "scoring") or "",
            chosen_at=_first(notes, "chosen_at") or (),
            read_at=read_at,
            scopes=() if in_graph else scopes_of(stack),
            latest=next((t for t in reversed(self._recorder.outputs) if t.learned), None),
            variables=(
                *frame_values.variables(
                    (frame for frame, _, _ in stack),
                    op,
                    self._budget.variable_search * loose,
                ),
                *given,
            ),
        )

    def _unpacked_parts(self, message: str, at: Stack) -> Op | None:
        """The split that has just given more or fewer parts than there are names for."""
        op = next((tensor.op for tensor in self._recorder.outputs[-1:]), None)
        is_a_split = op is not None and plain(op.name) in _SPLITS and op.at == at
        return op if is_a_split and messages.parts_expected(message) else None

    def _extract(self, stack: list[FrameType]) -> Call | None:
        for extractor in self.extractors:
            with suppress(Exception):  # the operands of a failed call can be anything
                if (call := extractor(stack)) is not None:
                    return call
        return None

    def _located(self, call: Call, at: Stack, library: Any, enclosing: Op | None) -> Op:
        layer = enclosing.layer if enclosing else None
        op = self._recorder.op(call)
        return dataclasses.replace(op, at=at, library=library, layer=layer)

    def _in_context(
        self, failure: Failure, notes: list[Note], step: Step | None, error: BaseException
    ) -> Failure:
        steps = self._steps
        own: Delivery | None = _first(notes, "delivery") or self._next_in_hand(error, step)
        if own is not None and step is not None and own is step.delivery:
            own = None
        stage: Stage = _first(notes, "stage") or self._stage(step, own)
        delivery = own or (step.delivery if step and stage == "step" else None)
        moment = self._moment(_first(notes, "phase") or _phase_of(failure, step), stage, own, step)
        in_data = stage in ("sample", "batching") or own is not None
        real_step = stage == "step" and step is not None and not (step.replayed or step.guessed)
        recent = tuple(self._files.recent)[-_MOST_FILES:]
        files = _first(notes, "files") or recent
        return dataclasses.replace(
            failure,
            traceback=_traceback_text(error),
            at=failure.at or frames.locate((f, n) for f, n, _ in joined_frames([error]))[0],
            moment=moment,
            stage=stage,
            batch=delivery.batch if delivery else None,
            files=files,
            lookalikes=self._lookalikes(failure.op, files) if stage != "batching" else (),
            stored=self._stored(delivery.batch.rows if delivery else ()),
            settled=steps.faithful or in_data or real_step,
            faithful=steps.faithful,
        )

    def _next_in_hand(self, error: BaseException, step: Step | None) -> Delivery | None:
        """The batch after the step's own, if the failing frames hold it: no model has had it."""
        feed = step.delivery.feed if step else None
        if step is None or feed is None or step.error is not None:
            return None
        stack = (frame for frame, _, _ in joined_frames([error]))
        held = (self._recorder.unclaimed([a]) for _, a in frame_values.named_arrays(stack))
        following = ((step.delivery.epoch, (step.delivery.position or 0) + 1), (feed.epoch, 0))
        later = (d for d in held if d and d.feed is feed and d.epoch == feed.epoch)
        return next((d for d in later if (d.epoch, d.position) in following), None)

    def _stored(self, rows: Sequence[Row]) -> dict[str, Shape]:
        paired = [file for row in rows if len(row.files) > 1 for file in row.files]
        with self._files.collecting():
            shapes = {file: stored_shapes.stored_shape(file) for file in paired[:_MOST_HEADERS]}
        return {file: shape for file, shape in shapes.items() if shape is not None}

    def _lookalikes(self, op: Op | None, files: tuple[str, ...]) -> tuple[Row, ...]:
        if op is None or not op.get(Join).stacks or not op.inputs or len(op.inputs) != len(files):
            return ()
        opened = self._files
        parents = {os.path.dirname(os.path.dirname(file)) for file in files}
        folders = [folder for folder in opened.folders if os.path.dirname(folder) in parents]
        with opened.collecting():
            return tuple(
                stored_shapes.lookalikes(
                    files,
                    [tensor.shape for tensor in op.inputs],
                    folders,
                    timer(self._budget.header_search, self._steps.now),
                )
            )

    def _stage(self, step: Step | None, own: Delivery | None) -> Stage:
        if own is not None:
            return "step"
        if step is None or (step.over and step.error is None):
            return "outside"
        return "step"

    def _moment(
        self, phase: Phase | None, stage: Stage, own: Delivery | None, step: Step | None
    ) -> Moment:
        steps = self._steps
        if own is not None:
            return steps.moment(phase or (own.feed and own.feed.phase) or "train", own)
        if stage == "step" and step is not None and phase is None:
            return step.moment
        now = steps.moment(phase or ("epoch-end" if steps.count else "build"), None)
        return dataclasses.replace(now, step=None)


def _phase_of(failure: Failure, step: Step | None) -> Phase | None:
    """Where it is not that of the latest step."""
    if failure.op is not None and failure.op.kind == "checkpoint":
        return "load"
    if step is None or not step.is_a_rollout or step.moment.phase == "train":
        return None
    called = step.delivery.batch.given_at
    is_inside = failure.at[-len(called) :] == called or (failure.op and failure.op.layer)
    return None if is_inside else "train"


def _first(notes: list[Note], name: str) -> Any:
    return next(filter(None, (getattr(note, name) for note in notes)), None)


def _user_expression(stack: Frames) -> expression.Expression | None:
    below: list[FrameType] = []
    for frame, line, lasti in stack:
        owner = frames.owner_of(frame.f_code.co_filename)
        if owner == "user":
            return expression.expression_at(frame, line, lasti, below)
        if (frame.f_code.co_filename, line) in frames.generated_lines:
            return None
        if owner != "runtime":
            below.insert(0, frame)
    return None


def _traceback_text(error: BaseException) -> str:
    """The traceback as Python would print it had dryfit's wrappers not been there."""
    summary = traceback.TracebackException.from_exception(error)
    pending = [summary]
    while pending:
        link = pending.pop()
        link.stack[:] = [frame for frame in link.stack if not frames.is_own(frame.filename)]
        pending += filter(None, (link.__cause__, link.__context__))
    return "".join(summary.format())
