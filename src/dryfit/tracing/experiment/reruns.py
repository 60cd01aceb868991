"""The ways to run a failed step again on another batch. Only a trial shows which of them works."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sized
from contextlib import suppress
from types import CellType, FrameType, FunctionType
from typing import Any

from dryfit.evidence.data import Batch
from dryfit.tracing import frames
from dryfit.tracing.data.sources import Source, Unfed
from dryfit.tracing.experiment.loops import Loop, loops_around
from dryfit.tracing.failure.error_notes import chain, joined_frames, note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Recorder

Rerun = Callable[[Any], object]

_MOST_CALLS = 3
_MOST_DRAWS = 16
_TRAINERS = ("fit", "train", "evaluate", "validate", "test", "predict")  # each has its own loop
_NOT_CALLS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def reruns_of(
    error: BaseException, source: Source, batch: Batch, recorder: Recorder
) -> list[Rerun]:
    """The adapter's own way, each loop of the user's, then the calls that were given the batch."""
    links = list(chain(error))
    if own := next(filter(None, (note_on(link).rerun for link in links)), None):
        return [own]
    stack = [
        (f, line, frames.owner_of(f.f_code.co_filename)) for f, line, _ in joined_frames(links)
    ]
    found: list[Rerun] = []
    for frame, line, owner in stack if source.supplying else ():
        if owner != "user" and frame.f_code.co_name in _TRAINERS:
            break
        for loop in loops_around(frame, line) if owner == "user" else ():
            with suppress(SyntaxError):  # as with `nonlocal` in its body
                found.append(_Turn(loop, source))
    outermost = (f for kind in ("user", "library") for f, _, owner in stack[::-1] if owner == kind)
    calls = (_Call(frame, batch, recorder) for frame in outermost)
    return [*found, *itertools.islice((call for call in calls if call.takes_batch), _MOST_CALLS)]


class _Turn:
    """One turn of a loop, whose loader gives another batch."""

    def __init__(self, loop: Loop, source: Source) -> None:
        self._run, self._source = loop.once(self._call), source
        self._kept: dict[int, Any] = {}
        self._draws = self._iterators = 0

    def __call__(self, batch: Any) -> None:
        def draw() -> Any:
            self._draws += 1
            if self._draws > _MOST_DRAWS:
                raise Unfed
            return batch

        assert self._source.supplying is not None
        self._draws = 0
        try:
            with self._source.supplying(draw):
                self._run()
        finally:
            if not self._draws:
                raise Unfed

    def _call(self, number: int, make: Callable[[], Any]) -> Any:
        """The loop's own line may load all the data, which is not to be done for every trial."""
        if number in self._kept:
            return self._kept[number]
        before = (self._draws, self._iterators)
        value = make()
        self._iterators += isinstance(value, Iterator)
        if isinstance(value, Sized) and before == (self._draws, self._iterators):
            self._kept[number] = value
        return value


class _Call:
    """A function of the traceback, to be called with another batch in place of the one it got."""

    def __init__(self, frame: FrameType, batch: Batch, recorder: Recorder) -> None:
        self._frame, self._recorder = frame, recorder
        self._fields = {field.key: field for field in batch.fields}
        self._info = info = inspect.getargvalues(frame)
        names = [*info.args, *filter(None, (info.varargs, info.keywords))]
        self._given = {name: info.locals[name] for name in names if name in info.locals}
        self._keys: dict[int, str] = {}
        self.takes_batch = False
        if len(self._given) == len(names) and not frame.f_code.co_flags & _NOT_CALLS:
            with suppress(Exception):  # an argument may be anything at all
                self.takes_batch = self._find_batch()

    def _find_batch(self) -> bool:
        """Not if another argument was made from the batch, since it would not change with it."""
        for array in arrays.arrays_in([*self._given.values()]):
            tensor = self._recorder.entry(array).tensor
            field = self._fields.get(tensor.source)
            if field is not None and (field.shape, field.dtype) == (tensor.shape, tensor.dtype):
                self._keys[id(array)] = field.key
            elif tensor.fed and tensor.shape:
                return False
        return bool(self._keys) or "batch" in self._given

    def __call__(self, batch: Any) -> object:
        frame, info, leaves = self._frame, self._info, dict(arrays.leaves(batch))
        given = {name: self._swapped(value, batch, leaves) for name, value in self._given.items()}
        if not self._keys:  # a batch of the script's own class, whose arrays are not known
            given["batch"] = batch
        code = frame.f_code
        cells = tuple(CellType(info.locals.get(name)) for name in code.co_freevars)
        positional, named = info.args[: code.co_argcount], info.args[code.co_argcount :]
        return FunctionType(code, frame.f_globals, closure=cells)(
            *(given[name] for name in positional),
            *given.get(info.varargs or "", ()),
            **{name: given[name] for name in named},
            **given.get(info.keywords or "", {}),
        )

    def _swapped(self, value: Any, batch: Any, leaves: Mapping[str, Any]) -> Any:
        if arrays.is_array(value):
            return leaves[self._keys[id(value)]] if id(value) in self._keys else value
        if not any(id(array) in self._keys for array in arrays.arrays_in(value)):
            return value
        is_whole = all(self._keys.get(id(leaf), key) == key for key, leaf in arrays.leaves(value))
        if isinstance(value, MutableMapping):
            swapped = copy.copy(value)
            swapped.update({k: self._swapped(v, batch, leaves) for k, v in value.items()})
            swapped.update(batch if is_whole else {})  # the script may have popped a key
            return swapped
        return batch if is_whole else [self._swapped(part, batch, leaves) for part in value]
