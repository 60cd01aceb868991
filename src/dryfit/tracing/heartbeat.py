"""Report the script's progress a few times a second, and apply the stopping rule."""

from __future__ import annotations

import _thread
import os
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from dryfit.evidence.run import Ending, Progress
from dryfit.tracing import frames

if TYPE_CHECKING:
    from dryfit.tracing.session import Session


class Heartbeat:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._beating = False

    def start(self) -> None:
        if not self._beating and not self._session.plan.real and not self._session.is_forked:
            self._beating = True
            # Not a `threading.Thread`, which the script could see and wait for.
            _thread.start_new_thread(self._beat, ())

    def report(self) -> None:
        session, steps = self._session, self._session.steps
        main = sys._current_frames().get(threading.main_thread().ident or 0)
        session.journal.write(
            Progress(
                steps=steps.count,
                computed=steps.computed,
                training_steps=steps.training,
                compute_seconds=steps.compute_seconds,
                samples=session.feeds.samples,
                unread=session.feeds.unread(),
                uncomputed_shapes=len(steps.uncomputed_shapes),
                shortened_passes=session.shortened_passes,
                aborted=dict(session.failures.aborted),
                at=frames.user_stack(main) if main and not session.ending else (),
                data=session.feeds.sample_log.tallies(),
                rank=session.rank,
                expired=session.stopping.expired,
                waiting=main is not None and frames.is_in_a_collective(main),
            )
        )

    def _beat(self) -> None:
        session = self._session
        while True:
            time.sleep(session.plan.budget.heartbeat)
            session.stopping.tick()
            # The script may be changing the tables that are read here; the next beat will do.
            with suppress(RuntimeError, OSError):
                self.report()
                # A rank may be waiting for another, so the supervisor stops those.
                if session.stopping.expired and not session.ending and session.rank is None:
                    self._stop()

    def _stop(self) -> None:
        """Exit outright: a script could catch any exception, and its clean-up is not wanted."""
        self._session.feeds.sample_log.flush()
        self.report()
        self._session.write_with_sources(Ending("stopped"))
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(0)
