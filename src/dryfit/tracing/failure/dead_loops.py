"""Find the error that ended a training loop without ending the process.

The script may have logged it, or it may have ended a thread. An error that is caught inside the
loop, as when a bad sample is skipped, ends nothing.
"""

from __future__ import annotations

import ast
import functools
import linecache
import sys
import threading
from collections import deque
from typing import Any, NamedTuple

from dryfit.evidence import messages
from dryfit.evidence.graph import Place, Stack
from dryfit.patching.patches import Function, Patches
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.steps import Step

_MOST_WAITING = 8
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_LIBRARY_LOOPS = ("fit", "train", "evaluate", "validate", "test", "predict")


class _Seen(NamedTuple):
    error: BaseException
    step: Step | None  # the latest of its thread
    in_main_thread: bool
    pass_stood_at: tuple[int, bool] | None

    @property
    def ended_training(self) -> bool:
        """Not if the same pass went on: then the loop that it left was one within a step."""
        step = self.step
        if step is None or not (step.trains or step.delivery.feed):
            return False  # a model that is tried on made-up input is not in a training loop
        went_on = _pass_position(step) not in (None, self.pass_stood_at)
        return not went_on and _ended_loop(self.error, step.delivery.batch.given_at)


class DeadLoops:
    def __init__(self) -> None:
        self._steps: dict[int, Step] = {}  # by thread
        self._waiting: deque[_Seen] = deque(maxlen=_MOST_WAITING)
        self._unless_resumed: _Seen | None = None

    def watch(self, patches: Patches) -> None:
        """An error that no hook sees still shows when the script prints, logs or stores it."""
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "__dict__"):
                patches.wrap(stream, "write", self._while_handling)
        for module, name in (
            ("logging", "Logger.handle"),
            ("concurrent.futures", "Future.set_exception"),
        ):
            patches.after_import(
                module, functools.partial(patches.wrap, name=name, wrapper=self._while_handling)
            )

    def _while_handling(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if (error := sys.exc_info()[1]) is not None:
            self.saw_error(error)
        return original(*args, **kwargs)

    def saw_step(self, step: Step) -> None:
        self._steps[threading.get_ident()] = step

    def saw_error(self, error: BaseException) -> None:
        """Where it will be caught is not known yet, so it waits for the next step or the end."""
        if isinstance(error, Exception) and all(s.error is not error for s in list(self._waiting)):
            thread = threading.get_ident()
            is_main = thread == threading.main_thread().ident
            step = self._steps.get(thread)
            self._waiting.append(_Seen(error, step, is_main, _pass_position(step)))

    def after_step(self, step: Step) -> BaseException | None:
        """A shape error that ended a pass. Any other is forgiven if training starts again."""
        if self._unless_resumed and step.trains and step is not self._unless_resumed.step:
            self._unless_resumed = None
        while self._waiting:
            seen = self._waiting.popleft()
            if seen.ended_training:
                error, has_feed = seen.error, seen.step and seen.step.delivery.feed
                if has_feed and not messages.rules_out_shapes(type(error).__name__, str(error)):
                    return error
                self._unless_resumed = seen
        return None

    def at_end(self) -> BaseException | None:
        if self._unless_resumed is not None:
            return self._unless_resumed.error
        for seen in list(self._waiting):
            # A first batch that cannot be made has no step, and nor may another thread's model.
            is_unfollowed = not seen.in_main_thread and _passed_through(seen.error, "/torch/nn/")
            own = _stack_of(seen.error) if note_on(seen.error).delivery or is_unfollowed else ()
            if seen.ended_training or _ended_loop(seen.error, own):
                return seen.error
        return None


def _pass_position(step: Step | None) -> tuple[int, bool] | None:
    """None where the step has no feed, or the script has left its pass for another."""
    if step is None or (feed := step.delivery.feed) is None:
        return None
    if feed.epoch == step.delivery.epoch:
        return feed.position, step.over
    return (-1, True) if step.over and feed.info.kind == "DataLoader" else None  # it ran out first


def _stack_of(error: BaseException) -> Stack:
    return frames.locate((frame, line) for frame, line, _ in frames.frames_of(error))[0]


def _passed_through(error: BaseException, folder: str) -> bool:
    return any(folder in slashed(f.f_code.co_filename) for f, _, _ in frames.frames_of(error))


def _ended_loop(error: BaseException, stack: Stack) -> bool:
    """Whether the error has left a block that holds the loop around `stack`."""
    if not stack or _is_a_signal(error):
        return False
    by_library = any(
        frame.f_code.co_name in _LIBRARY_LOOPS
        and frames.owner_of(frame.f_code.co_filename) != "user"
        for frame, _, _ in frames.frames_of(error)
    )
    for file, block in _blocks_left(error):
        for depth, place in enumerate(stack):
            around = _around(place)
            if place.file == file and block in around:
                inside = [node for inner in stack[:depth] for node in _in_function(inner)]
                inside += around[: around.index(block) + 1]
                if by_library or any(isinstance(node, _LOOPS) for node in inside):
                    return True
    return False


def _is_a_signal(error: BaseException) -> bool:
    """Scripts and libraries also raise to stop early, mostly with a class of their own."""
    if any(note_on(link).op or note_on(link).stage for link in chain(error)):
        return False
    is_own_class = type(error).__module__ != "builtins" and not messages.mentions_shapes(str(error))
    return is_own_class or isinstance(error, (StopIteration, TimeoutError))


def _blocks_left(error: BaseException) -> list[tuple[str, ast.AST]]:
    """The body of the `try` that caught it, and the user's functions that it left."""
    blocks: list[tuple[str, ast.AST]] = []
    for depth, (frame, line, _) in enumerate(reversed(frames.frames_of(error))):
        for place in frames.users_places([(frame.f_code.co_filename, line)]):
            functions = [node for node in _around(place) if isinstance(node, _FUNCTIONS)]
            found = functions[:1] if depth else _guarded_body(place)
            blocks += [(place.file, block) for block in found]
    return blocks


def _guarded_body(place: Place) -> list[ast.stmt]:
    for node in _in_function(place):
        if isinstance(node, ast.Try) and node.handlers:
            if node.body[0].lineno <= place.line <= (node.body[-1].end_lineno or 0):
                return node.body
    return []


def _in_function(place: Place) -> list[ast.AST]:
    around = _around(place)
    edge = next((n for n, node in enumerate(around) if isinstance(node, _FUNCTIONS)), None)
    return around[:edge]


@functools.cache
def _around(place: Place) -> list[ast.AST]:
    """The nodes that hold a line, innermost first."""
    return [
        node
        for node in reversed(list(ast.walk(_tree(place.file))))
        if getattr(node, "lineno", sys.maxsize) <= place.line <= getattr(node, "end_lineno", 0)
    ]


@functools.cache
def _tree(file: str) -> ast.AST:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])
