"""A zero-length axis (no boxes, empty text) breaks the code.

Maxima, packing and indexing have no answer for nothing, and an empty list also loses the
columns that it would have had.
"""

from __future__ import annotations

import re

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence import messages
from dryfit.lineage.axes import Axis, Trail, follow

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    photos = [torch.rand(0 if i == 17 else 3, 4) for i in range(30)]
    model = torch.nn.Linear(4, 1)
    for boxes in DataLoader(photos, batch_size=1):
        model(boxes).max(dim=1).values.sum().backward()
"""
FIX = ("DataLoader(photos,", "DataLoader([p for p in photos if len(p)],")
NEEDS_ALL_SAMPLES = True

_SAYS_EMPTY = re.compile(
    r"empty (sequence|tensor|array|axis)|is empty|zero-size|greater than 0|size 0|0 elements"
    r"|non-zero size|numel\(\) == 0|need at least one array|non-empty"
)


def explain(case: Case) -> Diagnosis | None:
    failure, inputs = case.failure, case.op.inputs if case.op else ()
    zeros = [follow(Axis(t, t.shape.index(0))) for t in inputs if 0 in t.shape]
    said = _SAYS_EMPTY.search(failure.message) or any(
        0 in s for s in messages.shapes_in(failure.message)
    )
    if not case.may_be_about_shapes or any(trail.having("windowed") for trail in zeros):
        return None
    keys = [f.key for fields in offenders.batch_samples(case) for f in fields if 0 in f.shape]
    fed = any(trail.axis.tensor.fed for trail in zeros)
    unread = failure.stage == "sample" and said and offenders.that_failed(case)
    if not (
        zeros and (said or case.mismatch or (fed and messages.mentions_shapes(failure.message)))
    ):
        if not (said and (keys or unread or failure.stage == "batching")):
            return None
    dataset = case.dataset
    if failure.stage == "batching" and (variation := offenders.in_stacking(case)):
        if len([shape for shape in variation.shapes if 0 not in shape]) > 1 and not zeros:
            return None  # they could not be stacked even without the empty ones
    empty = [
        (row, f)
        for row in dataset.rows
        for f in row.fields
        if 0 in f.shape and (f.key in keys or not keys)
    ]
    by_row = {
        id(row): datasets.sample(row, f"{words.data_key(f.key)} is {words.shape(f.shape)}", f.key)
        for row, f in empty
    }
    samples = datasets.in_order(by_row.values())
    if not samples:
        samples = (
            offenders.that_failed(case)
            if failure.stage == "sample"
            else offenders.of_this_batch(case, "empty")
        )
    name = words.operation(case.op) if case.op else "the code"
    return Diagnosis(
        f"a sample with an axis of length 0 breaks {name}",
        advice.HANDLE_EMPTY,
        [
            case.raised_at,
            places.data_place(case),
            *failure.at[1:2],
            *(places.place_of(t.last.op) for t in zeros if t.last),
        ],
        [_why(case, trail) for trail in zeros[:1]],
        samples,
        dataset.complete,
    )


def _why(case: Case, trail: Trail) -> str:
    traced = trail.ending != "given"
    return case.shown(trail.axis.tensor) + (f"; the 0 is {words.origin(trail)}" if traced else "")
