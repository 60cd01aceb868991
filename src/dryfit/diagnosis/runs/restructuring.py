"""The repairs that change the structure of the code, and no size, that several rules share."""

from __future__ import annotations

import ast
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dryfit.diagnosis import repairs
from dryfit.diagnosis.repairs import Repair
from dryfit.diagnosis.runs import measures, places, remedies
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Loss, Other, Reshape, Spatial
from dryfit.evidence.data import Field
from dryfit.evidence.graph import ANY, Layer, Op, Place, Shape, Tensor
from dryfit.lineage import history, shapes
from dryfit.lineage.axes import Axis, Trail, follow

_MOST_NODES = 40
_DTYPE_RATIOS = (2, 4, 8, 1 / 2, 1 / 4, 1 / 8)


def for_input(case: Case, op: Op, given: Tensor, wanted: Shape) -> Iterator[Repair]:
    """Give a layer an input with the axes that it wants."""
    shape, feed = given.shape, case.batch.feed
    dropper = history.axis_dropper(given) if given.learned and len(wanted) > len(shape) else None
    if dropper is not None and dropper.get(LayerCall).last_step_only:
        yield repairs.SetKeyword(dropper, "return_sequences", "True")
        return
    if feed and feed.kind == "tf.data" and feed.batch_size is None and _fits((ANY, *shape), wanted):
        yield repairs.BatchDataset(assumes="this is a good batch size")
        return
    is_declared = op.layer is not None and op.layer.kind == "InputLayer"
    if is_declared and _is_one_sample(case, shape, wanted):
        yield repairs.AddAxis(given, 0)
    yield from _with_axes_of_one(case, op, given, wanted)
    if given.role == "data" and len(shape) > 3 and _fits((ANY, *shape[2:]), wanted):
        if all(field.shape[:2] == shape[:2] for field in case.batch.fields):
            yield repairs.FoldIntoBatch(assumes=f"each sample holds {shape[1]} separate ones")
    if len(shape) > 2 and op.kind != "window" and wanted[-1:] == (math.prod(shape[1:]),):
        yield flattening(op, given)
    if op.layer is not None and is_declared:
        yield from _for_declaration(case, op.layer, given, wanted)
    if len(shape) > len(wanted) and len(shape) > 3:
        guess = "the first size of the input's shape is the number of samples"
        yield from redeclaring(given, shape[2:], guess)


def _is_one_sample(case: Case, shape: Shape, wanted: Shape) -> bool:
    """Keras cuts the rows of a single sample into batches, and adds a last axis of one itself."""
    feed, sample, rest = case.batch.feed, wanted[1 : len(shape) + 1], wanted[len(shape) + 1 :]
    is_predicted = (
        feed is not None and feed.kind == "arrays" and case.failure.moment.phase == "predict"
    )
    is_whole = 0 < len(shape) == len(sample) and rest in ((), (1,))
    return is_predicted and is_whole and _fits(shape[1:], sample[1:]) and shape[0] <= sample[0]


def _with_axes_of_one(case: Case, op: Op, given: Tensor, wanted: Shape) -> Iterator[Repair]:
    # Of several places for an axis of one, the likeliest is that of the channels or the features.
    shape = given.shape
    likeliest = 1 if op.kind == "window" and op.get(Spatial).channel_axis < 2 else len(shape)
    axes = sorted(range(len(shape) + 1), key=lambda axis: (axis != likeliest, axis == 0))
    if shape and op.kind != "window" and case.counts_samples(follow(Axis(given, 0))):
        axes.remove(0)
    fitting = {s: n for n in axes[::-1] if _fits(s := (*shape[:n], 1, *shape[n:]), wanted)}
    guess = "" if len(fitting) == 1 else "the missing axis is this one, and not another"
    for longer, axis in sorted(fitting.items(), key=lambda pair: axes.index(pair[1]))[:2]:
        yield from redeclaring(given, longer[1:], guess) or [
            repairs.AddAxis(given, axis, assumes=guess)
        ]
    ones = [n for n, size in enumerate(shape) if size == 1]
    for axis in [n for n in ones if _fits(shapes.without(shape, n), wanted)][-1:]:
        shorter = shapes.without(shape, axis)
        yield from redeclaring(given, shorter[1:], "") or [repairs.DropAxis(given, axis)]


def _for_declaration(case: Case, layer: Layer, given: Tensor, wanted: Shape) -> Iterator[Repair]:
    """Data and a Keras `Input`. Where only one size differs, `remedies` has the edit."""
    have, declared = given.shape[1:], wanted[1:]
    if len(have) == len(declared):
        differing = shapes.disagreeing(have, declared, broadcasts=False)
        size = tuple(declared[axis] for axis, _ in differing)
        guess = "the model is right; if the data is, change the model to fit it"
        if kind := {(1, 1): "length", (2, 3): "grid"}.get((len(size), len(have))):
            yield repairs.StateSize(kind, size, next(iter(layer.built_at), None), assumes=guess)
        if len(differing) == 1:
            return
    if ANY not in declared and math.prod(have) == math.prod(declared):
        if 1 in (len(have), len(declared)):  # so no two axes can be mixed up
            guess = "" if len(declared) == 1 else "each row holds its values in that order"
            yield repairs.ReshapeSamples(given, declared, assumes=guess)
    if have and not case.follows_a_step:
        guess = "the data is right; if the model is, bring the data to its input's shape"
        yield repairs.DeclareInput(layer, declared, have, assumes=guess)


