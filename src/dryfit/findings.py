"""The report and its parts. They mirror the JSON format."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

Verdict = Literal["fits", "partial", "faulty", "inconclusive"]
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Location:
    """A line of a file, or of a notebook's cell. Cells of every kind count, from 1."""

    file: str
    line: int
    cell: int | None = None

    @property
    def unit(self) -> str:
        """The name of the text in which `line` counts."""
        return self.file if self.cell is None else f"{self.file}:cell {self.cell}"

    def __str__(self) -> str:
        return f"{self.unit}:{self.line}"


@dataclass(frozen=True)
class When:
    phase: str | None = None
    epoch: int | None = None
    step: int | None = None
    rank: int | None = None


@dataclass(frozen=True)
class TrailStep:
    op: str
    shape: tuple[int | None, ...]
    at: Location | None
    note: str
    axis: int | None = None  # where the axis that disagrees stands in `shape`


@dataclass(frozen=True)
class Operand:
    text: str | None
    shape: tuple[int | None, ...]
    dtype: str | None
    trail: tuple[TrailStep, ...] = ()
    axis: int | None = None  # the one that disagrees, which `trail` follows


@dataclass(frozen=True)
class Sample:
    """One offending sample. The file to blame comes first."""

    files: tuple[str, ...] = ()
    index: int | None = None
    record: str | None = None
    detail: str = ""


@dataclass(frozen=True)
class Edit:
    """Text to put in place of a span. Lines count from 1, and columns from 0 in characters."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str
    cell: int | None = None


@dataclass(frozen=True)
class Fix:
    edits: tuple[Edit, ...]
    arguments: tuple[str, ...] | None  # the script's whole argument list, where a flag must change
    safe: bool
    proven: bool


@dataclass(frozen=True)
class Finding:
    """One fault: its cause, where to fix it and the samples that bring it on."""

    cause: str
    alternatives: tuple[str, ...]
    severity: Severity
    message: str
    notes: tuple[str, ...]
    help: str
    raised_at: Location | None
    change_at: tuple[Location, ...]
    when: When
    operands: tuple[Operand, ...]
    samples: tuple[Sample, ...]
    samples_complete: bool
    certain: bool = True  # false where the cause is a guess, as from a log alone
    fix: Fix | None = None


@dataclass(frozen=True)
class Coverage:
    steps: int = 0
    steps_computed: int = 0
    samples: int = 0
    guard: str | None = None
    not_covered: tuple[str, ...] = ()


@dataclass(frozen=True)
class ShapeCount:
    shape: tuple[int | None, ...]
    dtype: str
    count: int


@dataclass(frozen=True)
class DataSummary:
    name: str
    count: int
    shapes: tuple[ShapeCount, ...]
    class_ids: tuple[int, ...] | None = None  # these two only in a scan
    class_names: tuple[str, ...] | None = None


@dataclass(frozen=True)
class OtherError:
    """The failure behind an inconclusive verdict."""

    type: str
    message: str
    at: Location | None


@dataclass(frozen=True)
class Memory:
    """The forecast for the most demanding step, in bytes."""

    peak: int
    weights: int
    gradients: int
    optimizer: int
    activations: int
    when: When
    samples: tuple[Sample, ...]


@dataclass(frozen=True)
class Report:
    """What a check found, and how much it covered."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    coverage: Coverage = Coverage()
    data: tuple[DataSummary, ...] = ()
    format: int = 1
    error: OtherError | None = None
    memory: Memory | None = None
    layouts: tuple[str, ...] | None = None  # only in a scan

    def raise_for_faults(self) -> None:
        """Raise `ShapeFault` if any finding is an error."""
        errors = [finding for finding in self.findings if finding.severity == "error"]
        if errors:
            raise ShapeFault("\n".join(map(_summary, errors)))


class StrictReport(Report):
    """What `strict=True` gives: warnings and a partial verdict fail too."""

    def raise_for_faults(self) -> None:
        if self.findings:
            raise ShapeFault("\n".join(map(_summary, self.findings)))
        if self.verdict == "partial":
            raise ShapeFault(_gaps(self))


class UnfinishedReport(Report):
    """What an inconclusive check gives. It found no fault, yet a test must not pass on it."""

    def raise_for_faults(self) -> None:
        raise AssertionError(_gaps(self))


class MendedReport(Report):
    """What `fix` gives once it has written edits. The faults that they mend raise nothing."""

    _left: Report

    @classmethod
    def of(cls, report: Report, unmended: tuple[Finding, ...]) -> MendedReport:
        mended = cls(**vars(report))
        object.__setattr__(mended, "_left", replace(report, findings=unmended))
        return mended

    def raise_for_faults(self) -> None:
        self._left.raise_for_faults()


class ShapeFault(AssertionError):
    """A check found a shape fault. It is an AssertionError so that test runners count a failure."""


def _gaps(report: Report) -> str:
    return f"{report.verdict}; not covered: {'; '.join(report.coverage.not_covered)}"


def _summary(finding: Finding) -> str:
    place = f"{finding.change_at[0]}: " if finding.change_at else ""
    return f"{place}{finding.cause}: {finding.message}\n  help: {finding.help}"
