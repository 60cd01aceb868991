"""`dryfit check`, from a command line to an outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dryfit.checking.attempts import rehearse
from dryfit.checking.interruption import interruptible
from dryfit.diagnosis.names import require_known
from dryfit.errors import ScriptSyntaxError, UsageError
from dryfit.findings import Coverage, Report
from dryfit.launch.command import resolve
from dryfit.launch.launcher import Launcher
from dryfit.report.live import Live
from dryfit.report.outcome import Outcome


@dataclass(frozen=True)
class Options:
    time_limit: float | None = None
    full: bool = False
    allow_write: Sequence[str] = ()
    guard: str = "auto"
    ignore: Sequence[str] = ()
    pictures: bool = False  # for an HTML report
    seed: int = 0

    def __post_init__(self) -> None:
        if self.time_limit is not None and not self.time_limit > 0:
            raise UsageError("the time limit must be a positive number of seconds")
        if type(self.seed) is not int or not 0 <= self.seed < 2**32:
            raise UsageError(f"the seed must be a whole number from 0 to {2**32 - 1}")
        require_known(self.ignore)


def run_check(words: Sequence[str], module: bool, options: Options, live: Live) -> Outcome:
    try:
        command = resolve(words[0], words[1:], module=module)
    except ScriptSyntaxError as error:
        live.say(str(error))
        report = Report("inconclusive", coverage=Coverage(not_covered=(f"everything: {error}",)))
        return Outcome(report, ran=False)
    launcher = Launcher(
        command, guard=options.guard, allow_write=options.allow_write, on_output=live.output
    )
    with interruptible(options.time_limit) as interruption, launcher:
        for caveat in launcher.caveats:
            live.say(caveat)
        outcome = rehearse(
            launcher,
            live,
            interruption,
            full=options.full,
            seed=options.seed,
            ignore=options.ignore,
            pictures=options.pictures,
        )
        writes = launcher.real_writes()
    live.finish(outcome)
    return replace(outcome, writes=writes)
