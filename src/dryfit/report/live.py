"""What is shown while the script runs: its own output, and a progress line below that."""

from __future__ import annotations

import codecs
import io
import time
from contextlib import suppress
from typing import TextIO

from dryfit.report.outcome import Outcome
from dryfit.report.progress import StatusLine
from dryfit.report.text import printable

_MOST_HELD = 1 << 20  # characters of the script's output; the last ones say why it failed
_LAST = 4_000


class Live:
    """`aside` takes all but findings, so that the report's stream holds nothing else.

    With `quiet`, the script's output is held back, and shown only if the verdict is inconclusive.
    """

    def __init__(self, aside: TextIO, findings: TextIO, *, quiet: bool = False) -> None:
        self._quiet, self._held = quiet, ""
        self.last_output = ""
        self._line, self._findings = StatusLine(aside), findings
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._started = time.monotonic()
        self._at_line_start = True
        self._script_spoke = False

    def for_trials(self) -> Live:
        """One that shows only the progress line."""
        silent = Live(io.StringIO(), io.StringIO())
        silent.progress = self.progress  # type: ignore[method-assign]
        return silent

    def output(self, chunk: bytes) -> None:
        text = self._decoder.decode(chunk)
        self.last_output = (self.last_output + text)[-_LAST:]
        if not self._quiet:
            self._show_output(text)
            return
        self._held += text
        if len(self._held) > 2 * _MOST_HELD:
            self._held = f"[earlier output is left out]\n{self._held[-_MOST_HELD:]}"

    def _show_output(self, text: str) -> None:
        if text:
            self._line.write(text)
            self._at_line_start, self._script_spoke = text.endswith("\n"), True

    def say(self, message: str) -> None:
        self._new_line()
        self._line.write(f"dryfit: {printable(message)}\n")

    def loading_is_slow(self, seconds_left: float) -> None:
        self.say(
            f"loading the data is what takes the time, and about {_duration(seconds_left)} of it "
            "is left. `dryfit scan FOLDER` finds odd files from their headers, which is quicker."
        )

    def found(self, headline: str) -> None:
        self._new_line()
        with suppress(OSError):
            print(printable(headline), file=self._findings)
            print(
                "  reading the rest of the data for more like it...\n",
                file=self._findings,
                flush=True,
            )

    def progress(
        self,
        steps: int,
        computed: int,
        samples: int,
        unread: int | None,
        seconds_left: float | None,
        *,
        searching: bool,
    ) -> None:
        # In the middle of a line, the script may be drawing a bar of its own.
        if not self._at_line_start or not self._line.is_due():
            return
        doing = (
            "searching the data"
            if searching
            else f"step {steps:,}, {computed:,} computed"
            if steps
            else "starting"
        )
        read = (
            f", {samples:,}{f' of {samples + unread:,}' if unread else ''} samples"
            if samples
            else ""
        )
        left = "" if seconds_left is None else f", about {_duration(seconds_left)} left"
        self._line.draw(f"{doing}{read}, {time.monotonic() - self._started:.0f} s{left}")

    def finish(self, outcome: Outcome) -> None:
        held, self._held, traceback = self._held, "", outcome.traceback
        if outcome.report.verdict == "inconclusive":
            self._show_output(held)
        elif self._quiet:
            traceback = ""
        if traceback[-_LAST // 4 :] in self.last_output:
            traceback = ""  # a script that a launcher started has printed it itself
        self._new_line()
        self._line.write(traceback)
        if self._script_spoke or traceback:
            self._line.write(" end of the script's output ".center(72, "-") + "\n")

    def _new_line(self) -> None:
        self._line.write("" if self._at_line_start else "\n")
        self._at_line_start = True


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
