"""A report, with what is needed to show it and to choose an exit status."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dryfit.evidence.writes import RealWrites
from dryfit.findings import Edit, Finding, Report

if TYPE_CHECKING:
    from dryfit.report.pictures import Pictures


@dataclass(frozen=True)
class Outcome:
    report: Report
    sources: Mapping[str, str] = field(default_factory=dict)  # by `Location.unit`
    traceback: str = ""  # of a failure that is not about shapes
    cut_short: bool = False  # by the user, with data unread
    ran: bool = True
    remarks: tuple[str, ...] = ()  # on how dryfit was used, as opposed to what it found
    pictures: Pictures | None = None  # where they had to be taken while the files existed
    writes: RealWrites | None = None  # known after a check
    repairable: bool = False  # `dryfit fix` has something to try
    diffs: Mapping[Finding, str] = field(default_factory=dict)  # of each finding's fix
    # Each fix's edits in terms of whole files, where those of a notebook are in its JSON.
    file_edits: Mapping[Finding, tuple[Edit, ...]] = field(default_factory=dict)
    unmended: tuple[Finding, ...] | None = None  # the findings that remain, once edits are written

    def status(self, *, strict: bool = False) -> int:
        verdict = self.report.verdict
        if verdict == "inconclusive" or (verdict == "partial" and self.cut_short):
            return 3
        left = self.report.findings if self.unmended is None else self.unmended
        return int(verdict == "faulty" or (strict and (verdict == "partial" or bool(left))))
