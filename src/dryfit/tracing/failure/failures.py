"""Turn an exception into evidence."""

from __future__ import annotations

import dataclasses
import os
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import TYPE_CHECKING, Any

from dryfit.evidence import messages
from dryfit.evidence.attributes import Join
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Op, Stack
from dryfit.evidence.plan import timer
from dryfit.evidence.run import Failure, Moment, Phase, Stage, Swallowed
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery
from dryfit.tracing.failure import expression, frame_values, stored_shapes
from dryfit.tracing.failure.error_notes import (
    Frames,
    Note,
    all_frames,
    chain,
    joined_frames,
    note_on,
)
from dryfit.tracing.graph.recorder import Call

if TYPE_CHECKING:
    from dryfit.tracing.session import Session
    from dryfit.tracing.steps import Step

Extractor = Callable[[list[FrameType]], Call | None]

_MOST_SITES = 10
_MOST_FILES = 20_000


class Failures:
    def __init__(self, session: Session) -> None:
        self.extractors: list[Extractor] = []
        self.aborted: Counter[str] = Counter()
        self._probed: Counter[type] = Counter()
        self.reported: set[str] = set()
        self._session = session

    def blame(self, error: BaseException, call: Call, *, fallback: bool = False) -> None:
        """Name the operation that raised. The innermost hook speaks first, and wins."""
        recorder, note = self._session.recorder, note_on(error)
        with self._session.bookkeeping("describing a failed operation"):
            if fallback:
                note.fallback = note.fallback or recorder.op(call)
            else:
                note.op = note.op or recorder.op(call)
            note.delivery = note.delivery or recorder.unclaimed(call.inputs)
        step = self._session.steps.current
        if step is not None and step.trains and not step.differentiated and not step.over:
            if not messages.rules_out_shapes(type(error).__name__, str(error)):
                step.error = error

    def has_repeated(self, error: Exception) -> bool:
        """Whether a script that catches errors has met this one often enough to stop probing it."""
        self._probed[type(error)] += 1
        return self._probed[type(error)] > _MOST_SITES and not self._session.plan.real

    def probe(self, error: BaseException, rerun: Callable[[], object]) -> None:
        """Run a failed step again with tracing on, and keep that failure as the error's twin."""
        session = self._session
        if session.plan.real and not session.ending:
            note_on(error).reruns.append(rerun)  # the script may yet catch the error
            return
        session.probing = True
        session.managed += 1
        try:
            with session.recorder.paused(False), session.recording():
                rerun()
        except Exception as twin:
            twin.__context__ = None if twin.__context__ is error else twin.__context__
            if _may_be_twin(twin, strictly=session.plan.real):
                note_on(error).twin = twin
        finally:
            session.managed -= 1
            session.probing = False

    def swallowed(self, step: Step) -> None:
        error = step.error
        if error is None or not step.trains or self._session.plan.real:
            return
        stack = frames.locate((f, line) for f, line, _ in all_frames(error))[0]
        site = f"{type(error).__name__} at {stack[:1]}"
        self.aborted[site] += 1
        # A model called once on made-up input is being probed, not trained.
        surely_a_step = step.over or step.delivery.feed is not None or self.aborted[site] > 1
        if surely_a_step and site not in self.reported and len(self.reported) < _MOST_SITES:
            self.reported.add(site)
            with self._session.bookkeeping("describing an error that the script caught"):
                first = self._session.steps.training <= self.aborted[site]
                self._session.write_with_sources(Swallowed(self.capture(error, step), site, first))

    def capture(self, error: BaseException, step: Step | None) -> Failure:
        with self._session.recorder.paused():
            links = list(chain(error))
            notes = [note_on(link) for link in links]
            failure = _first(notes, "captured") or self.describe(links)
            return self._in_context(failure, notes, step, error)

    def capture_last(self, error: BaseException, step: Step | None) -> Failure:
        """The error that ends the script is reported even if dryfit fails to describe it."""
        with self._session.bookkeeping("describing the script's error"):
            return self.capture(error, step)
        text, faithful = "".join(traceback.format_exception(error)), self._session.steps.faithful
        return Failure(type(error).__name__, str(error), text, settled=faithful, faithful=faithful)

    def describe(self, links: list[BaseException]) -> Failure:
        """What can be said from the exception alone, as a worker process can."""
        notes = [note_on(link) for link in links]
        stack, read_at = joined_frames(links), self._session.files.read_at
        at, library = frames.locate((frame, line) for frame, line, _ in stack)
        root = next((e for e in links[::-1] if type(e).__name__[0] != "_"), links[0])
        message = messages.gist(getattr(root, "message", None) or str(root))
        source = _user_expression(stack)
        op = _first(notes[::-1], "op")
        if op is None:
            call = self._extract([frame for frame, _, _ in stack])
            fallback = _first(notes[::-1], "fallback")
            if call is None and source is not None and (fallback is None or not source.below):
                opened = _first(notes, "files") or tuple(self._session.files.recent)
                with self._session.files.collecting():
                    call = expression.call_from_source(
                        dataclasses.replace(source, files=opened), message
                    )
            op = self._located(call, at, library, fallback) if call else fallback
            if call is not None and notes[0].delivery is None:
                notes[0].delivery = self._session.recorder.unclaimed(call.inputs)
        texts = (
            expression.operand_texts(source, op, self._session.recorder) if source and op else ()
        )
        step = self._session.steps.current
        loose = step is not None and step.delivery.feed is None and not self._session.plan.real
        given = [frame_values.describe(k, a, op) for note in notes for k, a in note.arrays.items()]
        return Failure(
            error=type(root).__name__,
            message=message,
            at=at,
            op=op,
            texts=texts,
            code=source.code if source else "",
            library=library,
            scoring=_first(notes, "scoring") or "",
            chosen_at=_first(notes, "chosen_at") or (),
            read_at=read_at,
            variables=(
                *frame_values.variables(
                    (frame for frame, _, _ in stack),
                    op,
                    self._session.plan.budget.variable_search * loose,
                ),
                *given,
            ),
        )

    def _extract(self, stack: list[FrameType]) -> Call | None:
        for extractor in self.extractors:
            with suppress(Exception):  # the operands of a failed call can be anything
                if (call := extractor(stack)) is not None:
                    return call
        return None

    def _located(self, call: Call, at: Stack, library: Any, enclosing: Op | None) -> Op:
        layer = enclosing.layer if enclosing else None
        op = self._session.recorder.op(call)
        return dataclasses.replace(op, at=at, library=library, layer=layer)

    def _in_context(
        self, failure: Failure, notes: list[Note], step: Step | None, error: BaseException
    ) -> Failure:
        steps = self._session.steps
        own: Delivery | None = _first(notes, "delivery")
        if own is not None and step is not None and own is step.delivery:
            own = None
        stage: Stage = _first(notes, "stage") or self._stage(step, own)
        delivery = own or (step.delivery if step and stage == "step" else None)
        loading = failure.op is not None and failure.op.kind == "checkpoint"
        moment = self._moment(
            _first(notes, "phase") or ("load" if loading else None), stage, own, step
        )
        in_data = stage in ("sample", "batching") or own is not None
        real_step = stage == "step" and step is not None and not step.replayed
        recent = tuple(self._session.files.recent)[-_MOST_FILES:]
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
            settled=steps.faithful or in_data or real_step,
            faithful=steps.faithful,
        )

    def _lookalikes(self, op: Op | None, files: tuple[str, ...]) -> tuple[Row, ...]:
        if op is None or not op.get(Join).stacks or not op.inputs or len(op.inputs) != len(files):
            return ()
        opened = self._session.files
        parents = {os.path.dirname(os.path.dirname(file)) for file in files}
        folders = [folder for folder in opened.folders if os.path.dirname(folder) in parents]
        with opened.collecting():
            return tuple(
                stored_shapes.lookalikes(
                    files,
                    [tensor.shape for tensor in op.inputs],
                    folders,
                    timer(self._session.plan.budget.header_search, self._session.now),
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
        steps = self._session.steps
        if own is not None:
            return steps.moment(phase or (own.feed and own.feed.phase) or "train", own)
        if stage == "step" and step is not None and phase is None:
            return step.moment
        now = steps.moment(phase or ("epoch-end" if steps.count else "build"), None)
        return dataclasses.replace(now, step=None)


def _may_be_twin(error: Exception, *, strictly: bool) -> bool:
    """A rerun outside the script's own contexts can fail for reasons of its own."""
    message = messages.gist(str(error))
    if messages.rules_out_shapes(type(error).__name__, message) or "replica context" in message:
        return False
    return not strictly or messages.mentions_shapes(message) or note_on(error).op is not None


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
