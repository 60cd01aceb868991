"""Note the operations of hollow steps cheaply, and record them only if they turn out to matter.

Recording an operation costs several times more than skipping it. It matters when a step fails, or
takes a path through the code that no step has taken.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.hollow.call_sites import Caller, Running, Site, frames_of
from dryfit.tracing.policy.stopping_rule import work_of_skipping
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_EARLIER_STEPS = 2  # a state that is carried from step to step is followed this far back
_LATEST = 8
_MOST_OPERATIONS = 10_000
_MOST_BYTES = 4 << 30  # nearly all of it never touched

# How to record an operation, its arguments (the result comes last), and where and when it ran.
Noted = tuple[Callable[..., None], Any, Site, Running, int]


class Backlog:
    def __init__(self, session: Session) -> None:
        self.running = self._outermost = Running(None, Caller())
        self.has_new_path = False
        self.keeps_nothing = False  # while memory is measured, tensors must die on time
        self._session, self._recorder = session, session.recorder
        self._starts: SideTable[Caller] = SideTable()  # of the chains of calls in each module
        self._current: list[Noted] = []
        self._earlier: deque[list[Noted]] = deque(maxlen=_EARLIER_STEPS)
        self._bytes = 0

    def enter(self, module: Any, frame: FrameType) -> Running:
        """`frame` is about to call the module. Afterwards, put `running` back."""
        outer = self.running
        caller = frame.f_back and frame.f_back.f_back  # the wrapper of `__call__`, or inside it
        site = outer.site_of(caller and caller.f_back)
        if (start := self._starts.get(module)) is None:
            # A loss or an activation may be built anew in each step, and that is no new path.
            is_brief = not private.has_parts(module)
            start = self._starts.set(
                module, site[0].callee(site[1], None) if is_brief else Caller()
            )
        running = self.running = Running(module, start, site, outer)
        running.frame = frame
        return running

    def add(
        self,
        name: str,
        size: int,
        frame: FrameType | None,
        record: Callable[..., None],
        arguments: tuple[Any, ...],
    ) -> None:
        """`record` will be called as if from `frame`. Its arguments keep `size` bytes alive."""
        running = self.running
        caller, instruction = site = running.site_of(frame)
        if (name, instruction) not in caller.operations:
            caller.operations.add((name, instruction))
            self.has_new_path = True
        self._current.append((record, arguments, site, running, self._recorder.step))
        self._bytes += size
        if self._bytes > _MOST_BYTES // (_EARLIER_STEPS + 1):
            self._earlier.clear()
        if self.keeps_nothing or self._bytes > _MOST_BYTES or len(self._current) > _MOST_OPERATIONS:
            self.catch_up()

    def has_just_made(self, values: tuple[Any, ...]) -> bool:
        """Whether one of them has no record yet, so that what is made of it must wait too."""
        return any(noted[1][-1] is v for noted in self._current[-_LATEST:] for v in values)

    @contextmanager
    def collecting(self) -> Iterator[list[Noted]]:
        """Afterwards the list holds all that was noted inside, unless some has been recorded."""
        current, start, noted = self._current, len(self._current), list[Noted]()
        yield noted
        if current is self._current:
            noted += current[start:]

    def end_step(self) -> None:
        self._session.stopping.count(work_of_skipping(len(self._current)))
        self._outermost.release_frames()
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
                    for record, arguments, site, running, recorder.step in noted:
                        self.record(record, arguments, site, running)
            finally:
                recorder.step, recorder.outputs, self.running = before

    def record(
        self, record: Callable[..., None], arguments: Any, site: Site, running: Running
    ) -> None:
        """One operation, while catching up."""
        self.running = running
        with self._recorder.as_if_from(frames_of(site, running)):
            record(*arguments)
