"""Note the operations of hollow steps cheaply, and record them only if they turn out to matter.

Recording an operation costs several times more than skipping it. It matters when a step fails, or
takes a path through the code that no step has taken.
"""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

from dryfit.frameworks.torch import private
from dryfit.tracing.policy.stopping_rule import work_of_skipping
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import identity

_EARLIER_STEPS = 2  # a state that is carried from step to step is followed this far back
_MOST_OPERATIONS = 10_000
_MOST_BYTES = 4 << 30  # nearly all of it never touched

Part = list[Any]  # frames, innermost first: the code and the instruction of each in turn


class Running(NamedTuple):
    """A call to a module, with the frames between it and the call around it."""

    module: Any
    frame: FrameType | None
    part: Part
    outer: Running | None


# How to record an operation, its arguments (the result comes last), and where and when it ran.
Noted = tuple[Callable[..., None], Any, Part, Running | None, int]


class _PastFrame(NamedTuple):
    f_code: CodeType


class Backlog:
    def __init__(self, session: Session) -> None:
        self.running: Running | None = None
        self.has_new_path = False
        self._session, self._recorder = session, session.recorder
        self._paths: set[Any] = set()
        self._current: list[Noted] = []
        self._earlier: deque[list[Noted]] = deque(maxlen=_EARLIER_STEPS)
        self._bytes = 0

    def frames_from(self, frame: FrameType | None) -> Part:
        """Out to the innermost module's call."""
        part: Part = []
        stop = self.running and self.running.frame
        while frame is not stop and frame is not None:
            part += (frame.f_code, frame.f_lasti)
            frame = frame.f_back
        return part

    def add(self, name: str, size: int, record: Callable[..., None], *arguments: Any) -> None:
        """`record` will be called as if from the caller's frames. It keeps `size` bytes alive."""
        part, running = self.frames_from(sys._getframe(1)), self.running
        path = (name, running and identity(running.module), *part[1::2])
        if path not in self._paths:
            self._paths.add(path)
            self.has_new_path = True
        self._current.append((record, arguments, part, running, self._recorder.step))
        self._bytes += size
        if self._bytes > _MOST_BYTES // (_EARLIER_STEPS + 1):
            self._earlier.clear()
        if self._bytes > _MOST_BYTES or len(self._current) > _MOST_OPERATIONS:
            self.catch_up()

    @contextmanager
    def collecting(self) -> Iterator[list[Noted]]:
        """Afterwards the list holds all that was noted inside, unless some has been recorded."""
        current, start, noted = self._current, len(self._current), list[Noted]()
        yield noted
        if current is self._current:
            noted += current[start:]

    def end_step(self) -> None:
        self._session.stopping.count(work_of_skipping(len(self._current)))
        if self.has_new_path:
            self.catch_up()
        self._earlier.append(self._current)
        self._current, self._bytes = [], 0

    def catch_up(self) -> None:
        """Record all that has been noted."""
        recorder, earlier, current = self._recorder, list(self._earlier), self._current
        self._earlier.clear()
        self._current, self._bytes = [], 0
        before = (recorder.step, recorder.outputs, self.running)
        with self._session.bookkeeping("tracing a hollow step"), private.untraced():
            try:
                for noted in (*earlier, current):
                    recorder.outputs = before[1] if noted is current else []
                    for record, arguments, part, running, recorder.step in noted:
                        self.record(record, arguments, part, running)
            finally:
                recorder.step, recorder.outputs, self.running = before

    def record(
        self, record: Callable[..., None], arguments: Any, part: Part, running: Running | None
    ) -> None:
        """One operation, while catching up."""
        self.running = running
        with self._recorder.as_if_from(_frames(part, running)):
            record(*arguments)


def _frames(part: Part, running: Running | None) -> Iterator[tuple[Any, int]]:
    while True:
        for code, instruction in zip(part[::2], part[1::2], strict=True):
            yield _PastFrame(code), _line_of(code, code.co_filename, instruction)
        if running is None:
            return
        part, running = running.part, running.outer


@functools.lru_cache(maxsize=50_000)
def _line_of(code: CodeType, _file: str, instruction: int) -> int:
    return next(
        (line or 0 for start, end, line in code.co_lines() if start <= instruction < end), 0
    )
