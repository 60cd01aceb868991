"""Bytes that can be read by range, whether they are on a disk, behind a URL or in memory."""

from __future__ import annotations

import io
import os
from typing import IO, Any

from dryfit.formats.limits import MIB
from dryfit.system import files

HEAD_BYTES = 4096
_FIRST_BLOCK, _LARGEST_BLOCK = 16 * 1024, 8 * MIB


def is_url(path: str) -> bool:
    return "://" in path


class ByteSource:
    """`head` is the first few kilobytes, which every reader wants."""

    __slots__ = ("head", "size")
    head: bytes
    size: int

    def read_at(self, offset: int, count: int) -> bytes:
        raise NotImplementedError

    def tail(self, count: int) -> bytes:
        if self.size <= len(self.head):
            return self.head[-count:]
        return self.read_at(max(self.size - count, 0), count)

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(_Ranges(self))


class LocalFile(ByteSource):
    __slots__ = ("_descriptor",)

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.head = head = os.read(descriptor, HEAD_BYTES)
        self.size = len(head) if len(head) < HEAD_BYTES else os.lseek(descriptor, 0, os.SEEK_END)

    def read_at(self, offset: int, count: int) -> bytes:
        return files.read_at(self._descriptor, count, offset)

    def stream(self) -> IO[bytes]:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return open(self._descriptor, "rb", closefd=False)


class Blob(ByteSource):
    __slots__ = ("_data",)

    def __init__(self, data: bytes) -> None:
        self._data, self.head, self.size = data, data[:HEAD_BYTES], len(data)

    def read_at(self, offset: int, count: int) -> bytes:
        return self._data[offset : offset + count]

    def stream(self) -> IO[bytes]:
        return io.BytesIO(self._data)


class Window(ByteSource):
    """Part of another source, such as a member of a tar file."""

    __slots__ = ("_start", "_whole")

    def __init__(self, whole: ByteSource, start: int, size: int) -> None:
        self._whole, self._start, self.size = whole, start, size
        self.head = self.read_at(0, HEAD_BYTES)

    def read_at(self, offset: int, count: int) -> bytes:
        return self._whole.read_at(self._start + offset, max(min(count, self.size - offset), 0))


class RemoteFile(ByteSource):
    """Fetches larger blocks for as long as reading goes straight on.

    `failure` keeps the store's error, which a format's library may disguise as a damaged file.
    """

    __slots__ = ("_block", "_path", "_start", "_store", "failure")

    def __init__(self, url: str) -> None:
        from fsspec.core import url_to_fs

        self._store, self._path = url_to_fs(url)
        self.failure: Exception | None = None
        self._start, self._block = 0, b""
        self.size = self._store.size(self._path)
        self.head = self.read_at(0, HEAD_BYTES)

    def read_at(self, offset: int, count: int) -> bytes:
        end, held = min(offset + count, self.size), self._start + len(self._block)
        if end <= offset:
            return b""
        if offset < self._start or end > held:
            onward = self._start <= offset <= held
            ahead = min(2 * len(self._block), _LARGEST_BLOCK) if onward else 0
            stop = min(max(end, offset + max(ahead, _FIRST_BLOCK)), self.size)
            try:
                self._block = self._store.cat_file(self._path, start=offset, end=stop)
                self._start = offset
                if len(self._block) != stop - offset:
                    raise OSError("it did not send the range that was asked for")
            except Exception as error:
                self.failure = error
                raise
        return self._block[offset - self._start : end - self._start]


class _Ranges(io.RawIOBase):
    def __init__(self, source: ByteSource) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("a seek to before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
