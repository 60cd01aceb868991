"""Walk a tf.data pipeline again, one sample at a time, to learn where each came from."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from dryfit.evidence import messages
from dryfit.evidence.columns import Column, RowBlock
from dryfit.evidence.data import Field, Row
from dryfit.evidence.run import SampleFailure
from dryfit.frameworks.tensorflow import private
from dryfit.system.paths import slashed
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.data.feeds import FeedState, rows_of_batch
from dryfit.tracing.data.sources import Item, stacked
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session

# Stages that change only the order or timing of elements.
TRANSPARENT = ("Shuffle", "Repeat", "Prefetch", "Cache", "Options", "Cardinality", "V1Adapter")
_KEEP_ORDER = ("MapDataset", "Prefetch", "Options", "Cardinality", "V1Adapter")
_PLAIN_BATCHING = ("_BatchDataset", "_ParallelBatchDataset")
_MAPS = ("_MapDataset", "_ParallelMapDataset")
_LONGEST_PATH = 1024
_MOST_IN_A_BRIEF_SEARCH = 256
_MOST_OVERTAKEN = 256  # a parallel map need not be deterministic

Generators = Callable[[Any], Callable[[], Iterator[Any]] | None]


@dataclass(frozen=True)
class Element:
    position: int
    value: Any = None
    files: tuple[str, ...] = ()
    record: str | None = None
    error: str = ""


def stages(dataset: Any) -> Iterator[Any]:
    """The pipeline from its end back to its first source."""
    while True:
        yield dataset
        inputs = private.upstream(dataset)
        if not inputs:
            return
        dataset = inputs[0]


def batching_stage(dataset: Any) -> Any:
    names = ("BatchDataset", "GroupByWindowDataset")
    return next((s for s in stages(dataset) if type(s).__name__.endswith(names)), None)


def sample_stage(dataset: Any) -> Any:
    batching = batching_stage(dataset)
    return dataset if batching is None else private.upstream(batching)[0]


def rebatched(dataset: Any, samples: list[Any]) -> Any:
    """The batch that the pipeline would make of some of its samples."""
    batching = batching_stage(dataset)
    if batching is None:
        return samples[0]
    batch = stacked(tf.stack, samples)
    for stage in [*itertools.takewhile(lambda s: s is not batching, stages(dataset))][::-1]:
        if type(stage).__name__ in _MAPS:
            batch = private.apply(private.stage_function(stage), batch)
    return batch


class Walk:
    def __init__(self, session: Session, generator_of: Generators) -> None:
        self._session = session
        self._generator_of = generator_of
        self._describer = Describer()
        self._has_traced_failure = False
        self._skipped = 0

    def rows(self, dataset: Any, feed: FeedState) -> Iterator[Row | RowBlock]:
        batching, samples = batching_stage(dataset), sample_stage(dataset)
        self._session.files.take_recent()
        self._skipped = self._known_good(dataset, feed)
        for element in self.elements(samples):
            opened = self._session.files.take_recent()
            files = tuple(dict.fromkeys((*element.files, *opened)))
            fields = () if element.error else self._describer.fields(element.value)
            size = arrays.batch_size(fields)
            if batching is None and size and size > 1 and len(files) >= size:
                yield from rows_of_batch(self._describer, element.value, files, None)
            else:
                row = Row(element.position, files, fields, element.record, element.error)
                self._session.stray_ids.sample(row, element.value)
                yield row
            if self._skipped and not element.position:
                yield _alike(range(1, self._skipped), feed.alike or ())

    def items(self, dataset: Any) -> Iterator[Item]:
        recorder, files, elements = self._session.recorder, self._session.files, None
        self._has_traced_failure = True
        with suppress(Exception):  # a generator cannot go on after an error
            while True:
                with recorder.paused():
                    files.take_recent()
                    elements = elements or self.elements(sample_stage(dataset))
                    if (found := next(elements, None)) is None:
                        return
                own = tuple(dict.fromkeys((*found.files, *files.take_recent())))
                yield Item(Row(found.position, own, (), found.record, found.error), found.value)

    def _known_good(self, dataset: Any, feed: FeedState) -> int:
        """How many leading samples need no second reading, since they passed and are all alike."""
        passed = feed.position * (feed.info.batch_size or 0) - _MOST_OVERTAKEN
        # They must be most of the data, or they might be the odd ones.
        is_most = feed.failed and 2 * passed >= (feed.info.length or math.inf)
        is_far = not self._session.reruns and passed > _MOST_IN_A_BRIEF_SEARCH
        if not feed.alike or not (is_most or is_far):
            return 0
        *kinds, first = (type(stage).__name__ for stage in stages(dataset))
        at = next((n for n, kind in enumerate(kinds) if kind in _PLAIN_BATCHING), None)
        if at is None or first != "_TensorSliceDataset" or self._session.steps.overflows:
            return 0
        in_order = all(any(name in kind for name in _KEEP_ORDER) for kind in kinds[at + 1 :])
        untouched = all(any(name in kind for name in _KEEP_ORDER[1:]) for kind in kinds[:at])
        return passed if in_order and untouched and "_FlatMapDataset" not in kinds else 0

    def elements(self, dataset: Any) -> Iterator[Element]:
        kind, inputs = type(dataset).__name__, private.upstream(dataset)
        if generator := self._generator_of(dataset):
            return (Element(n, value) for n, value in enumerate(generator()))
        if any(name in kind for name in TRANSPARENT):
            return self.elements(inputs[0])
        if kind in _MAPS:
            return self._mapped(self.elements(inputs[0]), private.stage_function(dataset))
        if kind == "_FilterDataset":
            keeps = private.stage_function(dataset)
            return (e for e in self.elements(inputs[0]) if e.error or private.apply(keeps, e.value))
        if kind == "_IgnoreErrorsDataset":
            return (element for element in self.elements(inputs[0]) if not element.error)
        if kind in ("_TakeDataset", "_SkipDataset"):
            return self._part(dataset, inputs[0])
        if kind == "_ZipDataset":
            return self._zipped(private.zipped(dataset))
        if kind.endswith(("InterleaveDataset", "_FlatMapDataset")):
            expand = private.stage_function(dataset)
            return _records(self.elements(inputs[0]), lambda e: private.apply(expand, e.value))
        if kind in ("TFRecordDatasetV2", "TextLineDatasetV2"):
            files, compression = private.record_files(dataset)
            return _records(self.elements(files), lambda e: type(dataset)(e.value, compression))
        values: Iterator[tuple[int, Any]] = enumerate(dataset)
        if self._skipped:
            rest = enumerate(dataset.skip(self._skipped), self._skipped)
            values = itertools.chain(itertools.islice(values, 1), rest)
        return (Element(n, value, _paths_in(value)) for n, value in values)

    def _mapped(self, elements: Iterator[Element], function: Any) -> Iterator[Element]:
        reads = self._session.reruns and private.reads_files(function)
        for element in elements:
            # A path that is computed inside the graph can be seen only by running it eagerly.
            apply = private.apply_eagerly if reads and not element.files else private.apply
            try:
                if not element.error:
                    element = replace(element, value=apply(function, _tensors(element, function)))
            except tf.errors.OpError as error:
                self._trace_failure(error, function, element)
                element = replace(element, error=messages.gist(error.message)[:200])
            yield element

    def _part(self, dataset: Any, whole: Any) -> Iterator[Element]:
        elements, count = self.elements(whole), private.count_of(dataset)
        reordered = any(n in type(s).__name__ for s in stages(whole) for n in ("Shuffle", "Repeat"))
        if reordered or count < 0:
            return elements  # any sample may land in this part
        takes = type(dataset).__name__ == "_TakeDataset"
        return itertools.islice(elements, *((count,) if takes else (count, None)))

    def _zipped(self, datasets: Any) -> Iterator[Element]:
        for parts in zip(*map(self.elements, tf.nest.flatten(datasets)), strict=False):
            yield Element(
                parts[0].position,
                tf.nest.pack_sequence_as(datasets, [part.value for part in parts]),
                tuple(file for part in parts for file in part.files),
                parts[0].record,
                next((part.error for part in parts if part.error), ""),
            )

    def _trace_failure(self, error: Exception, function: Any, element: Element) -> None:
        if self._has_traced_failure:
            return
        self._has_traced_failure, session = True, self._session

        def eagerly() -> None:
            value = _tensors(element, function)
            session.recorder.label(value, None)
            private.apply_eagerly(function, value)

        session.probe(eagerly, error)
        if note_on(error).twin is not None:
            session.output.write_with_sources(
                SampleFailure(session.failures.describe(list(chain(error))))
            )


def _alike(positions: range, fields: Sequence[Field]) -> RowBlock:
    count = len(positions)
    columns = [Column(f.key, f.dtype, [f.shape] * count, [None] * count) for f in fields]
    return RowBlock([*positions], [()] * count, columns)


def _tensors(element: Element, function: Any) -> Any:
    """A generator's elements are still Python values."""
    if all(map(tf.is_tensor, tf.nest.flatten(element.value))):
        return element.value
    return private.normalise(element.value, function)


def _records(containers: Iterator[Element], expand: Callable[[Element], Any]) -> Iterator[Element]:
    positions = itertools.count()
    for container in containers:
        for record, value in enumerate(expand(container)):
            yield Element(next(positions), value, container.files, str(record))


def _paths_in(value: Any) -> tuple[str, ...]:
    scalars = [
        leaf.numpy()
        for leaf in tf.nest.flatten(value)
        if isinstance(leaf, tf.Tensor) and leaf.dtype == tf.string and not leaf.shape.rank
    ]
    names = [os.fsdecode(text) for text in scalars if len(text) < _LONGEST_PATH]
    return tuple(slashed(os.path.abspath(name)) for name in names if os.path.isfile(name))
