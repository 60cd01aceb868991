"""Decide which frames belong to an error."""

from __future__ import annotations

import re

from dryfit.evidence.log import Frame
from dryfit.logs.errors import Error, name_ends
from dryfit.logs.frames import frames_in

_START = re.compile(r"Traceback \(most recent call last\)|Caused by op|Original stack trace for")
# An error that only wraps another: the frames before it lead to those after it.
_WRAPPER = re.compile(
    r"\s*(?:Caught \w+ in |in (?:user|converted) code|Graph execution error|Exception encountered"
    r"|The following operation failed in the TorchScript"
    r"|\d+ root error|Traceback \(most|(?:\{\{[^}]*\}\})?\s*(?:\(\d+\))?\s*[\w.]*$)"
)
_DEFINED = re.compile(r"Detected at node|Caused by op|Original stack trace for")
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct cause")


def frames_of(error: Error) -> tuple[Frame, ...]:
    """Outermost first. A graph's error is placed where its operation was defined."""
    raised = frames_in(_own_traceback(error.before))
    definition = _DEFINED.search(error.after, 0, 3_000)
    defined = (
        frames_in(error.after[definition.end() :].split("Traceback (")[0]) if definition else []
    )
    if any(frame.owner != "framework" for frame in defined):
        # These come without their source, which the first traceback may have.
        sources = {(frame.file, frame.line): frame for frame in raised if frame.code}
        return (*raised, *(sources.get((frame.file, frame.line), frame) for frame in defined))
    return (*raised, *defined)


def is_chained(error: Error) -> bool:
    """Whether it was raised while the error before it was being handled."""
    start = len(error.before) - len(_own_traceback(error.before))
    return bool(_CHAINED.search(error.before[max(start - 400, 0) :][:800]))


def _own_traceback(before: str) -> str:
    start = len(before)
    for _, end in [(0, 0), *name_ends(before)][::-1]:
        between, start = before[end:start], end
        if not end or not _WRAPPER.match(between[:300]):
            openings = [match.start() for match in _START.finditer(between)]
            return before[end + (openings[-1] if openings else 0) :]
    return before[start:]


def is_wrapper(message: str) -> bool:
    return bool(_WRAPPER.match(message[:300]))
