"""Fetch a DataLoader's batch together with what is known of its samples.

This runs in worker processes too, so everything in a `Fetched` is picklable.
"""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, ClassVar

import torch
from torch.utils.data import Subset, get_worker_info

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Op, Stack
from dryfit.evidence.run import Failure, Stage
from dryfit.frameworks.torch import private
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.data.feeds import failed_row, files_by_row
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.session import Session

_NO_GPU = re.compile("CUDA|NVIDIA|accelerator")


@dataclass
class CollateProxy:
    """Stands in for an iterator's `collate_fn`, and tells its fetchers to return a `Fetched`."""

    collate: Any
    describer: Describer = field(default_factory=Describer)
    position: int = 0  # in a stream

    def __call__(self, samples: Any) -> Any:
        """For a worker, or an iterator, that dryfit's patches do not reach."""
        return self.collate(samples)


@dataclass
class Fetched:
    batch: Any = None
    rows: Sequence[Row] = ()
    read_at: Stack = ()
    stage: Stage = "sample"
    error: Any = None  # the exception, or PyTorch's wrapper of it where it left a worker
    captured: Failure | None = None

    def pin_memory(self) -> Fetched:
        self.batch = private.pin_memory(self.batch)
        return self


def underlying(dataset: Any, indices: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The data set before splitting, and the same samples' positions in it."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    return dataset, indices


class Fetching:
    installed: ClassVar[Fetching]  # for a spawned worker, to which none can be handed

    def __init__(self, session: Session) -> None:
        Fetching.installed = self
        self._session = session
        self._loads_untraced = session.reruns

    def fetch(self, original: Any, fetcher: Any, index: Any) -> Any:
        """Only here are a batch's indices, files and uncollated samples all in sight."""
        proxy = fetcher.collate_fn
        if not isinstance(proxy, CollateProxy):
            return original(fetcher, index)
        fetched = Fetched()
        try:
            with self._session.recorder.paused():
                samples = self._samples(fetcher, index, proxy, fetched)
                fetched.stage = "batching"
                fetched.batch = self._read(proxy.collate, samples)
        except StopIteration:
            raise
        except Exception as error:
            self._pack(error, fetched)
        if get_worker_info() is not None:
            self._session.share_calls()
        rows = fetched.rows
        has_files = any(rows.files if isinstance(rows, RowBlock) else (row.files for row in rows))
        fetched.read_at = self._session.files.read_at if has_files else ()
        return fetched

    def _samples(self, fetcher: Any, index: Any, proxy: CollateProxy, fetched: Fetched) -> Any:
        streams = isinstance(fetcher, private.StreamFetcher)
        if streams and fetcher.ended:
            raise StopIteration
        if not fetcher.auto_collation:
            if streams or (_position(index, proxy) is None and type(index) is not str):
                return next(fetcher.dataset_iter) if streams else fetcher.dataset[index]
            return self._load_each(*underlying(fetcher.dataset, [index]), proxy, fetched)[0]
        if not streams:
            return self.load(*underlying(fetcher.dataset, index), proxy, fetched)
        rows = fetched.rows = list[Row]()
        samples = list(itertools.islice(self.stream(fetcher.dataset_iter, proxy, rows), len(index)))
        fetcher.ended = len(samples) < len(index)
        if not samples or (fetcher.drop_last and fetcher.ended):
            raise StopIteration
        return samples

    def load(
        self, dataset: Any, indices: Sequence[Any], proxy: CollateProxy, fetched: Fetched
    ) -> Any:
        """The samples at `indices`. Each gets a row in `fetched`, the one that raises included."""
        opened = self._session.files
        if getattr(dataset, "__getitems__", None):
            with opened.collecting() as files:
                samples = self._read(dataset.__getitems__, indices)
            if isinstance(samples, list) and len(samples) == len(indices):
                fetched.rows = self._rows(
                    proxy, indices, files_by_row(files, len(samples)), samples
                )
            return samples
        return self._load_each(dataset, indices, proxy, fetched)

    def _load_each(
        self, dataset: Any, indices: Sequence[Any], proxy: CollateProxy, fetched: Fetched
    ) -> list[Any]:
        opened, read = self._session.files, functools.partial(operator.getitem, dataset)
        samples, shares = [], list[tuple[str, ...]]()
        with opened.collecting():
            for index in indices:
                files = opened.collect_anew()
                try:
                    samples.append(self._read(read, index))
                except Exception as error:
                    failed = failed_row(_position(index, proxy), files, error)
                    fetched.rows = [
                        *map(self._row, repeat(proxy), indices, shares, samples),
                        failed,
                    ]
                    raise
                shares.append(tuple(files))
        fetched.rows = self._rows(proxy, indices, shares, samples)
        return samples

    def _read(self, read: Callable[[Any], Any], key: Any) -> Any:
        """The tracer would double the cost of small transforms, so only a failure is traced."""
        tracer = private.pop_own_mode() if self._loads_untraced else None
        if tracer is None:
            return read(key)
        try:
            return read(key)
        except Exception as error:
            first = error
        finally:
            private.push_mode(tracer)
        if _NO_GPU.search(str(first)) and not torch.cuda.is_available():
            self._loads_untraced = False  # it is the tracer that moves tensors to the CPU
            return read(key)
        with self._session.files.collecting():
            try:
                read(key)
            except Exception as second:
                if frames.origin_of(second) == frames.origin_of(first):
                    raise
        raise first  # it came of a random draw, or of state that the first try changed

    def _rows(
        self,
        proxy: CollateProxy,
        indices: Sequence[Any],
        files: list[tuple[str, ...]],
        samples: list[Any],
    ) -> Sequence[Row]:
        # A sample, or an index, may be anything at all.
        with suppress(Exception), private.untraced():
            if (columns := proxy.describer.columns(samples)) is not None:
                positions = [*map(_position, indices, repeat(proxy))]
                if all(position is not None for position in positions):
                    return RowBlock(positions, files, columns)
        return [*map(self._row, repeat(proxy), indices, files, samples)]

    def stream(
        self, iterator: Iterator[Any], proxy: CollateProxy, rows: list[Row]
    ) -> Iterator[Any]:
        worker = get_worker_info()
        alone = worker is None or worker.num_workers == 1
        while True:
            position = proxy.position if alone else None
            with self._session.files.collecting() as files:
                try:
                    sample = next(iterator)
                except StopIteration:
                    return
                except Exception as error:
                    rows.append(failed_row(position, files, error))
                    raise
            proxy.position += 1
            rows.append(self._row(proxy, position, files, sample))
            yield sample

    def _row(self, proxy: CollateProxy, index: Any, files: Sequence[str], sample: Any) -> Row:
        try:
            with private.untraced():
                fields = proxy.describer.fields(sample)
        except Exception:  # a sample may be anything at all
            fields = ()
        return Row(
            _position(index, proxy), tuple(files), fields, index if type(index) is str else None
        )

    def _pack(self, error: Exception, fetched: Fetched) -> None:
        note, worker = note_on(error), get_worker_info()
        files = [frame.f_code.co_filename for frame, _, _ in frames.frames_of(error)]
        if any(slashed(file).endswith("data/_utils/collate.py") for file in files):
            note.op = Op("collate", "batch")
        fetched.error = error
        if worker is not None:
            fetched.error = private.ExceptionWrapper(
                where=f"in DataLoader worker process {worker.id}"
            )
            with self._session.bookkeeping("describing a worker's error"):
                fetched.captured = self._session.failures.describe(list(chain(error)))


def _position(index: Any, proxy: CollateProxy) -> Any:
    """A tensor that may not be read yet stands for its own value."""
    if type(index) is int:
        return index
    if isinstance(index, torch.Tensor):
        if index.numel() != 1 or index.is_floating_point():
            return None
        if not proxy.describer.may_read(index) and get_worker_info() is None:
            return index
    return operator.index(index) if hasattr(index, "__index__") else None
