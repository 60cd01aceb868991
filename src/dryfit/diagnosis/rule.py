"""What a rule is, and what it answers."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from dryfit.evidence.graph import Op, Place
from dryfit.findings import Sample

if TYPE_CHECKING:
    from dryfit.diagnosis.logs.case import LogCase
    from dryfit.diagnosis.runs.case import Case
    from dryfit.diagnosis.stored.case import Fault, ScanCase


@dataclass(frozen=True)
class Diagnosis:
    message: str
    help: str
    change_at: Iterable[Place | None]  # best first
    notes: Iterable[str | None] = ()
    samples: Sequence[Sample] = ()
    samples_complete: bool = True
    alternatives: tuple[str, ...] = ()
    explains: Op | None = None  # an earlier operation that is part of the same fault


class Guess(NamedTuple):
    """How well a cause fits a log. `weight` only orders guesses, and is no probability:

    90 where the message all but says so, 70 for the usual cause of such an error, 50 for a common
    one, 30 for one that the log merely allows.
    """

    weight: int
    reason: str  # what would have happened, in words that do not claim that it did
    help: str


@dataclass(frozen=True)
class Cause:
    """`explain` judges a failure, and `suspect` an operation that raised nothing.

    `guess` judges a failure of which only a log is left, and `survey` data as it is stored.
    """

    name: str
    documentation: str | None
    example: str
    fix: tuple[str, str]  # the text in the example to replace, and what with
    explain: Callable[[Case], Diagnosis | None] | None = None
    suspect: Callable[[Case], Diagnosis | None] | None = None
    # The rest of the data must be read before the finding is whole.
    needs_all_samples: bool = False
    guess: Callable[[LogCase], Iterable[Guess]] | None = None
    survey: Callable[[ScanCase], Iterable[Fault]] | None = None

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.documentation or "")

    @property
    def summary(self) -> str:
        return " ".join(self.description.split("\n\n")[0].split())

    @property
    def faulty(self) -> str:
        return inspect.cleandoc(self.example) + "\n"

    @property
    def fixed(self) -> str:
        return self.faulty.replace(*self.fix)

    @property
    def manual(self) -> str:
        """The description, the faulty example, and the lines that mend it."""
        lines = zip(self.faulty.splitlines(), self.fixed.splitlines(), strict=True)
        change = "".join(f"- {old}\n+ {new}\n" for old, new in lines if old != new)
        example, fix = (textwrap.indent(text, "    ") for text in (self.faulty, change))
        return f"{self.description}\n\nA faulty example:\n\n{example}\nThe fix:\n\n{fix.rstrip()}"
