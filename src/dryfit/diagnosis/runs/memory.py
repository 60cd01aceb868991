"""Describe the step that needs the most memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from dryfit.diagnosis.runs import datasets
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.data import Batch, Field, Row
from dryfit.evidence.run import MemoryNeed
from dryfit.findings import Memory, Sample, When
from dryfit.wording import shape_text


def forecast(case: Case, need: MemoryNeed) -> Memory:
    peak, moment = need.peak, need.moment
    samples = (replace(s, files=tuple(map(case.path, s.files))) for s in samples_of(need.batch))
    return Memory(
        peak.total,
        peak.weights,
        peak.gradients,
        peak.optimizer,
        peak.activations,
        When(moment.phase, moment.epoch, moment.step, moment.rank),
        tuple(samples),
    )


def samples_of(batch: Batch) -> list[Sample]:
    """The largest first."""

    def size(row: Row) -> int:
        return sum(map(_elements, row.fields))

    rows = sorted(batch.rows, key=size, reverse=True)
    shapes = (_largest(row.fields) for row in rows)
    return [
        datasets.sample(row, shape_text(field.shape) if field else "")
        for row, field in zip(rows, shapes, strict=True)
    ]


def largest_field(batch: Batch) -> Field | None:
    return _largest(batch.fields)


def length_of(batch: Batch) -> int | None:
    """That of its rows of token ids, or of the one axis along which its samples were padded."""
    field = _largest(batch.fields)
    if field is None or len(field.shape) < 2:
        return None
    if len(field.shape) == 2 and "int" in field.dtype and field.shape[0] == batch.size:
        return field.shape[1]
    shapes = {own.shape for row in batch.rows if (own := _largest(row.fields))}
    varying = [sizes for sizes in zip(*shapes, strict=False) if len(set(sizes)) > 1]
    return max(varying[0]) if len(varying) == 1 and max(varying[0]) in field.shape else None


def _largest(fields: Iterable[Field]) -> Field | None:
    return max(fields, key=_elements, default=None)


def _elements(field: Field) -> int:
    return abs(math.prod(field.shape))
