"""Hand files to workers in chunks, and put what comes back in order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Protocol

from dryfit.evidence.survey import Item, Limit, Reading, Role
from dryfit.formats.byte_sources import is_url
from dryfit.formats.readers import Format
from dryfit.formats.request import extremes
from dryfit.scanning.reading import Chunk, Result

UNREAD = Item(gap="the scan stopped first")

_LARGEST_CHUNK, _LARGEST_SLOW_CHUNK = 2000, 100
_QUICK_FORMATS = ("image", "npy", "yolo", "voc")
_CHUNKS_FOR_EACH_WORKER = 8


class WorkerDied(Exception):
    """A worker crashed or ran out of time. The message becomes the reason for an unread file."""


class Workers(Protocol):
    width: int

    def submit(self, chunk: Chunk) -> Future[Result]: ...
    def is_alive(self) -> bool: ...
    def close(self) -> None: ...


@dataclass
class Job:
    """Files to be read in one way. `readings` and `ids` are filled in."""

    files: list[str]
    format: Format
    role: Role = ""
    limit: Limit | None = None
    decode: bool = False
    readings: list[Reading] = field(default_factory=list)
    ids: dict[str, set[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.readings += [UNREAD] * len(self.files)


@dataclass
class Dispatcher:
    workers: Workers
    unopenable: Mapping[str, Item]
    _interned: dict[Item, Item] = field(default_factory=dict)

    def read(self, jobs: Sequence[Job], progress: Callable[[int, int], None] | None = None) -> None:
        total, done = sum(len(job.files) for job in jobs), 0
        waiting = deque((job, *span) for job in jobs for span in self._spans(job))
        running: dict[Future[Result], tuple[Job, int, int]] = {}
        while waiting or running:
            while waiting and len(running) < 2 * self.workers.width:
                span = waiting.popleft()
                running[self.workers.submit(self._chunk(*span))] = span
            finished = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            if not finished and not self.workers.is_alive():
                raise RuntimeError("the cluster has no workers")
            for future in finished:
                job, start, end = running.pop(future)
                try:
                    result = future.result()
                except WorkerDied as death:
                    if end - start > 1:  # halve it until the file to blame stands alone
                        middle = (start + end) // 2
                        waiting += [(job, start, middle), (job, middle, end)]
                        continue
                    result = Result([Item(gap=str(death))], {})
                self._keep(job, start, result)
                done += end - start
            if progress is not None:
                progress(done, total)

    def _spans(self, job: Job) -> Iterator[tuple[int, int]]:
        count = len(job.files)
        is_quick = job.format.module in _QUICK_FORMATS and not (job.decode or job.role)
        is_remote = bool(count) and is_url(job.files[0])
        size = max(count // (_CHUNKS_FOR_EACH_WORKER * self.workers.width), 8 if is_remote else 1)
        size = min(size, _LARGEST_CHUNK if is_quick and not is_remote else _LARGEST_SLOW_CHUNK)
        return ((start, min(start + size, count)) for start in range(0, count, size))

    def _chunk(self, job: Job, start: int, end: int) -> Chunk:
        paths = job.files[start:end]
        known = {path: self.unopenable[path] for path in self.unopenable.keys() & paths}
        return Chunk(paths, job.format, job.decode, job.role, job.limit, os.getcwd(), known)

    def _keep(self, job: Job, start: int, result: Result) -> None:
        intern = self._interned.setdefault
        job.readings[start : start + len(result.readings)] = [
            intern(each, each) if isinstance(each, Item) else each for each in result.readings
        ]
        for key, ids in result.ids.items():
            job.ids[key] = extremes(ids.union(job.ids.get(key, ())))
