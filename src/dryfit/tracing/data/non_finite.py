"""Find NaN and infinity in the data, and learn whether they do harm.

A script may mask them on purpose. So a step that brings a new kind of them is computed, and they
count only if they then reach the weights, or a loss that is reported.
"""

from __future__ import annotations

import linecache
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

from dryfit.evidence.data import Row, Stain
from dryfit.evidence.graph import Stack
from dryfit.evidence.run import Gap, NonFinite
from dryfit.tracing.data.feeds import Delivery, FeedState
from dryfit.tracing.failure import frame_values
from dryfit.tracing.graph import arrays
from dryfit.tracing.output import Output
from dryfit.tracing.steps import Step

_MOST_TESTS = 12
_MOST_STEPS_OF_A_TEST = 64  # gradients may be added up over many
_MOST_UNSIGHTED_STEPS = 400
_MOST_COLUMNS = 512
_MOST_VALUES_IN_SCOPE = 50_000_000
_MOST_ROWS = 10_000
_UNTESTED = Gap("what some NaN or infinite values in the data do: their steps were not computed")

Arrays = Callable[[], Iterable[Any]]


class NonFiniteWatch:
    def __init__(self, output: Output) -> None:
        # Adapters say where harm shows: in weights, in gradients that have not yet been applied,
        # and in what the latest computed step returned.
        self.weights: dict[object, Arrays] = {}
        self.gradients: Arrays = tuple
        self.results: Arrays = tuple
        self.harm: Step | None = None  # the step whose values did it
        self.rows: dict[tuple[int, object], Row] = {}
        self.unsplit: dict[FeedState, list[int]] = {}  # positions in batches with no row for each
        self._output = output
        self._harmless: set[tuple[bool, Stain]] = set()  # in training, or else
        self._stains: dict[tuple[int, object], set[Stain]] = {}
        self._suspect: Step | None = None
        self._suspected: set[Stain] = set()
        self._tests = self._steps_of_test = self._spoilt_before = 0
        self._unsighted: int | None = None

    def look(self, delivery: Delivery, batch: Any, key: str = "batch") -> None:
        delivery.stains = stains_in(batch, key)
        rows, feed = delivery.batch.rows, delivery.feed
        if feed and rows and self._new(delivery.stains, trains=True):
            if not self.note_rows(feed.info.dataset, batch, rows.__getitem__, len(rows)):
                known = (row.position for row in rows if row.position is not None)
                self.unsplit.setdefault(feed, []).extend(known)

    def note_rows(
        self, dataset: int, batch: Any, row_at: Callable[[int], Row], size: int, key: str = "batch"
    ) -> bool:
        """Whether each array that holds such values has a row for every sample."""
        is_split = True
        for name, values in _stained(batch, key):
            if values.shape[:1] != (size,):
                is_split = False
                continue
            marked = ~_is_finite(values).reshape(size, -1).all(1)
            for n in [n for n, is_marked in enumerate(marked.tolist()) if is_marked][:_MOST_ROWS]:
                self._note(dataset, row_at(n), _stains(name, values[n : n + 1]))
        return is_split

    def note_whole(self, dataset: int, whole: Any, start: int = 0, key: str = "batch") -> None:
        for name, values in _stained(whole, key):
            self.note_rows(dataset, values, lambda n: Row(start + n, (), ()), len(values), name)

    def note_sample(self, dataset: int, row: Row, sample: Any) -> None:
        for key, values in _stained(sample, "batch"):
            self._note(dataset, row, _stains(key, values[None]))

    def _note(self, dataset: int, row: Row, stains: Iterable[Stain]) -> None:
        identity = (dataset, row.files if row.position is None else row.position)
        if len(self.rows) < _MOST_ROWS and (new := self._new(stains, trains=True)):
            self.rows.setdefault(identity, row)
            self._stains.setdefault(identity, set()).update(new)

    def _new(self, stains: Iterable[Stain], *, trains: bool) -> set[Stain]:
        return {s for s in stains if not {(True, s), (trains, s)} & self._harmless}

    def begin(self, step: Step) -> None:
        """Has the step computed if it is to be tested."""
        if self.harm is not None or step.moment.phase == "predict":
            return
        trains = step.moment.phase == "train"
        if trains and self._suspect is not None and not self._is_training:
            self._acquit()
        new = self._new(step.delivery.stains, trains=trains) - self._suspected
        if new and self._tests >= _MOST_TESTS:
            self._output.gap(_UNTESTED)
            new = set()
        if self._suspect is None and (new or self._has_unsighted_targets(step)):
            self._suspect, self._steps_of_test = step, 0
            self._tests += bool(new)
            self._spoilt_before = self._spoilt()
        self._suspected |= new
        step.forced |= bool(new) or (self._suspect is not None and self._is_training)

    def end(self, step: Step) -> None:
        suspect = self._suspect
        if suspect is None or not step.forced:
            return
        self._steps_of_test += 1
        if not step.computed:
            self._output.gap(_UNTESTED)
            self._acquit()
        elif self._spoilt() > self._spoilt_before:
            self._convict()
        elif _count(self.gradients()) and self._is_training:
            if self._steps_of_test >= _MOST_STEPS_OF_A_TEST:
                self._convict()
        # Where only the loss is in sight, spoilt weights show in the next step's.
        elif self._is_training and self._steps_of_test > 1:
            self._acquit()

    def saw_number(self, number: float) -> None:
        """The script has read a tensor's value. In validation, nothing else shows the harm."""
        if self._suspect is not None and not self._is_training and math.isnan(number):
            self._convict()

    def close(self, stack: Iterable[FrameType]) -> None:
        """No update is to come. `stack` is that of the error which ended the run."""
        if self._suspect is not None and self._is_training:
            if _count(self.gradients()) or self._spoilt() > self._spoilt_before:
                self._convict()
        if self.suspect is not None and self.suspect.delivery.feed is None and not self.rows:
            self.note_arrays_in_scope(stack)

    @property
    def is_busy(self) -> bool:
        """Whether it must see a step whose batch is clean."""
        return self._suspect is not None or self._unsighted is None or self._unsighted > 0

    @property
    def suspect(self) -> Step | None:
        return self.harm or self._suspect

    def found(self, *, complete: bool) -> tuple[NonFinite, list[int]]:
        """With the data set of each row."""
        step, rows, datasets, kinds = self.suspect, [], [], set[Stain]()
        assert step is not None
        for identity, row in self.rows.items():
            if stains := self._new(self._stains[identity], trains=True):
                rows.append(row._replace(error=_text(stains)))
                datasets.append(identity[0])
                kinds |= stains
        stains_seen = tuple(sorted(kinds or self._suspected, key=str))
        complete &= len(self.rows) < _MOST_ROWS
        batch, is_harmful = step.delivery.batch, self.harm is not None
        return NonFinite(stains_seen, rows, complete, step.moment, batch, is_harmful), datasets

    @property
    def _is_training(self) -> bool:
        return self._suspect is not None and self._suspect.moment.phase == "train"

    def _spoilt(self) -> int:
        return _count([*self.results(), *(w for own in self.weights.values() for w in own())])

    def _convict(self) -> None:
        self.harm, self._suspect = self._suspect, None
        if self.harm is not None and self.harm.delivery.feed is None:
            self.note_arrays_in_scope()

    def _acquit(self) -> None:
        self._harmless |= {(self._is_training, stain) for stain in self._suspected}
        self._suspect, self._suspected = None, set()

    def _has_unsighted_targets(self, step: Step) -> bool:
        """With no feed, only a model's inputs are seen. The targets may be cut from an array."""
        batch = step.delivery.batch
        if step.moment.phase != "train":
            return False
        if self._unsighted is None:
            is_whole = batch.feed or any(field.key.startswith("batch") for field in batch.fields)
            names = () if is_whole else (name for name, _ in _stained_in_scope())
            is_cut = any(_is_cut_near(batch.given_at, name) for name in names)
            self._unsighted = _MOST_UNSIGHTED_STEPS * is_cut
        self._unsighted -= 1
        return self._unsighted >= 0

    def note_arrays_in_scope(self, stack: Iterable[FrameType] | None = None) -> None:
        """For a step with no feed. Shorter arrays than the longest are parts of it."""
        stained = _stained_in_scope(stack)
        longest = max((len(array) for _, array in stained), default=0)
        if self.suspect is not None and longest > (self.suspect.delivery.batch.size or 0):
            for name, array in stained:
                if len(array) == longest:
                    self.note_whole(-1, array, key=name)


