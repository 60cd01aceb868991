"""What one process writes to its journal, and under which rank."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dryfit.errors import show_if_debugging
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.run import Gap, Sources
from dryfit.tracing.data.opened_files import OpenedFiles
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.user_sources import read_sources


class Output:
    def __init__(
        self, journal: Writer | MemoryJournal, files: OpenedFiles, recorder: Recorder
    ) -> None:
        self.journal = journal
        self.rank = _rank_from_launcher()
        self._files, self._recorder = files, recorder
        self._process = os.getpid()
        self._gaps: set[Gap] = set()
        self._sent_sources: set[str] = set()

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    def join_as(self, rank: int) -> None:
        self.rank = rank
        self.claim_journal()

    def claim_journal(self) -> None:
        """A fork that trains, unlike one that loads data, needs a journal of its own."""
        if self.is_forked and isinstance(self.journal, Writer):
            self.journal.take_over()
            self._process = os.getpid()
            self._sent_sources.clear()

    def write_with_sources(self, record: object) -> None:
        with self._files.collecting():
            texts = read_sources(list(self._files.settings), self._sent_sources)
        if texts:
            self.journal.write(Sources(texts, tuple(sys.argv[1:])))
        self.journal.write(record)

    def gap(self, gap: Gap) -> None:
        if gap not in self._gaps:
            self._gaps.add(gap)
            self.journal.write(gap)

    @contextmanager
    def bookkeeping(self, task: str) -> Iterator[None]:
        """dryfit's own work, which is not traced and whose bugs must not reach the script."""
        thread = self._recorder.thread
        before, thread.paused = thread.paused, True
        try:
            yield
        except Exception as error:
            show_if_debugging()
            self.gap(
                Gap(f"dryfit failed at {task} ({type(error).__name__}) and went on without it")
            )
        finally:
            thread.paused = before

    def forget(self) -> None:
        """The journal has been emptied, so all must be said again."""
        self._sent_sources.clear()
        self._gaps.clear()


def _rank_from_launcher() -> int | None:
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "1")
    return int(rank) if rank.isdigit() and size != "1" else None
