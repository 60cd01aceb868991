"""The repairs that change the structure of the code, and no size, that several rules share."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.diagnosis.repairs import Repair
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Other, Reshape, Spatial
from dryfit.evidence.graph import ANY, Op, Shape, Tensor
from dryfit.lineage import history, shapes
from dryfit.lineage.axes import Axis, Trail, follow


def for_input(case: Case, op: Op, given: Tensor, wanted: Shape) -> Iterator[Repair]:
    """Give a layer an input with the axes that it wants."""
    shape = given.shape
    dropper = history.axis_dropper(given) if given.learned and len(wanted) > len(shape) else None
    if dropper is not None and dropper.get(LayerCall).last_step_only:
        yield repairs.SetKeyword(dropper, "return_sequences", "True")
        return
    # Of several places for an axis of one, the likeliest is that of the channels or the features.
    likeliest = op.get(Spatial).channel_axis if op.kind == "window" else len(shape)
    axes = sorted(range(len(shape) + 1), key=lambda axis: (axis != likeliest, axis == 0))
    fitting = {s: n for n in axes[::-1] if _fits(s := (*shape[:n], 1, *shape[n:]), wanted)}
    guess = "" if len(fitting) == 1 else "the missing axis is this one, and not another"
    for axis in sorted(fitting.values(), key=axes.index)[:2]:
        yield repairs.AddAxis(given, axis, assumes=guess)
    ones = [
        n for n, size in enumerate(shape) if size == 1 and _fits(shapes.without(shape, n), wanted)
    ]
    if ones:
        yield repairs.DropAxis(given, ones[-1])
    elif given.role == "data" and len(shape) > 3 and _fits((ANY, *shape[2:]), wanted):
        if all(field.shape[:2] == shape[:2] for field in case.batch.fields):
            yield repairs.FoldIntoBatch(assumes=f"each sample holds {shape[1]} separate ones")
    if len(shape) > 2 and op.kind != "window" and wanted[-1:] == (math.prod(shape[1:]),):
        yield flattening(op, given)


def flattening(op: Op, given: Tensor) -> Repair:
    """A layer whose width is that of a whole sample can only have been meant to get it flat."""
    widths = [shape[-1:] for shape in op.attrs.expects if shape]
    fits = (math.prod(given.shape[1:]),) in widths
    guess = "the layer should see all of a sample's values; pooling is the other choice"
    return repairs.Flatten(given, op, assumes="" if fits else guess)


def rounding(trail: Trail, size: int) -> Iterator[Repair]:
    """Have the windows along a trail round or pad the other way, so that it may end at `size`."""
    grows, pools = trail.size < size, []
    if grows:
        yield from keeping_size(trail)
    for step in trail.having("windowed"):
        window = step.op.get(Spatial)
        is_uneven = step.before and step.before.size % shapes.stride_of(window, step.position)
        if "pool" in step.op.name.lower() and is_uneven:
            padding = ("padding", '"same"' if grows else '"valid"')
            keyword = padding if isinstance(window.padding, str) else ("ceil_mode", str(grows))
            pools.append(repairs.SetKeyword(step.op, *keyword))
    if pools:
        guess = "the pooling may round the other way; if not, change the input's size"
        yield repairs.Together(tuple(pools), assumes=guess)


def keeping_size(trail: Trail, *later: Op) -> Iterator[Repair]:
    """Pad each convolution that trims the grid."""
    trimming = (step.op for step in trail.having("windowed") if step.changes_size)
    padded = tuple(
        repairs.SetKeyword(op, "padding", '"same"')
        for op in (*later, *trimming)
        if "conv" in op.name.lower() and not op.get(Spatial).transposed
        if set(op.get(Spatial).stride) <= {1}
    )
    if padded:
        guess = "the convolutions may be padded; if not, change the input's size"
        yield repairs.Together(padded, assumes=guess)


def for_reshape(case: Case, op: Op, times: float) -> Iterator[Repair]:
    """For a reshape that gets `times` as many values as it asks for."""
    given, target = op.inputs[0], op.get(Reshape).target or ()
    if times in (2, 4, 8, 1 / 2, 1 / 4, 1 / 8):
        decoders = (made for made in history.operations(given) if made.get(Other).decodes_bytes)
        guess = "this is the dtype that was written; others have the same width"
        yield repairs.DecodeAs(next(decoders, op), times, assumes=guess)
    if len(target) == 2 < given.ndim and target[0] in (ANY, given.shape[0]) and given.learned:
        if case.counts_samples(follow(Axis(given, 0))):
            yield repairs.KeepBatchAxis(op)


def dropping(case: Case) -> list[Repair]:
    feed, guess = case.batch.feed, "the samples of the last, short batch may go unused"
    return [repairs.DropLastBatch(feed.built_at, assumes=guess)] if feed else []


def padding(case: Case) -> list[Repair]:
    """For samples that cannot be stacked: resize an image, and pad anything else."""
    dataset, proposed = case.dataset, list[Repair]()
    fields = next((row.fields for row in dataset.rows if not row.error), ())
    varying = tuple(key for key in dataset.keys if dataset.histogram(key).varies)
    for key in varying[:1] if len(varying) == 1 else ():
        found = Counter(field.shape for _, field in dataset.fields(key))
        usual, *odd = (shape for shape, _ in found.most_common())
        if len(usual) == 3:
            proposed.append(
                repairs.ConvertSample(places.reading_place(case, key), usual, tuple(odd), key)
            )
    guess = "the model and the loss may take padding, which nothing masks"
    return [*proposed, repairs.PadBatches(fields, varying, assumes=guess)]


def joining(case: Case) -> list[Repair]:
    """For results that are stacked, and differ only in their number of rows."""
    rests = {tensor.shape[1:] for tensor in case.inputs}
    if case.op is None or len(rests) != 1 or not all(tensor.learned for tensor in case.inputs):
        return []
    return [repairs.Concatenate(case.op, assumes="the rows may form one list; if not, pad them")]


def for_empty(case: Case) -> list[Repair]:
    rows = (row for row in case.dataset.rows if row.fields and not row.error)
    full = next((r.fields for r in rows if all(0 not in f.shape for f in r.fields)), ())
    return [repairs.AllowEmpty(full)]


def _fits(shape: Shape, wanted: Shape) -> bool:
    return len(shape) == len(wanted) and not shapes.disagreeing(shape, wanted, broadcasts=False)
