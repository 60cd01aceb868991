"""Workers on a Dask cluster. They need dryfit installed, and must see the same paths."""

from __future__ import annotations

import time
from concurrent.futures import Future
from typing import Any

from dryfit.errors import UsageError
from dryfit.scanning.dispatch import WorkerDied
from dryfit.scanning.reading import Chunk, Result, read_chunk

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--cluster needs Dask; run `pip install 'dryfit[cluster]'`") from None
        if not address.strip():
            raise UsageError("--cluster needs the address of a Dask scheduler")
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._killed = distributed.KilledWorker
        self._manned_at = time.monotonic()
        self.width = max(sum(self._client.nthreads().values()), 1)

    def submit(self, chunk: Chunk) -> Future[Result]:
        """Dask itself runs a chunk again when its worker dies, up to a few times."""
        answer: Future[Result] = Future()
        held = [self._client.submit(_read_sealed, _Sealed(chunk), pure=False)]

        def settle(done: Any) -> None:
            try:
                answer.set_result(done.result())
            except self._killed:
                answer.set_exception(WorkerDied("it ended each Dask worker that read it"))
            except BaseException as error:
                answer.set_exception(RuntimeError(f"the cluster failed with {error!r}"))
            held.clear()  # Dask forgets a task that nobody holds

        held[0].add_done_callback(settle)
        return answer

    def is_alive(self) -> bool:
        if self._client.status == "running" and self._client.nthreads():
            self._manned_at = time.monotonic()
        return time.monotonic() - self._manned_at < _SECONDS_WITHOUT_WORKERS

    def close(self) -> None:
        self._client.close()


class _Sealed:
    """Hides a chunk from Dask, which would search its tuples and lists for keys and tasks."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk


def _read_sealed(sealed: _Sealed) -> Result:
    return read_chunk(sealed.chunk)
