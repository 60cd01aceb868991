"""What hooks note on an exception as it passes them, and the errors and frames behind it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from dryfit.evidence.graph import Op, Stack
from dryfit.evidence.run import Failure, Phase, Stage
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery

Frames = list[tuple[FrameType, int, int]]

_NOTE = "_dryfit_note"


@dataclass
class Note:
    """What hooks learned while an exception passed them. It travels on the exception."""

    op: Op | None = None
    fallback: Op | None = None  # an enclosing layer or loss, should no operator be found
    frames: Frames = field(default_factory=list)  # kept from before a framework filtered them
    delivery: Delivery | None = None
    stage: Stage | None = None
    phase: Phase | None = None
    scoring: str = ""  # "loss" or "metrics", where it was raised inside one
    chosen_at: Stack = ()
    twin: BaseException | None = None  # the same failure, raised where it can be seen better
    at: Stack = ()  # the lines behind the node of a graph that failed, which no traceback shows
    captured: Failure | None = None  # as a worker process saw it
    files: tuple[str, ...] | None = None
    arrays: Mapping[str, Any] = field(default_factory=dict)  # whole data sets, by batch key
    rerun: Callable[[Any], object] | None = None  # runs the step that failed on another batch

    def __reduce__(self) -> tuple[Any, ...]:
        return (Note, ())  # scripts pickle exceptions, and frames cannot be pickled


def note_on(error: BaseException) -> Note:
    note: Note = vars(error).setdefault(_NOTE, Note())
    return note


def keep_frames(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Wraps a framework's traceback filter, which strips the frames that hold the operands."""
    error = sys.exc_info()[1]
    if error is not None:
        note_on(error).frames = all_frames(error)
    return original(*args, **kwargs)


def all_frames(error: BaseException) -> Frames:
    kept = note_on(error).frames
    known = {frame for frame, _, _ in kept}
    return kept + [entry for entry in frames.frames_of(error) if entry[0] not in known]


def chain(error: BaseException) -> Iterator[BaseException]:
    """The error, then those that it restates."""
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = note_on(link).twin or link.__cause__ or _restated(link)


def _restated(error: BaseException) -> BaseException | None:
    """The error being handled, unless the user's handler failed for reasons of its own."""
    inner = frames.frames_of(error)[:1]
    by_user = inner and frames.owner_of(inner[0][0].f_code.co_filename) == "user"
    deliberate = error.__suppress_context__ or isinstance(error, SystemExit) or not by_user
    context = error.__context__
    lookup = isinstance(context, (KeyError, AttributeError, StopIteration, ImportError))
    return context if deliberate and not lookup else None


def joined_frames(links: list[BaseException]) -> Frames:
    """The frames from where the root error was raised out to the script, innermost first."""
    joined: dict[FrameType, tuple[FrameType, int, int]] = {}
    for link in reversed(links):
        for entry in all_frames(link):
            joined.setdefault(entry[0], entry)
    outermost = next(reversed(joined), None)
    if outermost is not None and outermost.f_back is not None:
        for frame, line in frames.callers(outermost.f_back):
            joined.setdefault(frame, (frame, line, frame.f_lasti))
    return list(joined.values())
