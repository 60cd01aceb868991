"""Notice an option of dryfit's that was typed after the script, and so went to the script."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

import click

from dryfit.report.outcome import Outcome

# As argparse, Click, Fire, absl, Hydra and Transformers reject an argument.
_REJECTS = r"unrecogni[sz]ed|not recogni[sz]ed|unknown|no such option|not used|could not consume"


def with_hint(outcome: Outcome, words: Sequence[str], last_output: str) -> Outcome:
    """A script may have an option of the same name, so it must have complained of this one."""
    if outcome.report.verdict != "inconclusive":
        return outcome
    context = click.get_current_context()
    ours = {flag for p in context.command.params for flag in p.opts if flag.startswith("--")}
    said = f"{last_output}\n{outcome.traceback}"
    for flag in (word.partition("=")[0] for word in words[1:]):
        complaint = rf"(?:{_REJECTS}).*(?:--|')(?:{re.escape(flag[2:])})(?![\w-])"
        if flag in ours and re.search(complaint, said, re.IGNORECASE):
            hint = (
                f"`{flag}` went to the script, which rejected it. dryfit's options go before the "
                f"script: `dryfit {context.info_name} {flag} ... {words[0]}`"
            )
            return dataclasses.replace(outcome, remarks=(*outcome.remarks, hint))
    return outcome
