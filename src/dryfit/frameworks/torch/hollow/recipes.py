"""Name the samples behind a failure on something that the script derives from its data.

Ids may be a column of floats, or have offsets added, and a mask may drop rows. The samples do not
show that. So the calls that made the ids or the mask are run again on the rest of the data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from dryfit.evidence.attributes import Select
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Op, Tensor
from dryfit.evidence.run import Failure, Tested
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.hollow.signatures import tensors_in
from dryfit.tracing.data.feeds import FeedState
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session

_MOST_CALLS = 2_000
_MOST_OPERATIONS_SEARCHED = 5_000
_CONTROL_BATCHES = 4  # of samples that have passed, and so must pass the test too

Judge = Callable[[Any], dict[int, str]]  # what is wrong with each bad row


class _Call(NamedTuple):
    function: Any
    args: Any
    kwargs: Any
    result: Any


class Recipes:
    def __init__(self, session: Session) -> None:
        self._session = session
        # A batch is often worked on before its step is known to have begun.
        self._earlier: list[Any] = []
        self._current: list[Any] = []
        session.sample_tests.append(self._prepare)

    def note(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        """A call on the data alone."""
        if len(self._current) < _MOST_CALLS:
            self._current.append((function, args, kwargs, result))

    def begin_step(self) -> None:
        self._earlier, self._current = self._current, []

    def _prepare(self, failure: Failure) -> Iterator[Tested] | None:
        """Each result that it yields is more complete than the last."""
        step, batch = self._session.steps.current, failure.batch
        feed = step and step.delivery.feed
        if not (feed and feed.load_batch and batch and len(batch.rows) > 1 and failure.op):
            return None
        calls = [_Call(*call) for call in (*self._earlier, *self._current)]
        tensor, judge = _decisive(failure.op, len(batch.rows)) or (None, None)
        made = (array for call in reversed(calls) for array in tensors_in((call.result,)))
        target = next((a for a in made if tensor and self._is_recorded_as(a, tensor)), None)
        if target is None or judge is None:
            return None
        recipe = _Recipe(calls, target, self._key_of)
        failing, positions = [row.position for row in batch.rows], feed.positions()
        passed: list[int] = []
        # A library that fetches ahead has read samples that have not been through the model.
        if not failure.moment.epoch and not feed.in_order:
            has_read = self._session.feeds.sample_log.has
            passed = [
                at for at in positions if has_read(feed.info.dataset, at) and at not in failing
            ]
        known = {*passed, *failing}
        rest = [at for at in positions if at not in known]
        found = [batch.rows[row]._replace(error=why) for row, why in judge(target).items()]
        try:
            if any(_test(feed, recipe, judge, passed[: _CONTROL_BATCHES * len(failing)], failing)):
                return None
        except Exception:  # the calls fit only the batch that they were made for
            return None
        return _growing(found, _test(feed, recipe, judge, rest, failing))

    def _is_recorded_as(self, array: Any, tensor: Tensor) -> bool:
        known = self._session.recorder.known(array)
        return known is not None and (known.tensor.op, known.tensor.slot) == (
            tensor.op,
            tensor.slot,
        )

    def _key_of(self, array: Any) -> str | None:
        known = self._session.recorder.known(array)
        return known.tensor.name if known and known.tensor.role == "data" else None


def _decisive(op: Op, size: int) -> tuple[Tensor, Judge] | None:
    """The ids that the operation refused, or else the mask that left it too few rows."""
    if op.attrs.has_limit and op.id_input.bad_rows:
        ids = op.id_input
        if ids.learned or ids.op is None or (ids.source and ids.whole) or ids.shape[0] % size:
            return None
        return ids, lambda array: _bad_ids(array, op, ids.shape[0] // size)
    leading = {tensor.shape[0] for tensor in op.inputs if tensor.shape}
    pending, seen = list(op.inputs), set[Op]()
    while pending and len(seen) < _MOST_OPERATIONS_SEARCHED:
        if (tensor := pending.pop()).op is None or tensor.op in seen:
            continue
        seen.add(tensor.op)
        pending += tensor.op.inputs
        if tensor.op.kind == "select" and tensor.op.get(Select).axis == 0:
            mask = tensor.op.inputs[-1]
            if mask.shape == (size,) and not mask.learned and len(leading) > 1:
                return mask, _dropped_rows
    return None


def _bad_ids(ids: Any, op: Op, rows_each: int) -> dict[int, str]:
    limit, allowed, found = op.attrs.limit, op.attrs.allowed, {}
    for row in arrays.bad_rows(ids, limit, allowed):
        span = arrays.ids_of(ids[row].long())
        found[row // rows_each] = f"gives id {span.outside(limit, allowed)[-1]}" if span else ""
    return found


def _dropped_rows(mask: Any) -> dict[int, str]:
    return dict.fromkeys((~mask).nonzero().flatten().tolist(), "the mask drops it")


class _Recipe:
    """The calls that made a tensor, to be run on another batch."""

    def __init__(
        self, calls: list[_Call], target: Any, key_of: Callable[[Any], str | None]
    ) -> None:
        self._target, self._calls = target, list[_Call]()
        needed = {id(target): target}
        for call in reversed(calls):
            written = call.args[:1] if call.result is None else (call.result,)
            if any(id(array) in needed for array in tensors_in(written)):
                self._calls.insert(0, call)
                needed |= {id(a): a for a in tensors_in((*call.args, *call.kwargs.values()))}
        self._keys = {identity: key for identity, a in needed.items() if (key := key_of(a))}

    def run(self, batch: Any) -> Any:
        leaves = dict(arrays.leaves(batch))
        swapped = {identity: leaves[key] for identity, key in self._keys.items()}
        if not swapped:
            raise LookupError("it is not known how the batch reached these calls")
        for function, *given, result in self._calls:
            flat, layout = private.tree_flatten(given)
            args, kwargs = private.tree_unflatten([swapped.get(id(a), a) for a in flat], layout)
            made = function(*args, **kwargs)
            swapped.update(zip(map(id, tensors_in((result,))), tensors_in((made,)), strict=True))
        return swapped[id(self._target)]


def _test(
    feed: FeedState, recipe: _Recipe, judge: Judge, positions: Sequence[int], filler: list[Any]
) -> Iterator[list[Row]]:
    """The offenders in each batch. The calls may assume its size, so the last is filled up."""
    assert feed.load_batch is not None
    for start in range(0, len(positions), len(filler)):
        chosen = positions[start : start + len(filler)]
        with private.untraced(), torch.no_grad():
            batch, rows = feed.load_batch([*chosen, *filler[len(chosen) :]])
            bad = judge(recipe.run(batch))
        yield [rows[row]._replace(error=why) for row, why in bad.items() if row < len(chosen)]


def _growing(found: list[Row], batches: Iterator[list[Row]]) -> Iterator[Tested]:
    yield Tested(tuple(found), complete=False)
    written, complete = len(found), False
    with suppress(Exception):  # as at a sample that cannot be loaded
        for more in batches:
            found += more
            if len(found) >= 2 * written > 0:  # so that all that is written stays in proportion
                written = len(found)
                yield Tested(tuple(found), complete=False)
        complete = True
    yield Tested(tuple(found), complete)
