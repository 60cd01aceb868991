"""Find every sample from which a model computes an id that is out of range."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from dryfit.evidence.data import COMPUTED_IDS, Field, Row, Rows
from dryfit.evidence.graph import VOID_IDS, Ids
from dryfit.evidence.run import Failure
from dryfit.tracing.failure import frame_values
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.data_graph import DataPart

_MOST_OFFENDERS = 5_000
_MOST_SOURCES = 8
_MOST_CHOICES = 1_000
_MOST_SEARCHES = 10

Columns = dict[int, Any]  # some samples, by the position of the argument that they would be


class StrayIdSearch:
    """Keeps the batches that had such ids, and puts the rest of the data to the same test."""

    def __init__(self) -> None:
        self._waiting: dict[int, Callable[[bool], Iterator[_Test]]] = {}
        self._tests: list[_Test] = []

    def add(
        self,
        part: Callable[[bool], DataPart | None],
        data: Any,
        leaves: Sequence[Any],
        whole: Sequence[Any],
        *,
        failed: bool = False,
    ) -> None:
        """Of the steps that failed, only the latest is kept."""
        sources = (whole, frame_values.arrays_in_scope())
        keys = {id(leaf): key for key, leaf in arrays.leaves(data)}

        def tests(may_trace: bool) -> Iterator[_Test]:
            if (found := part(may_trace)) is not None and found.id_uses:
                for use in found.read(leaves).strays:
                    yield _Test(found, use, leaves, keys, sources, () if failed else VOID_IDS)

        if failed or len(self._waiting) < _MOST_SEARCHES:
            self._waiting[-1 if failed else len(self._waiting)] = tests

    def begin(self, failure: Failure | None) -> None:
        is_about_ids = bool(failure and failure.op and failure.op.attrs.has_limit)
        for tests in self._waiting.values():
            with suppress(Exception):  # the step may have failed in its data-only part
                self._tests += [test for test in tests(is_about_ids) if test.known]

    def sample(self, row: Row, value: Any) -> None:
        """Told of each sample as the rest of a feed is read."""
        for test in self._tests:
            test.take(row, dict(arrays.leaves(value)))

    def batch(self, rows: Sequence[Row], value: Any) -> None:
        for test in self._tests:
            parts = [(key, a) for key, a in arrays.leaves(value) if arrays.is_array(a)]
            for n, row in enumerate(rows):
                test.take(row, {key: array[n] for key, array in parts if n < (*array.shape, 0)[0]})

    def finish(self, *, read_all: bool) -> Iterator[Rows]:
        found = [test.offenders(read_all=read_all) for test in self._tests]
        if rows := [row for own, _ in found for row in own]:
            yield Rows(COMPUTED_IDS, rows, complete=all(complete for own, complete in found if own))


class _Test:
    """One use of ids. The graph is for one batch size, so samples are tested in full batches."""

    def __init__(
        self,
        part: DataPart,
        use: int,
        leaves: Sequence[Any],
        keys: dict[int, str],
        sources: Sequence[Sequence[Any]],
        allowed: tuple[int, ...],
    ) -> None:
        self._numpy = sys.modules["numpy"]
        self._part, self._use, self._leaves, self._sources = part, use, leaves, sources
        self._limit, self._allowed = part.id_uses[use].limit, allowed
        self._keys = {at: keys[id(leaves[at])] for at in part.positions if id(leaves[at]) in keys}
        self._batch = {at: self._numpy.asarray(leaves[at]) for at in self._keys}
        self._size = _length(self._batch)
        # A search counts only if it meets these again, which shows that it read the right data.
        self.known = {self._content(self._batch, row) for row, _ in self._strays(self._batch)}
        self._pending: list[tuple[Row, Columns]] = []
        self._found: list[Row] = []
        self._has_met_known = False
        self._has_skipped = False

    def take(self, row: Row, parts: dict[str, Any]) -> None:
        sample = {at: self._numpy.asarray(parts.get(key)) for at, key in self._keys.items()}
        if all(array.shape == self._batch[at].shape[1:] for at, array in sample.items()):
            self._pending.append((row, sample))
        else:
            self._has_skipped = True
        if len(self._pending) == self._size:
            self._flush()

    def offenders(self, *, read_all: bool) -> tuple[list[Row], bool]:
        """With whether those are all."""
        self._flush()
        if self._has_met_known:
            return self._found, read_all and not self._has_skipped
        for columns in itertools.islice(self._whole_arrays(), _MOST_SOURCES):
            self._found, self._has_skipped = [], False
            for start in range(0, _length(columns), self._size):
                self._test(_pick(columns, slice(start, start + self._size)), start)
            if self._has_met_known:
                return self._found, not self._has_skipped
        return [], False

    def _whole_arrays(self) -> Iterator[Columns]:
        """Each way to take the batch's arrays for parts of arrays that the script holds."""
        for sources in self._sources:
            options = [self._like(batch, sources) for batch in self._batch.values()]
            for chosen in itertools.islice(itertools.product(*options), _MOST_CHOICES):
                if len({len(array) for array in chosen}) == 1:
                    yield dict(zip(self._batch, chosen, strict=True))

    def _like(self, batch: Any, sources: Sequence[Any]) -> list[Any]:
        shaped = {id(a): a for a in sources if arrays.shape_of(a)[1:] == batch.shape[1:]}
        read = (a if hasattr(a, "flags") else arrays.values_of(a) for a in shaped.values())
        found = [a for a in read if a is not None and a.ndim and len(a) >= self._size]
        # An array of positions holds every number, the stray one too, so it is tried last.
        are_flat = batch.ndim == 1 and batch.dtype.kind in "iuf"
        found = [a for a in found if a.dtype.kind in "iuf" or not are_flat]
        return sorted(found, key=lambda a: (float(a.max()) if are_flat else 0, -len(a)))

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if pending:
            columns = {at: self._numpy.stack([s[at] for _, s in pending]) for at in self._batch}
            self._test(columns, [row for row, _ in pending])

    def _test(self, columns: Columns, rows: Sequence[Row] | int) -> None:
        """Samples with no row of their own are numbered from `rows`."""
        if len(self._found) >= _MOST_OFFENDERS:
            self._has_skipped = True
            return
        try:
            columns = {at: a.astype(self._batch[at].dtype) for at, a in columns.items()}
            for n, ids in self._strays(columns):
                field = Field(str(self._limit), (), "int64", ids)
                row = Row(rows + n, (), ()) if isinstance(rows, int) else rows[n]
                self._found.append(row._replace(fields=(field,)))
                self._has_met_known |= self._content(columns, n) in self.known
        except Exception:  # other samples can fail in any way
            self._has_skipped = True

    def _content(self, columns: Columns, row: int) -> tuple[object, ...]:
        """Strings are held as objects, whose bytes are only addresses."""
        own = _pick(columns, slice(row, row + 1)).values()
        return tuple(repr(a.tolist()) if a.dtype.hasobject else a.tobytes() for a in own)

    def _strays(self, columns: Columns) -> Iterator[tuple[int, Ids]]:
        """Halve the rows until the offenders stand alone, since ids need not keep their order."""
        pending = [range(_length(columns))]
        while pending:
            rows = pending.pop()
            ids = self._ids(_pick(columns, self._numpy.resize(rows, self._size)))
            if ids is not None and ids.outside(self._limit, self._allowed):
                if len(rows) == 1:
                    yield rows[0], ids
                else:
                    pending += [rows[len(rows) // 2 :], rows[: len(rows) // 2]]

    def _ids(self, columns: Columns) -> Ids | None:
        leaves = [columns.get(at, leaf) for at, leaf in enumerate(self._leaves)]
        return arrays.ids_of(self._part.ids(leaves, self._use))


def _length(columns: Columns) -> int:
    return min(map(len, columns.values()))


def _pick(columns: Columns, rows: Any) -> Columns:
    return {at: array[rows] for at, array in columns.items()}
