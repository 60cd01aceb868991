"""Priors for faults in the model's structure, and in how the data fits it."""

import math
from collections.abc import Iterator

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.logs.case import COLOUR_CHANNELS, LogCase
from dryfit.diagnosis.logs.priors.guess import Guess, guess
from dryfit.lineage import grids, shapes


def checkpoint_shape(case: LogCase) -> Iterator[Guess]:
    help = (
        "build the model with the sizes that it was saved with. If the change is meant, as for a "
        "new head, leave those weights out of the load."
    )
    in_load = case.crash.phase == "load" and case.problem in ("sizes", "rank", "count", "unknown")
    if case.kind == "checkpoint" or in_load:
        yield Guess(99, "the model seems to be built with other sizes than it was saved with", help)
    elif case.is_between_tensors and case.within(r"/torch/optim/(?!lr_|optimizer)"):
        reason = "the optimizer's state may have been restored from a model of other sizes"
        yield Guess(90, reason, "start a new optimizer, or leave those weights' state out")
    elif case.operation == "the parameter" and case.only and case.rank:
        weight = 85 if case.only.axis == case.rank - 1 else 55
        yield Guess(weight, "the weights may have been restored from a model of other sizes", help)


def axis_order(case: LogCase) -> Iterator[Guess]:
    help = "reorder the axes with `permute` or `transpose`. Do not reshape: that scrambles them."
    only, left, right = case.only, case.left, case.right
    yield guess(
        "the layer may take the batch axis for time, and time for the batch",
        "set its `batch_first` to match the input, or swap those axes",
        (70, case.operation == "the attention mask"),
        (70, case.operation == "the hidden state" and only.axis == case.rank - 2),
    )
    if case.facts.class_axis == 1 and only.axis == case.rank - 1 > 0:
        reason = "the classes may be on the last axis, and this loss reads them from axis 1"
        yield Guess(84, reason, help)
    wants_colours = case.kind == "layer" and only.right in COLOUR_CHANNELS and only.left > 8
    colours_meet_side = (d.small in (3, 4) and d.large > 8 for d in case.differences if d.axis != 0)
    yield guess(
        "the channels may be last where they are expected first, or the reverse",
        help,
        (70 if 3 in left[-3:] and max(left[-2:]) > 8 else 25, case.problem == "window"),
        (87, wants_colours and (only.right in left[1:] or not left)),
        (74, case.kind == "elementwise" and not left and any(colours_meet_side)),
    )
    order = shapes.order_between(left, right) if left and right else None
    untransposed = only.left in right[-1:] and not case.within("linear")
    yield guess(
        "the axes may be in another order than this line expects",
        help,
        (28, case.kind == "pairing" or case.problem == "count"),
        (0, not case.differences or case.kind == "checkpoint"),
        (76 if untransposed or only.right in left[:-1] else 32, case.kind == "contract" and only),
        *(_known_order(case, order) if order else _unknown_order(case)),
    )


def _known_order(case: LogCase, order: tuple[int, ...]) -> list[tuple[int, object]]:
    only, last = case.only, len(order) - 1
    # The batch, or a square grid, may happen to have the size that is wanted.
    by_chance = order[0] != 0 or case.left[2:] == (only.right,) * 2
    swaps_last_two = order == (*range(last - 1), last, last - 1)
    return [
        (36, case.kind == "layer" and only and by_chance),
        (70 if case.grid else 87, case.is_scoring and swaps_last_two),  # or a photo is rotated
        (50 if case.kind == "batch" and len(case.left) < 3 else 87, True),
    ]


def _unknown_order(case: LogCase) -> list[tuple[int, object]]:
    return [
        (70, case.operation == "bmm" or (case.classes and len(case.differences) > 1)),
        # A sequence layer may have taken time for the batch.
        (50, case.rows and case.is_scoring and case.may_be_batch(case.rows.right)),
        (36, case.kind != "batch"),
    ]


def input_too_small(case: LogCase) -> Iterator[Guess]:
    emptied = 0 in (*case.left[1:], *case.right[1:]) and not case.is_loading
    yield guess(
        "the convolutions and poolings before it may have shrunk the input too far",
        advice.ENLARGE_INPUT,
        (90, case.problem == "window"),
        (35, case.problem == "single"),
        (94 if len(case.left) > 3 or case.kind == "contract" else 50, emptied),
    )


def stride_mismatch(case: LogCase) -> Iterator[Guess]:
    help = "change the network's strides or upsampling, or the stride that the targets assume"
    factor = grids.common_factor((d.left, d.right) for d in case.grid)
    if factor and min(d.small for d in case.grid) > 1:
        weight = 84 if factor in (2, 4, 8, 16, 32) else 50
        yield Guess(weight, f"one side may be shrunk {factor} times more than the other", help)
    elif case.grid:
        yield Guess(40, "the two sides may be laid out for different strides", help)
    elif case.rows.factor in (4, 16, 64) and not case.may_be_batch(case.rows.large):
        yield Guess(83, "two flattened grids may be laid out for different strides", help)


