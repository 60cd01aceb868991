"""Tell how long an epoch is where a loop cuts its own batches, and so has no feed."""

from __future__ import annotations

import math
from collections.abc import Iterator

from dryfit.evidence.graph import Shape
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays


def batches_in_sight(batch: Shape) -> int:
    """How many such batches the largest fitting array or list in the running frames holds."""
    sizes = (math.prod(shape) for shape in _shapes_in_sight() if _may_be_cut_from(batch, shape))
    return math.ceil(max(sizes, default=0) / max(math.prod(batch), 1))


def _shapes_in_sight() -> Iterator[Shape]:
    for frame, _ in frames.callers():
        if frames.owner_of(frame.f_code.co_filename) == "user":
            for value in [*frame.f_globals.values(), *frame.f_locals.values()]:
                if arrays.is_array(value):
                    yield arrays.shape_of(value)
                elif type(value) is list and value:
                    item = value[0]
                    first = item[0] if type(item) in (tuple, list) and item else item
                    if arrays.is_array(first):
                        yield (len(value), *arrays.shape_of(first))


def _may_be_cut_from(batch: Shape, whole: Shape) -> bool:
    if len(whole) == len(batch) and sum(a != b for a, b in zip(batch, whole, strict=True)) <= 1:
        return True
    is_a_stream = len(whole) == 1
    return is_a_stream or math.prod(whole[1:]) in (math.prod(batch), math.prod(batch[1:]))
