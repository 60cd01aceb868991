"""An input or a target holds NaN or infinity. A warning, unless it ends the run.

A blank cell or a division by zero is enough. Nothing is raised: the loss of that batch is NaN, and
after one update so is every weight. Values that the script masks or replaces are not reported.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Place
from dryfit.evidence.run import NonFinite
from dryfit.findings import Sample
from dryfit.source.project import called_name
from dryfit.wording import counted

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    readings = torch.rand(40, 3)
    readings[31, 2] = float("nan")
    model = torch.nn.Linear(3, 1)
    for batch in DataLoader(readings, batch_size=4):
        model(batch).sum().backward()
"""
FIX = ("DataLoader(readings,", "DataLoader(readings[readings.isfinite().all(1)],")
NEEDS_ALL_SAMPLES = True

_SAYS_SO = re.compile(
    r"(?<![a-z])(is_?)?(nans?|inf|infinite|infinity|finite)(?![a-z])|between 0 and 1", re.IGNORECASE
)
_LINES_OF_A_GUARD = 4  # from an `if` to its `raise`
_READS = re.compile(r"read_|load|genfromtxt|fromfile")
_UNBOUNDED = ("log", "log2", "log10", "log1p", "sqrt", "pct_change", "div", "divide", "reciprocal")
_HELP = {
    "NaN": "drop the listed samples, or fill in their missing values (`dropna`, `fillna`, "
    "`nan_to_num`), before they reach the model",
    "infinity": "keep the division or logarithm that makes these values away from zero, "
    "or drop the listed samples",
}


def explain(case: Case) -> Diagnosis | None:
    found = case.non_finite
    if found is None or (case.failure.error and not _has_ended_the_run(case, found)):
        return None
    kinds = [kind for kind in _HELP if any(stain.kind == kind for stain in found.stains)]
    # A data set that is built anew for each epoch gives the same samples again.
    samples = {Sample(row.files, row.position, row.record, row.error) for row in found.rows}
    values, count = words.listed(kinds or [*_HELP], "or"), len(samples)
    lines = case.lines
    where = "the training" if found.moment.phase == "train" else "the result"
    step = f"step {found.moment.step}" if found.moment.step is not None else "their step"
    return Diagnosis(
        f"{counted(count, 'sample')} hold{'s' * (count == 1)} {values}"
        if count
        else f"a batch holds {values}",
        _HELP[next(iter(kinds), "NaN")],
        [
            *_origins(case, is_missing="infinity" not in kinds),
            lines.data,
            lines.batching,
            lines.entry,
        ],
        [
            f"nothing masks these values: when {step} was computed, they spoilt {where}"
            if found.is_harmful
            else None
        ],
        datasets.in_order(sorted(samples, key=repr)),
        found.complete and count > 0,
    )


def _has_ended_the_run(case: Case, found: NonFinite) -> bool:
    failure, guilty = case.failure, case.tested.rows if case.tested else ()
    if guilty:
        return {row.position for row in guilty} <= {row.position for row in found.rows}
    if not found.is_harmful and failure.moment.number != found.moment.number:
        return False
    lines = case.project.files.get(at.file, "").split("\n") if (at := case.raised_at) else []
    line = at.line if at else 0
    is_deliberate = bool(re.search(r"\b(raise|exit)\b", "".join(lines[line - 1 : line])))
    guard = lines[max(line - (_LINES_OF_A_GUARD if is_deliberate else 1), 0) : line]
    is_a_check = is_deliberate or failure.error == "AssertionError"
    return bool(_SAYS_SO.search(" ".join([failure.message, *(guard if is_a_check else ())])))


def _origins(case: Case, *, is_missing: bool) -> Iterator[Place | None]:
    """NaN is mostly read, and infinity mostly computed."""
    reached = case.lines.data_flow
    reads = [item for item in reached if _READS.match(called_name(item.node))]
    reads = [item for item in reads if called_name(item.node) not in case.project.definitions]
    read_at = reads[0].place if reads else places.reading_place(case)
    # A column is often added by an assignment, through which no value can be followed.
    scopes = (a for item in reads[:1] for a in case.project.ancestors(item.node))
    around = next((a for a in scopes if isinstance(a, ast.FunctionDef)), None)
    nodes = [*(ast.walk(around) if around else ()), *(item.node for item in reached)]
    computed_at = next((case.project.place(node) for node in nodes if _is_unbounded(node)), None)
    yield from (read_at, computed_at) if is_missing else (computed_at, read_at)


def _is_unbounded(node: ast.AST) -> bool:
    if isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, ast.Div):
        divisor = node.right if isinstance(node, ast.BinOp) else node.value
        is_a_path = re.search(r"(?i)path|dir|root|folder|file", ast.unparse(node))
        return not isinstance(divisor, (ast.Constant, ast.JoinedStr)) and not is_a_path
    return called_name(node) in _UNBOUNDED
