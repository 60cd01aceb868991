"""What a rule answers, and the one loop that asks the rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dryfit.diagnosis.names import CAUSE_NAMES
from dryfit.diagnosis.repairs import Repair
from dryfit.errors import show_if_debugging
from dryfit.evidence.graph import Op, Place
from dryfit.findings import Finding, Sample, Severity, When

ODD_SHARE = 0.8  # data is odd, not ragged, when one shape holds at least this much of it

_Case = TypeVar("_Case")
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Diagnosis:
    message: str
    help: str
    change_at: Iterable[Place | None] = ()  # best first; the line that raised is added after them
    notes: Iterable[str | None] = ()
    samples: Sequence[Sample] = ()
    samples_complete: bool = True
    alternatives: tuple[str, ...] = ()
    explains: Op | None = None  # an earlier operation that is part of the same fault
    severity: Severity = "error"
    certain: bool = True
    repairs: Sequence[Repair] = ()  # best first

    def as_finding(self, cause: str) -> Finding:
        """Places, time and operands are left for the caller to fill in."""
        return Finding(
            cause=cause,
            alternatives=self.alternatives,
            severity=self.severity,
            message=self.message,
            notes=tuple(filter(None, self.notes)),
            help=self.help,
            raised_at=None,
            change_at=(),
            when=When(),
            operands=(),
            samples=tuple(self.samples),
            samples_complete=self.samples_complete,
            certain=self.certain,
        )


def ask(
    rules: Mapping[str, Callable[[_Case], Iterator[_Answer] | _Answer | None] | None],
    case: _Case,
    troubles: list[str],
) -> Iterator[tuple[str, _Answer]]:
    """Each answer with its cause, in the order of the causes. A rule may return one or yield many.

    A rule that raises is noted in `troubles`, and the others are still asked.
    """
    for name in CAUSE_NAMES:
        try:
            found = rule(case) if (rule := rules.get(name)) else None
            answers = list(found) if isinstance(found, Iterator) else [found]
        except Exception as error:
            show_if_debugging()
            troubles.append(f"dryfit failed at its rule for {name} ({error!r})")
        else:
            yield from ((name, answer) for answer in answers if answer is not None)
