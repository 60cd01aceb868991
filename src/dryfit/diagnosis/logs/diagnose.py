"""Rank the causes of an error in a log, and turn the best guesses into a finding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dryfit.diagnosis import words
from dryfit.diagnosis.logs import describe
from dryfit.diagnosis.logs.case import LogCase
from dryfit.diagnosis.logs.priors import PRIORS
from dryfit.diagnosis.logs.priors.guess import Guess
from dryfit.diagnosis.rule import Diagnosis, ask
from dryfit.evidence.log import Crash, KnownBug
from dryfit.findings import Finding, Location, Operand, When

_MOST_CAUSES = 3
_WEIGHT_OF_A_KNOWN_BUG = 96
_ALMOST_STATED, _LIKELY = 90, 60


def _best_guesses(case: LogCase, troubles: list[str]) -> dict[str, Guess]:
    best: dict[str, Guess] = {}
    guesses: Iterator[tuple[str, Guess]] = ask(PRIORS, case, troubles)
    for name, guess in guesses:
        if guess.weight:
            best.setdefault(name, guess)
    return best


def _ranked(case: LogCase, troubles: list[str]) -> list[tuple[str, Guess]]:
    """The likeliest causes first. Of two that weigh the same, the one listed first wins."""
    best = _best_guesses(case, troubles)
    for bug in case.crash.bugs[:1]:
        if bug.cause:
            reason = best[bug.cause].reason if bug.cause in best else "see the known bug below"
            best[bug.cause] = Guess(_WEIGHT_OF_A_KNOWN_BUG, reason, bug.remedy)
    found = sorted(best.items(), key=lambda item: -item[1].weight)
    is_settled = found[0][1].weight >= _ALMOST_STATED
    if found[-1][0] == "shape-mismatch" and len(found) > (1 if is_settled else 2):
        found.pop()  # it stands for any other cause, where few have been named
    return found[:_MOST_CAUSES]


def guessed_finding(crash: Crash, command: str, troubles: list[str]) -> Finding:
    """The message holds facts only. Guesses are in the notes, and say that they are guesses."""
    case = LogCase(crash)
    (cause, first), *others = _ranked(case, troubles)
    headline, site = describe.headline(crash), crash.site
    error = f"{crash.error}: {' '.join(crash.message.split())}".removeprefix("Error: ")
    quote = words.shortened(error)
    notes = [
        f"the error was {quote}" if headline else None,
        describe.repeats(crash),
        *_about_the_frame(crash),
        *describe.arithmetic(case),
        f"{'most likely' if first.weight >= _LIKELY else 'perhaps'} {cause}: {first.reason}",
        *(f"or else {name}: {guess.reason}" for name, guess in others),
        *map(_bug_note, crash.bugs),
    ]
    help = f"if it is {cause}, {first.help.rstrip('.')}. To settle it, run `{command}`"
    shapes = [shape for shape in (crash.facts.left, crash.facts.right) if shape is not None]
    # `change_at` stays empty: a log shows where it raised, which is often not where to change it.
    return replace(
        Diagnosis(headline or quote.rstrip(": "), help, notes=notes).as_finding(cause),
        alternatives=tuple(name for name, _ in others),
        raised_at=Location(site.file, site.line) if site and site.file else None,
        when=When(crash.phase, crash.epoch, crash.step, crash.rank),
        operands=tuple(Operand(None, words.public_shape(shape), None) for shape in shapes),
        samples_complete=False,
        certain=False,
    )


def _bug_note(bug: KnownBug) -> str:
    if bug.first and bug.last:
        releases = f" {bug.first} to {bug.last}"
    else:
        releases = f" from {bug.first}" if bug.first else f" up to {bug.last}" if bug.last else ""
    return (
        f"this has the signs of a known fault of {bug.package}{releases}: {bug.what} ({bug.source})"
    )


def _about_the_frame(crash: Crash) -> Iterator[str]:
    site = crash.site
    if site is not None and site.owner != "user":
        yield "no frame is in your own code; this one is the last outside the framework"
    elif site is not None and not site.file:
        yield f"it was raised at line {site.line}, in `{site.function}`, whose file's name is lost"