def _stained_in_scope(stack: Iterable[FrameType] | None = None) -> list[tuple[str, Any]]:
    named = ((name, a) for name, a in frame_values.named_arrays(stack) if _is_data(a))
    return [found for name, array in named for found in _stained(array, name)]


def _is_cut_near(stack: Stack, name: str) -> bool:
    """Whether an array is read by index in the loop around the model's call."""
    indexed = re.compile(rf"\s+(.*[^\w.])?{re.escape(name)}\[(?![^]]*\] *=[^=])")
    near = (linecache.getlines(at.file)[max(at.line - 4, 0) : at.line + 3] for at in stack[:2])
    return any(indexed.match(line) for lines in near for line in lines)


def stains_in(batch: Any, key: str = "batch") -> frozenset[Stain]:
    return frozenset(s for name, values in _stained(batch, key) for s in _stains(name, values))


def _is_data(array: Any) -> bool:
    shape = arrays.shape_of(array)
    is_learned = getattr(array, "requires_grad", False)
    return bool(shape) and math.prod(shape) <= _MOST_VALUES_IN_SCOPE and not is_learned


def _stained(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    for name, leaf in arrays.leaves(value, key):
        if type(leaf) is float or hasattr(type(leaf), "iloc"):
            leaf = _as_array(leaf)
        if arrays.is_array(leaf) and "float" in arrays.dtype_of(leaf):
            if (values := arrays.values_of(leaf)) is not None and not _is_all_finite(values):
                yield name, values


def _as_array(value: Any) -> Any:
    with suppress(KeyError, TypeError, ValueError):
        return sys.modules["numpy"].asarray(value, float)
    return None


def _is_finite(values: Any) -> Any:
    return (
        values.isfinite() if hasattr(values, "isfinite") else sys.modules["numpy"].isfinite(values)
    )


def _is_all_finite(values: Any) -> bool:
    try:
        # PyTorch sums several times faster than it tests, but a sum can overflow.
        is_tensor = hasattr(values, "isfinite")
        return (is_tensor and math.isfinite(values.sum())) or bool(_is_finite(values).all())
    except (RuntimeError, TypeError):  # a dtype or a layout with no such kernel
        return True


def _count(values: Iterable[Any]) -> int:
    return sum(1 for value in values for _ in _stained(value, ""))


def _stains(key: str, rows: Any) -> Iterator[Stain]:
    """A script may mask one column of a table, and not another."""
    is_nan = rows != rows
    for kind, marked in (("NaN", is_nan), ("infinity", ~_is_finite(rows) & ~is_nan)):
        if len(rows.shape) == 2 and 1 < rows.shape[1] <= _MOST_COLUMNS:
            yield from (Stain(key, kind, n) for n, hit in enumerate(marked.any(0).tolist()) if hit)
        elif marked.any():
            yield Stain(key, kind)


def _text(stains: set[Stain]) -> str:
    columns: dict[tuple[str, str], list[int]] = {}
    for stain in sorted(stains, key=lambda s: (s.key, s.kind, s.column or 0)):
        own = columns.setdefault((stain.kind, stain.key), [])
        own += [] if stain.column is None else [stain.column]
    return "; ".join(
        f"{kind} in `{key}`" + (f", column {own[0]}" if len(own) == 1 else "")
        for (kind, key), own in columns.items()
    )
