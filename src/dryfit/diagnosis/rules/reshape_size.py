"""A reshape's element count does not fit, as when bytes are decoded as another dtype.

The sizes in the reshape were written for other data, or for the layers as they used to be.
"""

from __future__ import annotations

import math

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.remedies import Remedy
from dryfit.evidence.attributes import Other
from dryfit.evidence.graph import ANY, Op, Shape, Tensor
from dryfit.lineage.axes import Axis, follow
from dryfit.lineage.history import operations, reshape_that_lost_rows
from dryfit.source import flow
from dryfit.wording import shape_text

EXAMPLE = """
    import numpy as np

    stored = np.zeros((10, 12), dtype=np.int16).tobytes()
    values = np.frombuffer(stored, dtype=np.uint8)
    image = values.reshape(10, 12)
"""
FIX = ("dtype=np.uint8", "dtype=np.int16")


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is not None and mismatch is not None and mismatch.kind == "range":
        return _too_few_rows(case, op)
    if op is None or mismatch is None or mismatch.kind != "count" or mismatch.right is None:
        return None
    given, target = mismatch.left, mismatch.right.shape
    changed, asked = _differing(given.shape, target)
    have, want = math.prod(changed), math.prod(size for size in asked if size != ANY)
    fit = "is no multiple of" if ANY in asked else "are not"
    decoded = next((made for made in operations(given) if made.get(Other).decodes_bytes), None)
    written = flow.place_of_call(case.flow_of(given), *words.BYTE_DECODERS)
    decoder = decoded.place if decoded else written
    ratio = max(have, want) / max(min(have, want), 1)
    parts = [Axis(given, n) for n in range(1, given.ndim)]
    as_written = words.as_tuple(target).replace("None", "-1")
    notes = [f"{shape_text(given.shape)} is reshaped to {as_written}"]
    if decoder and ratio in (2, 4, 8):
        notes.append(f"that is a factor of {ratio:.0f}, as between the sizes of two dtypes")
        help = advice.DECODE_AS_WRITTEN
    elif len(changed) == 1 and ANY in asked:
        help = f"make that axis a multiple of {want}, by padding or by the choice of input size"
    elif len(parts) > 1:
        each = math.prod(given.shape[1:])
        notes.append(f"each sample has {each} = {words.product(parts)} values")
        help = (
            f"make the sizes multiply to {each} for each sample, "
            "or take them from the tensor's own shape"
        )
    else:
        notes += [words.size_note(follow(part)) for part in parts]
        help = f"make the sizes multiply to {have}, or change what is reshaped"
    made_at = follow(parts[0]).made_at if len(parts) == 1 else None
    own, other = (None, None) if decoder and ratio in (2, 4, 8) else _sizes(case, op, given, target)
    first, here = own or other, places.users_line(case, op)
    stated = [remedy.place for remedy in (own, other) if remedy and remedy.place != here]
    return Diagnosis(
        f"{words.operation(op)} is given {have} values, which {fit} the {want} that it asks for",
        first.help if first else help,
        [decoder, first.place if first else None, here, *stated, made_at],
        notes,
        repairs=[
            *restructuring.for_reshape(case, op, have / max(want, 1)),
            *(repair for remedy in (own, other) if remedy for repair in remedy.repairs),
        ],
    )


def _sizes(case: Case, op: Op, given: Tensor, target: Shape) -> tuple[Remedy | None, Remedy | None]:
    """How to make the sizes that are asked for fit those that are given, and the reverse."""
    axes = [follow(Axis(given, n)) for n in range(given.ndim)]
    asked = {axis: size for axis, size in enumerate(target) if size != ANY}
    if ANY in target:  # it stands for the batch if it comes first, and otherwise for anything
        axes = axes[given.ndim > 1 :] if target[0] == ANY else []
    for trail in list(axes):
        same = next((axis for axis, size in asked.items() if size == trail.size), None)
        if same is not None and min(len(axes), len(asked)) > 1:
            axes.remove(trail)
            del asked[same]
    if not axes or not asked or op.library is not None or case.follows_a_step:
        return None, None
    wanted = measures.product([measures.of_reshape(case, op, axis) for axis in asked])
    there = measures.product([measures.of_trail(case, trail) for trail in axes])
    own = remedies.resize(case, wanted, there.size, "what is reshaped has the right size")
    other = remedies.resize(case, there, wanted.size, "the reshape asks for the right sizes")
    return own if own.repairs else None, other if other.repairs else None


def _too_few_rows(case: Case, op: Op) -> Diagnosis | None:
    found, ids = reshape_that_lost_rows(op), op.id_input.ids
    if found is None or ids is None:
        return None
    (reshape, rows), table = found, op.inputs[-1]
    source = reshape.inputs[0].shape
    each = math.prod(source) // rows
    return Diagnosis(
        f"row {ids.high} is picked, but {words.operation(reshape)} leaves {table.shape[0]} rows",
        f"reshape it to `(-1, {each})`, which gives {rows} rows",
        [reshape.place, case.raised_at],
        [f"{shape_text(source)} is reshaped to {shape_text(table.shape)}"],
    )


def _differing(shape: Shape, target: Shape) -> tuple[Shape, Shape]:
    """Both shapes without the axes that they share at either end."""
    while len(shape) > 1 and len(target) > 1 and shape[0] == target[0]:
        shape, target = shape[1:], target[1:]
    while len(shape) > 1 and len(target) > 2 and shape[-1] == target[-1] and ANY in target:
        shape, target = shape[:-1], target[:-1]
    return shape, target
