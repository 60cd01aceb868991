"""What a writer makes of a repair."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from dryfit.evidence.graph import Place
from dryfit.evidence.spans import Span


class Replacement(NamedTuple):
    at: Span
    text: str


@dataclass(frozen=True)
class Change:
    """One thing to try. Its spans are in the text that the failing run saw."""

    replacements: tuple[Replacement, ...] = ()  # the one that matters comes first
    flags: tuple[tuple[str, str], ...] = ()  # each with its new value
    assumes: str = ""  # as for a `Repair`

    def moved(self, place: Place) -> Place:
        """Where a line stands once the change is made."""
        above = (
            text.count("\n") - (at.end_line - at.line)
            for at, text in self.replacements
            if at.file == place.file and (at.end_line, at.end_column) <= (place.line, 0)
        )
        return Place(place.file, place.line + sum(above))

    def __add__(self, other: Change) -> Change:
        replacements = tuple(dict.fromkeys((*self.replacements, *other.replacements)))
        return Change(replacements, (*self.flags, *other.flags), self.assumes or other.assumes)
