"""A zero-length axis (no boxes, empty text) breaks the code.

Taking a maximum, packing a sequence and indexing all fail on an empty axis. An empty list of boxes
also becomes an array of [0], and not of [0, 4].
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, offenders, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence import messages
from dryfit.findings import Sample
from dryfit.lineage.axes import Axis, Trail, follow
from dryfit.wording import shape_text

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
    stage, message = case.failure.stage, case.failure.message
    zeros = [follow(Axis(t, t.shape.index(0))) for t in case.inputs if 0 in t.shape]
    if not case.may_be_about_shapes or any(trail.having("windowed") for trail in zeros):
        return None
    keys = [f.key for fields in offenders.batch_samples(case) for f in fields if 0 in f.shape]
    failed = offenders.that_failed(case) if stage == "sample" else []
    if _SAYS_EMPTY.search(message) or any(0 in shape for shape in messages.shapes_in(message)):
        is_empty = bool(zeros or keys or failed or stage == "batching")
    else:
        fed = any(trail.tensor.fed for trail in zeros)
        is_empty = bool(zeros and (case.mismatch or (fed and messages.mentions_shapes(message))))
    if not is_empty and not _are_all_empty(case):
        return None
    if stage == "batching" and not zeros and (variation := offenders.in_stacking(case)):
        if sum(0 not in shape for shape in variation.shapes) > 1:
            return None  # they could not be stacked even without the empty ones
    suspects = failed if stage == "sample" else offenders.of_this_batch(case, "empty")
    name = words.operation(case.op) if case.op else "the code"
    makers = (trail.made_at for trail in zeros)
    return Diagnosis(
        f"a sample with an axis of length 0 breaks {name}",
        advice.HANDLE_EMPTY,
        [case.raised_at, case.lines.data, *case.failure.at[1:2], *makers],
        [_why(case, trail) for trail in zeros[:1]],
        datasets.in_order(_empty_samples(case, keys)) or suspects,
        case.dataset.complete,
        repairs=restructuring.for_empty(case),
    )


def _are_all_empty(case: Case) -> bool:
    """Whether the samples that failed their trial are empty, as few others are."""
    rows, dataset = case.tested.rows if case.tested else (), case.dataset
    are_empty = all(any(0 in field.shape for field in row.fields) for row in rows)
    return bool(rows) and are_empty and 2 * len([*_empty_samples(case, [])]) < len(dataset.rows)


def _empty_samples(case: Case, keys: list[str]) -> Iterator[Sample]:
    for row in case.dataset.rows:
        if empty := [f for f in row.fields if 0 in f.shape and (f.key in keys or not keys)]:
            key, shape = empty[-1].key, empty[-1].shape
            yield datasets.sample(row, f"{words.data_key(key)} is {shape_text(shape)}", key)


def _why(case: Case, trail: Trail) -> str:
    traced = trail.ending != "given"
    return case.shown(trail.tensor) + (f"; the 0 is {words.origin(trail)}" if traced else "")
