"""Every cause, with what its module in `rules/` holds."""

from __future__ import annotations

import importlib
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from dryfit.diagnosis.names import CAUSE_NAMES
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs.case import Case


@dataclass(frozen=True)
class Cause:
    name: str
    description: str
    faulty: str  # an example program
    fix: tuple[str, str]  # the text in the example to replace, and what with
    explain: Callable[[Case], Diagnosis | None] | None  # the rule for a failure
    suspect: Callable[[Case], Diagnosis | None] | None  # the rule for an operation that passed
    needs_all_samples: bool  # the rest of the data must be read before the finding is complete

    @property
    def summary(self) -> str:
        return " ".join(self.description.split("\n\n")[0].split())

    @property
    def fixed(self) -> str:
        return self.faulty.replace(*self.fix)

    @property
    def manual(self) -> str:
        """The description, the faulty example, and the lines that fix it."""
        lines = zip(self.faulty.splitlines(), self.fixed.splitlines(), strict=True)
        change = "".join(f"- {old}\n+ {new}\n" for old, new in lines if old != new)
        example, fix = (textwrap.indent(text, "    ") for text in (self.faulty, change))
        return f"{self.description}\n\nA faulty example:\n\n{example}\nThe fix:\n\n{fix.rstrip()}"


def _load(name: str) -> Cause:
    module = importlib.import_module(f"dryfit.diagnosis.rules.{name.replace('-', '_')}")
    return Cause(
        name,
        inspect.getdoc(module) or "",
        inspect.cleandoc(module.EXAMPLE) + "\n",
        module.FIX,
        getattr(module, "explain", None),
        getattr(module, "suspect", None),
        getattr(module, "NEEDS_ALL_SAMPLES", False),
    )


CAUSES = {name: _load(name) for name in CAUSE_NAMES}
