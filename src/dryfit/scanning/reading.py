"""Read a chunk of files. This is all that a worker does, here or on a cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from dryfit.evidence.survey import Flaw, Item, Limit, Reading, Role
from dryfit.formats.byte_sources import LocalFile, RemoteFile, is_url
from dryfit.formats.readers import Format, guarded
from dryfit.formats.request import Request
from dryfit.system import files

_REQUESTS_AT_ONCE = 16


class Chunk(NamedTuple):
    paths: list[str]
    format: Format
    decode: bool
    role: Role
    limit: Limit | None
    folder: str  # that relative paths start from
    known: Mapping[str, Item]  # what is not to be opened


class Result(NamedTuple):
    readings: list[Reading]
    ids: dict[str, set[int]]


def read_chunk(chunk: Chunk, starting: Callable[[int], object] | None = None) -> Result:
    """`starting` is told the size of each file before it is read."""
    if is_url(chunk.paths[0]):
        return _read_remote(chunk, starting)
    request = Request(chunk.decode, chunk.role, chunk.limit)
    module, noun = chunk.format
    readings: list[Reading] = []
    if not os.path.isdir(chunk.folder) and not all(map(os.path.isabs, chunk.paths)):
        return Result([Item(gap=f"a worker cannot open {chunk.folder}")] * len(chunk.paths), {})
    for path in chunk.paths:
        if path in chunk.known:
            readings.append(chunk.known[path])
            continue
        try:
            descriptor = os.open(os.path.join(chunk.folder, path), files.READ_ONLY)
            try:
                source = LocalFile(descriptor)
                if starting is not None:
                    starting(source.size)
                readings.append(guarded.read(module, noun, source, request))
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            readings.append(Item(gap="it was listed, but a worker did not find it"))
        except OSError as error:
            readings.append(Item(flaw=Flaw(f"cannot be read: {str(error.strerror).lower()}")))
    return Result(readings, request.seen)


def _read_remote(chunk: Chunk, starting: Callable[[int], object] | None) -> Result:
    from concurrent.futures import ThreadPoolExecutor

    def read(url: str) -> Result:
        request = Request(chunk.decode, chunk.role, chunk.limit)
        try:
            source = RemoteFile(url)
            if starting is not None:
                starting(source.size * _REQUESTS_AT_ONCE)  # the threads share one clock
            reading = guarded.read(*chunk.format, source, request)
            if source.failure is not None:
                raise source.failure
        except Exception as error:
            return Result([Item(gap=f"the store failed with {type(error).__name__}")], {})
        return Result([reading], request.seen)

    whole = Result([], {})
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        for result in threads.map(read, chunk.paths):
            whole.readings.extend(result.readings)
            for key, ids in result.ids.items():
                whole.ids.setdefault(key, set()).update(ids)
    return whole
