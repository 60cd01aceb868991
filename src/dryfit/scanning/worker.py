"""A local worker: chunks come in on standard input, and results go out on standard output."""

from __future__ import annotations

import os
import pickle
import sys

from dryfit.formats import limits
from dryfit.scanning.reading import read_chunk
from dryfit.system import processes


def serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the results
    processes.limit_memory(limits.WORKER_BYTES)
    while True:
        try:
            chunk = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        result = read_chunk(chunk, _start_clock)
        processes.limit_time(0)
        pickle.dump(result, results, pickle.HIGHEST_PROTOCOL)
        results.flush()
        del result


def _start_clock(size: int) -> None:
    processes.limit_time(limits.SECONDS + size // limits.MIB)