def for_columns(head: Trail) -> Repair:
    """For one-hot rows whose width follows the largest id that was encoded."""
    return repairs.StateSize("classes", (head.size,), head.made_at)


def initialising(given: Tensor) -> list[Repair]:
    data = [tensor for tensor in history.ancestors(given) if tensor.role == "data"]
    guess = "the data is right; if the example is, bring the data to its shape"
    return [repairs.InitialiseOn(tensor.shape[1:], assumes=guess) for tensor in data[:1]]


def redeclaring(tensor: Tensor, shape: Shape, assumes: str) -> list[Repair]:
    """For a tensor that comes from a Keras `Input` while the model is built, with no data yet."""
    for source in history.ancestors(tensor):
        is_input = source.layer is not None and source.layer.kind == "InputLayer"
        if source.layer and is_input and not tensor.learned and source.shape == tensor.shape:
            return [repairs.DeclareInput(source.layer, source.shape[1:], shape, assumes=assumes)]
    return []


def for_one_column(case: Case, head: Trail, sizes: Sequence[Repair]) -> Sequence[Repair]:
    """A softmax over one output is always 1. It would pass a trial, and the model learn nothing."""
    later = [step.op for step in head.steps]
    stacks = (op.written_at for op in later)
    lines = (case.project.expressions_at(stack[0]) for stack in stacks if stack)
    texts = [*(op.name for op in later), *(ast.unparse(n) for nodes in lines for n in nodes)]
    wants_rows = case.op is not None and case.op.get(Loss).wants == "one-hot"
    if not wants_rows and not any("softmax" in text.lower() for text in texts):
        return sizes
    return [repairs.SwapLoss(True, assumes="the target holds one class id for each sample")]


def to_one_row(case: Case, scores: Tensor) -> Iterator[Repair]:
    """Merge or drop the extra axes before the layers that act on the last axis alone."""
    head, given = None, scores
    while (op := given.op) is not None and op.inputs and given.role != "data":
        is_dense = op.kind == "contract" and op.inputs[-1].role == "parameter"
        is_plain = is_dense or op.kind in ("layer", "elementwise", "copy")
        if not is_plain or op.get(LayerCall).batch_axis is not None:
            break
        if op.inputs[0].shape[:-1] != scores.shape[:-1]:
            break
        head, given = op if is_dense or op.attrs.makes is not None else head, op.inputs[0]
    if given.op is not None and given.op.get(LayerCall).batch_axis is not None:
        guess = "only the last step is scored; if not, give a target for every step"
        yield repairs.SetKeyword(given.op, "return_sequences", "False", assumes=guess)
    if head is not None and scores.ndim == 3:
        time = 0 if case.counts_samples(follow(Axis(scores, 1))) else 1
        guess = "each sample gets one output from the mean of its steps; the last is another choice"
        yield repairs.Average(head.inputs[0], time, head, assumes=guess)
    if head is not None:
        guess = "each sample gets one output from all of its values; pooling is the other choice"
        yield repairs.Flatten(head.inputs[0], head, assumes=guess)


def flattening(op: Op, given: Tensor) -> Repair:
    """A layer whose width is that of a whole sample can only have been meant to get it flat."""
    widths = [shape[-1:] for shape in op.attrs.expects if shape]
    fits = (math.prod(given.shape[1:]),) in widths
    guess = "the layer should see all of a sample's values; pooling is the other choice"
    return repairs.Flatten(given, op, assumes="" if fits else guess)


def for_state(case: Case, op: Op, given: Trail, wanted: int) -> list[Repair]:
    guess = "the layer is right; if the state is, change the layer"
    found = [*remedies.resize(case, measures.of_trail(case, given), wanted, guess).repairs[:2]]
    if given.axis.index == 0 and given.size == 2 * wanted and not op.get(LayerCall).bidirectional:
        guess = "the state is for two directions, and not for more layers"
        found.append(repairs.SetKeyword(op, "bidirectional", "True", assumes=guess))
    return found


