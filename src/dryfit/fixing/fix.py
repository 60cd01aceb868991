"""`dryfit fix`, from a command line to a patch."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dryfit.checking.attempts import Rehearsal
from dryfit.checking.check import Options, Stage, not_run
from dryfit.errors import ScriptSyntaxError, show_if_debugging
from dryfit.launch.command import resolve
from dryfit.report.live import Live
from dryfit.report.outcome import Outcome

if TYPE_CHECKING:
    from dryfit.evidence.run import Failure
    from dryfit.fixing.draft import Draft


@dataclass(frozen=True)
class Fixed:
    outcome: Outcome  # each fault with its fix, under the verdict of the files as they are left
    patch: bytes = b""
    summary: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()


def run_fix(
    words: Sequence[str], module: bool, options: Options, live: Live, *, write: bool, unsafe: bool
) -> Fixed:
    try:
        stage = Stage(resolve(words[0], words[1:], module=module), options, live)
    except ScriptSyntaxError as error:
        return Fixed(not_run(error, live))

    def rehearse(draft: Draft, is_known: Callable[[Failure], object]) -> Rehearsal | None:
        if stage.interruption.reason:
            return None
        stage.launcher.start_trials(draft.contents(), draft.args)
        rehearsal = stage.rehearse(live.for_trials(), is_known)
        return None if stage.interruption.reason else rehearsal

    with stage.opened():
        first = stage.rehearse(live)
        live.finish(first.outcome)
        # These import the rules, which is left until the script has been started.
        from dryfit.fixing.conclusion import Conclusion
        from dryfit.fixing.draft import Draft
        from dryfit.fixing.search import Search
        from dryfit.fixing.trials import Trial

        search = Search(
            Trial(Draft(stage.command.args, _shell_script(stage)), first), rehearse, live.say
        )
        try:
            search.run()
        except Exception as error:  # the findings, and what was proven until then, still stand
            show_if_debugging()
            live.say(f"the search for a fix failed with {error!r}")
        conclusion = Conclusion(search, unsafe=unsafe)
        writes = stage.launcher.real_writes()
        if write:  # in here, where Ctrl-C cannot come between two files
            conclusion.write(is_cancelled=stage.interruption.signalled)
    outcome = conclusion.outcome(writes)
    return Fixed(outcome, conclusion.patch, tuple(conclusion.summary()), conclusion.gaps)


def _shell_script(stage: Stage) -> str | None:
    """The one that starts Python. Only the overlay guard can show a shell an edited copy."""
    command = stage.command
    is_editable = command.kind == "program" and stage.launcher.guard == "overlay"
    named = (command.target, *command.args[:1]) if is_editable else ()
    return next((os.path.realpath(word) for word in named if word.endswith(".sh")), None)
