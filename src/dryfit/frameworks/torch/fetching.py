"""Fetch a DataLoader's batch together with what is known of its samples.

This runs in worker processes too, so everything in a `Parcel` is picklable.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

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
from dryfit.tracing.data.feeds import error_text, files_by_row
from dryfit.tracing.failure.error_notes import chain, note_on
from dryfit.tracing.session import Session


@dataclass
class Tap:
    """Takes the place of an iterator's `collate_fn`, and asks its fetchers for parcels."""

    collate: Any
    describer: Describer = field(default_factory=Describer)
    position: int = 0  # in a stream

    def __call__(self, samples: Any) -> Any:
        """For a worker, or an iterator, that dryfit's patches do not reach."""
        return self.collate(samples)


@dataclass
class Parcel:
    batch: Any = None
    rows: Sequence[Row] = ()
    read_at: Stack = ()
    stage: Stage = "sample"
    error: Any = None  # the exception, or PyTorch's wrapper of it where it left a worker
    captured: Failure | None = None

    def pin_memory(self) -> Parcel:
        self.batch = private.pin_memory(self.batch)
        return self


def underlying(dataset: Any, indices: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The data set before splitting, and the same samples' positions in it."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    return dataset, indices


class Fetching:
    def __init__(self, session: Session) -> None:
        self._session = session

    def fetch(self, original: Any, fetcher: Any, index: Any) -> Any:
        """Only here are a batch's indices, files and uncollated samples all in sight."""
        tap = fetcher.collate_fn
        if not isinstance(tap, Tap):
            return original(fetcher, index)
        parcel = Parcel()
        try:
            with self._session.recorder.paused():
                samples = self._samples(fetcher, index, tap, parcel)
                parcel.stage = "batching"
                parcel.batch = tap.collate(samples)
        except StopIteration:
            raise
        except Exception as error:
            self._pack(error, parcel)
        rows = parcel.rows
        has_files = any(rows.files if isinstance(rows, RowBlock) else (row.files for row in rows))
        parcel.read_at = self._session.files.read_at if has_files else ()
        return parcel

    def _samples(self, fetcher: Any, index: Any, tap: Tap, parcel: Parcel) -> Any:
        streams = isinstance(fetcher, private.StreamFetcher)
        if streams and fetcher.ended:
            raise StopIteration
        if not fetcher.auto_collation:
            return next(fetcher.dataset_iter) if streams else fetcher.dataset[index]
        if not streams:
            return self.load(*underlying(fetcher.dataset, index), tap, parcel)
        rows = parcel.rows = list[Row]()
        samples = list(itertools.islice(self.stream(fetcher.dataset_iter, tap, rows), len(index)))
        fetcher.ended = len(samples) < len(index)
        if not samples or (fetcher.drop_last and fetcher.ended):
            raise StopIteration
        return samples

    def load(self, dataset: Any, indices: Sequence[Any], tap: Tap, parcel: Parcel) -> Any:
        """The samples at `indices`. Each gets a row in the parcel, the one that raises included."""
        opened = self._session.files
        if getattr(dataset, "__getitems__", None):
            with opened.collecting() as files:
                samples = dataset.__getitems__(indices)
            if isinstance(samples, list) and len(samples) == len(indices):
                parcel.rows = self._rows(tap, indices, files_by_row(files, len(samples)), samples)
            return samples
        samples, shares = [], list[tuple[str, ...]]()
        with opened.collecting():
            for index in indices:
                files = opened.collect_anew()
                try:
                    samples.append(dataset[index])
                except Exception as error:
                    failed = Row(_position(index), tuple(files), (), None, error_text(error))
                    parcel.rows = [*map(self._row, repeat(tap), indices, shares, samples), failed]
                    raise
                shares.append(tuple(files))
        parcel.rows = self._rows(tap, indices, shares, samples)
        return samples

    def _rows(
        self, tap: Tap, indices: Sequence[Any], files: list[tuple[str, ...]], samples: list[Any]
    ) -> Sequence[Row]:
        # A sample, or an index, may be anything at all.
        with suppress(Exception), private.untraced():
            if (columns := tap.describer.columns(samples)) is not None:
                return RowBlock([*map(operator.index, indices)], files, columns)
        return [*map(self._row, repeat(tap), indices, files, samples)]

    def stream(self, iterator: Iterator[Any], tap: Tap, rows: list[Row]) -> Iterator[Any]:
        worker = get_worker_info()
        alone = worker is None or worker.num_workers == 1
        while True:
            position = tap.position if alone else None
            with self._session.files.collecting() as files:
                try:
                    sample = next(iterator)
                except StopIteration:
                    return
                except Exception as error:
                    rows.append(Row(position, tuple(files), (), None, error_text(error)))
                    raise
            tap.position += 1
            rows.append(self._row(tap, position, files, sample))
            yield sample

    def _row(self, tap: Tap, index: Any, files: Sequence[str], sample: Any) -> Row:
        try:
            with private.untraced():
                fields = tap.describer.fields(sample)
        except Exception:  # a sample may be anything at all
            fields = ()
        return Row(_position(index), tuple(files), fields, index if type(index) is str else None)

    def _pack(self, error: Exception, parcel: Parcel) -> None:
        note, worker = note_on(error), get_worker_info()
        files = [frame.f_code.co_filename for frame, _, _ in frames.frames_of(error)]
        if any(slashed(file).endswith("data/_utils/collate.py") for file in files):
            note.op = Op("collate", "batch")
        parcel.error = error
        if worker is not None:
            parcel.error = private.ExceptionWrapper(
                where=f"in DataLoader worker process {worker.id}"
            )
            with self._session.bookkeeping("describing a worker's error"):
                parcel.captured = self._session.failures.describe(list(chain(error)))


def _position(index: Any) -> int | None:
    if isinstance(index, torch.Tensor) and index.numel() != 1:
        return None
    return operator.index(index) if hasattr(index, "__index__") else None
