"""Find the items on which one of the script's own loops fails, where no loader is in sight.

Such a loop parses lines, builds lists before training, or is the body of a generator.
"""

from __future__ import annotations

import ast
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, MappingView
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from dryfit.evidence.data import Row
from dryfit.tracing import frames
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.data.records import plain
from dryfit.tracing.data.sources import Item, Unfed
from dryfit.tracing.experiment.loops import Loop, loops_around
from dryfit.tracing.experiment.trials import Raised, Trials, silence
from dryfit.tracing.failure.error_notes import chain, joined_frames

_FEWEST_ITEMS, _MOST_ITEMS = 16, 500_000
_MOST_LOOPS = 6
_LARGEST_SHARE = 0.2
_OF_A_MODEL = re.compile(r"parameters|modules|children|layers|weights|variables|state_dict")
# What `Dataset.map` of Hugging Face does, in the names of its own parameters.
_DATASETS_MAP = """
for example in self:
    given = {key: [value] if batched else value for key, value in example.items()}
    function(given, **(fn_kwargs or {}))
"""


class LoopResult(NamedTuple):
    items: list[Item]  # each value maps the loop's variables to what they were given
    failed: dict[int, Raised]
    is_whole: bool  # the loop covers all of the data, and not one part of an outer loop's
    complete: bool


class LoopExperiment:
    def __init__(
        self, trials: Trials, files: OpenedFiles, is_late: Callable[[], bool], patience: float
    ) -> None:
        """It gives up on a loop in which none of the first `patience` items fails."""
        self._patience = patience
        self._trials, self._files, self._is_late = trials, files, is_late

    def results(self, error: BaseException) -> Iterator[LoopResult]:
        """Outermost first, since an inner loop may be over the words or boxes of one sample."""
        original, stack = Raised.of(error, "step"), joined_frames(list(chain(error)))[::-1]
        loops = (loop for frame, line, _ in stack for loop in _loops_in(frame, line))
        for loop in itertools.islice(filter(_may_be_over_samples, loops), _MOST_LOOPS):
            result = None
            with suppress(Exception, Unfed):  # the iterable may fail, or the loop be a whole run
                result = self._test(loop, original)
            if result is not None:
                yield result

    def _test(self, loop: Loop, original: Raised) -> LoopResult | None:
        values = self._values(loop, _MOST_ITEMS)
        # An iterator that the script had begun on gives only its rest, and only once.
        if len(values) < _FEWEST_ITEMS or not self._values(loop, 1):
            return None
        given: list[Any] = []
        turn = loop.on(given)

        def attempt(value: Any) -> Raised | None:
            given[:] = [value]
            return self._trials.call(turn)

        items, failed = list[Item](), dict[int, Raised]()
        for n, value in enumerate(values):
            named = dict(_named(loop.target, value))
            with self._files.collecting() as files:
                raised = attempt(value)
            items.append(Item(Row(n, tuple(files), ()), named))
            if raised is not None:
                failed[n] = raised
            are_many = len(failed) > min(_LARGEST_SHARE * len(values), _FEWEST_ITEMS + n / 2)
            if are_many or (n > self._patience and not failed):
                return None
            if self._is_late():
                break
        own = [n for n, raised in failed.items() if raised.repeats(original)]
        passed = [n for n in range(len(items)) if n not in failed]
        # Chance, or what earlier turns left behind, would not treat the same items alike again.
        if not own or not all(attempt(values[n]) for n in (own * 8)[:8]):
            return None
        if not passed or any(attempt(values[n]) for n in (passed[0], passed[-1])):
            return None
        complete = len(items) == len(values) < _MOST_ITEMS and loop.is_whole
        return LoopResult(items, failed, loop.is_whole, complete)

    def _values(self, loop: Loop, most: int) -> list[Any]:
        values: list[Any] = []

        def take(iterable: Any) -> None:
            if not isinstance(iterable, (Mapping, MappingView, str)):
                for value in itertools.islice(iterable, most):
                    values.append(value)
                    if self._is_late():
                        raise Unfed

        with silence():
            loop.over(take)()
        return values


def _loops_in(frame: FrameType, line: int) -> list[Loop]:
    code = frame.f_code
    if frames.owner_of(code.co_filename) == "user":
        return loops_around(frame, line)[::-1]
    if code.co_name == "map" and frame.f_globals.get("__name__") == "datasets.arrow_dataset":
        loop: Any = ast.parse(_DATASETS_MAP).body[0]
        return [Loop(frame, loop.target, loop.iter, loop.body, 1)]
    return []


def _may_be_over_samples(loop: Loop) -> bool:
    text = ast.unparse(loop.iterable) if loop.iterable else ""
    counts = re.match(r"([\w.]+\()*(\w+\.)?(t?range|count)\((?!len\([^,]*$)", text)
    return bool(text) and not counts and not _OF_A_MODEL.search(text)


def _named(target: ast.expr | None, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(target, ast.Tuple) and type(value) in (tuple, list):
        if len(target.elts) == len(value):
            for part, own in zip(target.elts, value, strict=True):
                yield from _named(part, own)
            return
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    yield ast.unparse(target) if isinstance(target, ast.Name) else "item", plain(value)
