"""Name the samples of a tf.data pipeline in real training, where no Python may be run again."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Row
from dryfit.frameworks.tensorflow import private, side_effects
from dryfit.frameworks.tensorflow.datasets import Datasets, follow
from dryfit.frameworks.tensorflow.pipelines import TRANSPARENT, Walk, sample_stage, stages
from dryfit.tracing import frames
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.data.feeds import FeedState, SampleReader, failed_row
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_RECENT_SAMPLES = 2048
_WALKED = (
    *("MapDataset", "InterleaveDataset", "FilterDataset", "IgnoreErrorsDataset", "ZipDataset"),
    *("TakeDataset", "SkipDataset", "TFRecordDatasetV2", "TextLineDatasetV2"),
)
_ITERATED = (
    *("TensorSliceDataset", "TensorDataset", "RangeDataset", "ConcatenateDataset"),
    *("ShardDataset", "BatchDataset", "UnbatchDataset"),
)


def install(session: Session, _: Any) -> None:
    datasets = WatchedDatasets(session)
    follow(session, datasets)
    session.patches.wrap(private.script_ops, private.PYTHON_OP_MAKER, datasets.wrap_function)


class WatchedDatasets(Datasets):
    """Notes the latest samples of each stage that runs Python, as they pass."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._describer = session.feeds.new_describer()
        self._recent: SideTable[deque[Row]] = SideTable()
        self._of_next_stage: deque[Row] | None = None  # its function is traced before it is built
        self._latest: Any = None

    def note_construction(self, original: Any, dataset: Any, /, *args: Any, **kwargs: Any) -> None:
        super().note_construction(original, dataset, *args, **kwargs)
        recent, self._of_next_stage = self._of_next_stage, None
        if recent is not None:
            self._recent.set(dataset, recent)

    def wrap_generator(self, original: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not callable(generator) or frames.is_called_from("keras"):
            return super().wrap_generator(original, generator, *args, **kwargs)
        recent: deque[Row] = deque(maxlen=_RECENT_SAMPLES)

        def noted(*given: Any) -> Iterator[Any]:
            draw = iter(generator(*given)).__next__
            for position in itertools.count():
                try:
                    value = self._noting(recent, position, draw)
                except StopIteration:
                    return
                yield value

        dataset = super().wrap_generator(original, noted, *args, **kwargs)
        self._recent.set(dataset, recent)
        return dataset

    def wrap_function(self, original: Any, /, func: Any, *args: Any, **kwargs: Any) -> Any:
        """Every `py_function` and `numpy_function` is made here."""
        if not frames.is_users(func) or not any(
            private.traces_a_stage(f) for f, _ in frames.callers()
        ):
            return original(func, *args, **kwargs)
        recent = self._of_next_stage = deque(maxlen=_RECENT_SAMPLES)

        def noted(*given: Any) -> Any:
            return self._noting(recent, None, lambda: func(*given))

        return original(private.autograph.do_not_convert(noted), *args, **kwargs)

    def _noting(self, recent: deque[Row], position: int | None, load: Callable[[], Any]) -> Any:
        with self._session.files.collecting() as files:
            try:
                value = load()
            except Exception as error:
                if not isinstance(error, StopIteration):
                    recent.append(failed_row(position, files, error))
                raise
        if files or position is not None:
            with self._session.bookkeeping("describing a sample"):
                recent.append(Row(position, tuple(files), self._describer.fields(value)))
        return value

    def _reader(self, dataset: Any, feed: FeedState) -> SampleReader:
        self._latest = dataset  # training may move on to other data, and free all the rest
        return functools.partial(self._rows, weakref.ref(dataset), feed)

    def _rows(self, held: Callable[[], Any], feed: FeedState) -> Iterator[Row | RowBlock]:
        walk, samples = Walk(self._session, lambda _: None), sample_stage(held())
        readable = next(filter(can_be_read_unnoticed, stages(samples)), None)
        if readable is samples:
            yield from walk.rows(held(), feed)
            return
        noted = [row for stage in stages(samples) for row in list(self._recent.get(stage) or ())]
        if readable is None or not feed.finite or (noted and feed.failed):
            yield from noted
        else:  # later stages give the arrays other shapes, but the files and labels are here
            for element in walk.elements(readable):
                fields = () if element.error else Describer().fields(element.value)
                labels = tuple(field for field in fields if field.ids and not field.shape)
                yield Row(element.position, element.files, labels, element.record)
        raise RuntimeError("not every sample was read")


def can_be_read_unnoticed(dataset: Any, is_iterated: bool = False) -> bool:
    """Whether a `Walk` of it runs none of the script's Python, and changes no state.

    A walk passes over shuffles and caches, unless it must iterate a later stage as it is.
    """
    kind = type(dataset).__name__
    is_walked = kind.endswith(_WALKED) or any(name in kind for name in TRANSPARENT)
    if not (is_walked or kind.endswith(_ITERATED)):
        return False
    if is_iterated and any(name in kind for name in ("Shuffle", "Cache")):
        return False
    ops = (op for graph in private.stage_graphs(dataset) for op in graph.get_operations())
    return all(side_effects.is_harmless(op, side_effects.RANDOM) for op in ops) and all(
        can_be_read_unnoticed(earlier, is_iterated or not is_walked)
        for earlier in private.upstream(dataset)
    )
