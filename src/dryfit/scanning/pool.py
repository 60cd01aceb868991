"""Workers on this machine, one for each core.

They are plain subprocesses. multiprocessing would either fork a program that may hold threads or
import the caller's script again, and a library that crashes on one file would break its pool.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from dryfit.errors import is_debugging
from dryfit.formats import limits
from dryfit.scanning.dispatch import WorkerDied
from dryfit.scanning.reading import Chunk, Result
from dryfit.system import processes

# The data's folder stays off the path, so that no file in it is ever imported.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; import dryfit.scanning.worker as w; w.serve()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class LocalPool:
    def __init__(self) -> None:
        self.width = processes.usable_cores()
        self._threads = ThreadPoolExecutor(self.width)
        self._own = threading.local()
        self._started: list[subprocess.Popen[bytes]] = []
        self._lock, self._closed = threading.Lock(), False

    def submit(self, chunk: Chunk) -> Future[Result]:
        return self._threads.submit(self._read, chunk)

    def is_alive(self) -> bool:
        return True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._started:
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._started:
            with suppress(OSError), process:
                pass  # closes its pipes and waits for it

    def _read(self, chunk: Chunk) -> Result:
        process = getattr(self._own, "process", None) or self._start()
        assert process.stdin and process.stdout
        started = time.monotonic()
        try:
            pickle.dump(chunk, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            result: Result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._own.process = None
            with suppress(OSError), process:
                pass
            raise _ending(process.returncode, time.monotonic() - started) from None
        return result

    def _start(self) -> subprocess.Popen[bytes]:
        home = str(Path(__file__).parents[2])
        path = [each for each in sys.path if each not in ("", os.getcwd())]
        with self._lock:
            if self._closed:
                raise WorkerDied("the scan has ended")
            self._own.process = process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *path, home],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if is_debugging() else subprocess.DEVNULL,
                env={**os.environ, **_ONE_THREAD},
                **processes.APART,  # Ctrl-C is for the scan, which then ends its workers
            )
            self._started.append(process)
        return process


def _ending(status: int, seconds: float) -> Exception:
    crash = processes.crash_name(status)
    if crash == "SIGPROF" or (status == 1 and seconds >= limits.SECONDS):  # see `limit_time`
        return WorkerDied(f"reading it took more than {limits.SECONDS} s")
    if crash:
        return WorkerDied(f"its reader ended with {crash}")
    return RuntimeError(f"a worker exited with status {status}")
