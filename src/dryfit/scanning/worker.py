"""A local worker: chunks come in on standard input, and results go out on standard output."""

from __future__ import annotations

import os
import pickle
import resource
import signal
import sys
from contextlib import suppress

from dryfit.formats import limits
from dryfit.scanning.reading import read_chunk


def serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the results
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no file behind
        resource.setrlimit(resource.RLIMIT_DATA, (limits.WORKER_BYTES, limits.WORKER_BYTES))
    while True:
        try:
            chunk = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        result = read_chunk(chunk, _start_clock)
        signal.setitimer(signal.ITIMER_PROF, 0)
        pickle.dump(result, results, pickle.HIGHEST_PROTOCOL)
        results.flush()
        del result


def _start_clock(size: int) -> None:
    """The signal ends the process, even from inside a library's endless loop."""
    signal.setitimer(signal.ITIMER_PROF, limits.SECONDS + size // limits.MIB)
