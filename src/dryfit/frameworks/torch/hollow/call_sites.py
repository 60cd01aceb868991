"""Note cheaply where a call was made.

Reading a frame's code goes through the audit hook. So each frame is read once, and each chain of
calls is kept as one `Caller`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from dryfit.tracing.side_table import identity

_HANDS_ON = vars(torch.overrides)  # its frame lies between the tracer and a function in Python
_CALLS_FORWARD = vars(torch.nn.modules.module)


class Caller:
    """A function, as one chain of calls reaches it. A chain starts at a module, with no code."""

    __slots__ = ("_callees", "code", "operations", "outer")

    def __init__(self, code: CodeType | None = None, outer: Site | None = None) -> None:
        self.code, self.outer = code, outer
        self.operations: set[tuple[str, int]] = set()  # that it has run, with their instructions
        self._callees: dict[tuple[int, int], Caller] = {}

    def callee(self, instruction: int, code: CodeType | None) -> Caller:
        key = (instruction, identity(code))
        if (found := self._callees.get(key)) is None:
            found = self._callees[key] = Caller(code, code and (self, instruction))
        return found


Site = tuple[Caller, int]  # an instruction in a function


class Running:
    """A call to a module, made at `site` within the `outer` one. The outermost has no module."""

    __slots__ = ("_caller", "_latest", "frame", "module", "outer", "site", "start")

    def __init__(
        self, module: Any, start: Caller, site: Site | None = None, outer: Running | None = None
    ) -> None:
        self.module, self.start, self.site, self.outer = module, start, site, outer
        self.frame: FrameType | None = None  # its chains of calls start below this
        self._latest: FrameType | None = None
        self._caller = start

    def site_of(self, frame: FrameType | None) -> Site:
        if frame is None:
            return self.start, 0
        if frame is not self._latest:
            if frame.f_globals is _HANDS_ON and frame.f_back is not None:
                return self.site_of(frame.f_back.f_back)
            self._caller, self._latest = self._caller_of(frame), frame
        return self._caller, frame.f_lasti

    def _caller_of(self, frame: FrameType) -> Caller:
        if frame is self.frame:
            return self.start
        outer = frame.f_back
        while outer is not None and outer.f_globals is _CALLS_FORWARD:
            outer = outer.f_back
        if outer is None or outer is self.frame:
            return self.start.callee(0, frame.f_code)
        caller = self._caller if outer is self._latest else self._caller_of(outer)
        return caller.callee(outer.f_lasti, frame.f_code)

    def release_frames(self) -> None:
        """A frame keeps its variables alive."""
        self.frame = self._latest = None


class _PastFrame(NamedTuple):
    f_code: CodeType


def frames_of(site: Site | None, running: Running | None) -> Iterator[tuple[Any, int]]:
    """As `frames.callers` would have given them then."""
    while running is not None:
        while site is not None and (code := site[0].code) is not None:
            yield _PastFrame(code), _line_of(code, code.co_filename, site[1])
            site = site[0].outer
        site, running = running.site, running.outer


@functools.lru_cache(maxsize=50_000)
def _line_of(code: CodeType, _file: str, instruction: int) -> int:
    return next(
        (line or 0 for start, end, line in code.co_lines() if start <= instruction < end), 0
    )