def for_operands(case: Case) -> Iterator[Repair]:
    """Two operands that would fit if they were lined up otherwise."""
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or mismatch.right is None or mismatch.kind != "axes":
        return
    short, long = sorted((mismatch.left, mismatch.right), key=lambda tensor: tensor.ndim)
    # A weight or a mask may be spread along an axis, but a target must not be.
    may_spread = case.scored is None or op.name.startswith(("mul", "masked_fill", "where"))
    if op.kind == "elementwise" and short.shape == long.shape[:-1] and may_spread:
        guess = f"{case.name(short)} applies alike to all of the other's last axis"
        yield repairs.AddAxis(short, short.ndim, assumes=guess)
    if op.name == "scaled_dot_product_attention" and mismatch.pairs == ((1, 1),):
        guess = "several heads of the query share each head of the key"
        if mismatch.left.shape[1] % mismatch.right.shape[1] == 0:
            yield repairs.SetKeyword(op, "enable_gqa", "True", assumes=guess)


def other_axes(case: Case, set_at: Iterable[Place | None]) -> Iterator[Repair]:
    """For operands with no trace to replay, as NumPy's: on the lines that compute them."""
    if case.mismatch is not None and any(tensor.op for tensor in case.inputs):
        return iter(())
    flows = (itertools.islice(case.flow_of(tensor), _MOST_NODES) for tensor in case.inputs[:2])
    lines = (*set_at, case.raised_at, *(item.place for flow in flows for item in flow))
    guess = "the wrong axis was named there"
    return (repairs.ChangeAxis(at, assumes=guess) for at in dict.fromkeys(filter(None, lines)))


def other_sizes(case: Case) -> Iterator[Repair]:
    """Where nothing tells which of two sizes is wrong: each, if the code states it."""
    if len(case.pairs) == 1 and not case.follows_a_step:
        for side, other in sorted(case.sides(), key=lambda pair: not pair[0].tensor.learned):
            own, goal = measures.of_trail(case, side), measures.of_trail(case, other).size
            guess = f"{other.size} is the right size, and not {side.size}"
            found = remedies.resize(case, own, goal, guess).repairs
            # The other side's name, where it fits, says that the wrong constant was used.
            yield from sorted(found, key=lambda r: type(getattr(r, "to", 0)) is int)[:2]
    yield from _for_cut_samples(case)
    if case.pairs and "pad_packed_sequence" in case.project.calls:
        yield repairs.PadAsGiven()


def _for_cut_samples(case: Case) -> Iterator[Repair]:
    """The samples that fail all have a length that the code states, so they were cut there."""
    found = case.tested
    if found is not None and found.trait == "length":
        lengths = {f.shape[0] for row in found.rows if (f := row.field(found.key)) and f.shape}
        longest = max((f.shape[0] for _, f in case.dataset.fields(found.key) if f.shape), default=0)
        if lengths == {longest}:
            guess = "there is room for samples of twice that length; if not, leave those out"
            limit = measures.of_data(case, longest)
            yield from remedies.resize(case, limit, 2 * longest, guess).repairs[:1]


def for_reshape(case: Case, op: Op, times: float) -> Iterator[Repair]:
    """For a reshape that gets `times` as many values as it asks for."""
    given, target = op.inputs[0], op.get(Reshape).target or ()
    if times in _DTYPE_RATIOS:
        decoders = (made for made in history.operations(given) if made.get(Other).decodes_bytes)
        guess = "this is the dtype that was written; others have the same width"
        yield repairs.DecodeAs(next(decoders, None), times, assumes=guess)
    if target[1:] and math.prod(target[1:]) == math.prod(given.shape[1:]):
        yield repairs.ReadBatchSize(op, 0)
    elif given.ndim == 1 < len(target) and ANY not in target and times not in _DTYPE_RATIOS:
        each = math.prod(target[1:])  # NumPy's error tells only how many values there are
        guess = f"each sample has {each} values, and only the number of samples is wrong"
        yield from [repairs.ReadBatchSize(op, 0, assumes=guess)] * (given.shape[0] % each == 0)
    elif len(target) == 2 < given.ndim:
        is_batch = target[0] == ANY and case.counts_samples(follow(Axis(given, 0)))
        yield from [repairs.KeepBatchAxis(op)] * (is_batch or target[0] == given.shape[0])


def for_rows(case: Case, keeping: repairs.KeepBatchAxis, each: int) -> list[Repair]:
    """For a reshape whose open first axis does not come out as the batch."""
    op = keeping.op
    target = op.get(Reshape).target or ()
    if target[:1] != (ANY,) or not target[1:] or op.library is not None:
        return [keeping]
    stated = measures.product([measures.of_reshape(case, op, n) for n in range(1, len(target))])
    sizes = remedies.resize(case, stated, each, "each sample should stay one row").repairs
    return [keeping, *sizes] if len(target) == 2 else [*sizes, keeping]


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


def for_odd(
    case: Case, at: Place | None, key: str, usual: Shape, odd: Sequence[Field]
) -> list[Repair]:
    """A few longer texts are valid, and are padded. Anything else is brought to the usual shape."""
    converting = repairs.ConvertSample(at, usual, tuple(dict.fromkeys(f.shape for f in odd)), key)
    if len(usual) != 1:
        return [converting]
    return [*padding(case), converting] if "int" in odd[0].dtype else [converting, *padding(case)]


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
