"""`dryfit check`, from a command line to an outcome."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dryfit.checking.attempts import Rehearsal, rehearse
from dryfit.checking.interruption import Interruption, interruptible
from dryfit.checking.sizes import bytes_in
from dryfit.diagnosis.names import require_known
from dryfit.errors import ScriptSyntaxError, UsageError
from dryfit.findings import Coverage, Location, OtherError, Report
from dryfit.launch.command import Command, resolve
from dryfit.launch.launcher import Launcher
from dryfit.report.live import Live
from dryfit.report.outcome import Outcome

if TYPE_CHECKING:
    from dryfit.evidence.run import Failure


@dataclass(frozen=True)
class Options:
    time_limit: float | None = None
    full: bool = False
    allow_write: Sequence[str] = ()
    guard: str = "auto"
    ignore: Sequence[str] = ()
    pictures: bool = False  # for an HTML report
    seed: int = 0
    device_memory: str | int | None = None

    def __post_init__(self) -> None:
        if self.time_limit is not None and not self.time_limit > 0:
            raise UsageError("the time limit must be a positive number of seconds")
        if type(self.seed) is not int or not 0 <= self.seed < 2**32:
            raise UsageError(f"the seed must be a whole number from 0 to {2**32 - 1}")
        require_known(self.ignore)
        if self.device_memory is not None:
            bytes_in(self.device_memory)


class Stage:
    """A script that is ready to be rehearsed, as often as needed."""

    def __init__(self, command: Command, options: Options, live: Live) -> None:
        self.command, self._options = command, options
        self.launcher = Launcher(
            command, guard=options.guard, allow_write=options.allow_write, on_output=live.output
        )
        self.interruption = Interruption()
        self._live = live

    @contextmanager
    def opened(self) -> Iterator[None]:
        with interruptible(self._options.time_limit) as self.interruption, self.launcher:
            for caveat in self.launcher.caveats:
                self._live.say(caveat)
            yield

    def rehearse(
        self, live: Live, is_known: Callable[[Failure], object] = lambda _: False
    ) -> Rehearsal:
        options = self._options
        return rehearse(
            self.launcher,
            live,
            self.interruption,
            full=options.full,
            seed=options.seed,
            device_memory=bytes_in(options.device_memory) if options.device_memory else None,
            ignore=options.ignore,
            pictures=options.pictures,
            is_known=is_known,
        )


def run_check(words: Sequence[str], module: bool, options: Options, live: Live) -> Outcome:
    try:
        stage = Stage(resolve(words[0], words[1:], module=module), options, live)
    except ScriptSyntaxError as error:
        return not_run(error, live)
    with stage.opened():
        rehearsal = stage.rehearse(live)
        writes = stage.launcher.real_writes()
    live.finish(rehearsal.outcome)
    repairable = any(candidate.diagnosis.repairs for candidate in rehearsal.causes.values())
    return replace(rehearsal.outcome, writes=writes, repairable=repairable)


def not_run(error: ScriptSyntaxError, live: Live) -> Outcome:
    live.say(str(error))
    cause = OtherError("SyntaxError", error.message, Location(error.path, error.line))
    covered = Coverage(not_covered=(f"everything: {error}",))
    return Outcome(Report("inconclusive", coverage=covered, error=cause), ran=False)
