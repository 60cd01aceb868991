"""A stretch of text in one of the user's files."""

from __future__ import annotations

from dataclasses import dataclass

from dryfit.evidence.graph import Place


@dataclass(frozen=True, slots=True)
class Span:
    """Lines count from 1, as in a `Place`. Columns count characters from 0, and `ast` counts bytes.

    The end is left out, so an insertion starts where it ends.
    """

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)