def stride_rounding(case: LogCase) -> Iterator[Guess]:
    is_near = all(d.gap <= max(2, d.large // 7) for d in case.grid)
    yield guess(
        "a size may be rounded differently on the two sides: by an odd size under a stride, "
        "or by padding",
        "pad or resize the input to a multiple of the network's stride, or round the same way "
        "on both sides",
        (86 if is_near else 52, case.grid and not case.is_loading),
    )


def feature_size(case: LogCase) -> Iterator[Guess]:
    only, in_layer = case.only, case.kind in ("contract", "layer")
    if in_layer and only and not case.is_models_input:
        yield guess(
            f"a layer may be built for {only.right} where the one before it gives {only.left}",
            f"size this layer for {only.left}, or the one before it for {only.right}",
            # Colour channels come from the data, and Keras works out its layers' widths.
            (44, case.colours or (case.within("keras/") and not case.is_building)),
            (44, case.operation == "the hidden state" and only.axis == 1),
            (44 if case.operation == "the attention mask" else 72, True),
        )
    if case.is_loading:
        return
    help = "make the two widths agree, or project one side to the other's"
    if in_layer:
        reason = "the layer before may give another shape than this one is built for"
        yield Guess(72 if case.problem == "sizes" and not case.ranks else 34, reason, help)
    elif case.is_between_tensors and only and not case.rows:
        weight = 32 if case.is_scoring or case.kind == "select" else 54 if case.grid else 68
        yield Guess(weight, f"two branches may have widths of {only.left} and {only.right}", help)
    elif case.problem == "count":
        yield Guess(55, "the layers before may give another width than the reshape states", help)


def input_mismatch(case: LogCase) -> Iterator[Guess]:
    only, kind = case.only, case.kind
    # A linear layer takes the last axis for its features, and makes rows of all the others.
    last_axis_alone = kind == "contract" and only.factor >= only.left > 1 and only.left < only.right
    yield guess(
        "an image or a feature map may reach a dense layer with no flattening or pooling",
        "flatten it first (`Flatten`, `x.flatten(1)`), or pool its grid",
        (80, kind == "layer" and case.ranks is not None and case.ranks[0] > case.ranks[1] == 2),
        (77, last_axis_alone and only.factor % only.left == 0 and case.left[:1] > (only.factor,)),
    )
    if case.differs_in_rank and kind in ("layer", "signature", "index", "contract"):
        reason = "the data may lack an axis (batch, channel or time), or have one too many"
        help = "add or remove that axis where the data is made"
        yield Guess(62 if kind == "index" else 76, reason, help)
    help = "bring the data to the shape that the model expects, or build the model for the data"
    if case.colours and kind != "batch":
        reason = "all of the images may have another number of channels than the code expects"
        yield Guess(78, reason, help)
    if case.is_between_tensors and _are_patch_counts(only.left, only.right) and not case.grid:
        reason = "the images may give more or fewer patches than the model has positions for"
        yield Guess(88 if case.says("pos|embed") else 60, reason, help)
    unbatched = case.left[:1] == (1,) and only.right in COLOUR_CHANNELS
    comes_first = case.is_models_input or case.operation in ("the recurrent layer", "the parameter")
    unflattened = only.left == 1 or only.left**2 in (only.right, only.right // 3)
    # Layers have round widths, and a table has any number of columns.
    are_columns = only.large < 200 and only.left % 8 and only.right % 8 and only.factor != 2
    yield guess(
        "all of the data may have another size than the model was written for",
        help,
        (80 if comes_first or unbatched else 60, kind == "layer" and case.differences),
        (80, case.is_models_input),
        (77 if unflattened or are_columns else 61, kind == "contract" and only),
        (56, kind == "signature"),
        (46, kind in ("window", "reshape", "layer", "contract")),
        (23 if case.is_scoring else 38, case.is_between_tensors and not case.rows),
    )


def _are_patch_counts(*sizes: int) -> bool:
    """Squares, with or without a class token."""
    squares = ([n - token for n in sizes] for token in (0, 1))
    return any(all(n > 8 and math.isqrt(n) ** 2 == n for n in both) for both in squares)


def reshape_size(case: LogCase) -> Iterator[Guess]:
    small, large = sorted(case.counts or (0, 0))
    decodes = case.is_loading or case.says("|".join(words.BYTE_DECODERS))
    if decodes and small and large in (2 * small, 4 * small, 8 * small):
        reason = "bytes may be decoded as another dtype than they were written in"
        yield Guess(88, reason, advice.DECODE_AS_WRITTEN)
    elif case.problem == "count":
        reason = "the sizes in the reshape may have been written for other data, or other layers"
        yield Guess(70, reason, "take the sizes from the tensor's own shape, or correct them")
