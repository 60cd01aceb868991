"""What several renderers say, said one way."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

from dryfit.findings import Finding, Fix, Operand, Report, Sample, When
from dryfit.wording import counted

_ASSIGNED = re.compile(r"[\w\s,.]+=(?!=)")  # the names before the sign are no operands
_PHASES = {
    "train": "training",
    "validation": "validation",
    "predict": "prediction",
    "build": "before training",
    "load": "while loading weights",
    "epoch-end": "between steps",
}


def tally(report: Report) -> str:
    severities = [finding.severity for finding in report.findings]
    counts = [counted(severities.count(s), s) for s in ("error", "warning") if s in severities]
    return ", ".join(counts) or "no shape fault found"


def cause_text(finding: Finding) -> str:
    return finding.cause if finding.certain else f"likely {finding.cause}"


def when_text(when: When) -> str:
    phase = _PHASES.get(when.phase or "", when.phase or "")
    alone = f"in {phase}" if when.phase in ("train", "validation", "predict") else phase
    text = alone if when.step is None else f"at {phase} step {when.step}"
    if when.epoch is not None and when.phase in ("train", "validation", "epoch-end"):
        text += f" {'of' if when.step is not None else 'in'} epoch {when.epoch}"
    return text + (f" on rank {when.rank}" if when.rank is not None else "")


def sample_name(sample: Sample) -> str:
    parts = [", ".join(sample.files[:2])] if sample.files else []
    if sample.record is not None:
        parts.append(f"record {sample.record}")
    elif sample.index is not None:
        parts.append(f"(index {sample.index})" if parts else f"index {sample.index}")
    return " ".join(parts)


def operand_starts(code: str, operands: Iterable[Operand]) -> list[tuple[int, Operand]]:
    """The column of each operand that stands on a line."""
    shown = [operand for operand in operands if _positions(code, operand.text)]
    # A name may stand twice on the line; the operands of one operation stand close together.
    options = itertools.product(*(_positions(code, operand.text) for operand in shown))
    starts = min(options, key=lambda s: max(s, default=0) - min(s, default=0))
    return list(zip(starts, shown, strict=True))


def _positions(code: str, text: str | None) -> list[int]:
    """Where the text stands as a whole expression, whichever quotes it uses."""
    pattern = re.escape((text or "").replace('"', "'"))
    found = re.finditer(rf"(?<![\w.]){pattern}(?!\w)", code.replace('"', "'")) if text else ()
    starts, target = [match.start() for match in found], _ASSIGNED.match(code)
    return ([n for n in starts if not target or n >= target.end()] or starts)[-4:]


def fix_text(fix: Fix) -> str:
    if not fix.proven:
        return "not proven, since the script then meets another fault"
    return "proven and safe" if fix.safe else "proven, but it rests on a guess"
