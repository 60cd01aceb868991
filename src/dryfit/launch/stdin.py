"""Give every run the same standard input, from its beginning."""

from __future__ import annotations

import os
import stat
import subprocess
import threading
from contextlib import suppress
from typing import IO

from dryfit.system import files

_CHUNK = 1 << 16
_TICK = 0.01
_PATIENCE = 1.0  # a process that could not be killed may hold the pipe and never read it


class Input:
    """The supervisor's standard input. A file is rewound, and a pipe recorded as it is read."""

    def __init__(self, spool_path: str) -> None:
        try:
            self._mode = os.fstat(0).st_mode
        except OSError:
            self._mode = 0
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(self._mode) else 0
        self._spool = files.open_to_append(spool_path)
        self._feeder: threading.Thread | None = None

    def rewind(self) -> int | None:
        """Begin a run. Returns what `Popen` takes as `stdin`; give the pipe it makes to `feed`."""
        if stat.S_ISFIFO(self._mode) or stat.S_ISSOCK(self._mode):
            return subprocess.PIPE
        if stat.S_ISREG(self._mode):
            os.lseek(0, self._start, os.SEEK_SET)
        return None if self._mode and not stat.S_ISDIR(self._mode) else subprocess.DEVNULL

    def feed(self, pipe: IO[bytes]) -> None:
        self._feeder = threading.Thread(target=self._copy_to, args=(pipe,), daemon=True)
        self._feeder.start()

    def _copy_to(self, pipe: IO[bytes]) -> None:
        """It reads only what is already there, so it never holds on to the input after the run."""
        sent = 0
        with suppress(OSError), pipe:  # the script closed its end, or the source broke
            while self._feeder is threading.current_thread():
                if chunk := files.read_at(self._spool, _CHUNK, sent):
                    sent += pipe.write(chunk)
                    pipe.flush()
                elif files.readable([0], _TICK):
                    if not (chunk := os.read(0, _CHUNK)):
                        return
                    os.write(self._spool, chunk)

    def hang_up(self) -> None:
        feeder, self._feeder = self._feeder, None
        if feeder is not None:
            feeder.join(_PATIENCE)

    def close(self) -> None:
        self.hang_up()
        os.close(self._spool)
