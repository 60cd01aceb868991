"""Priors for faults in the pairing of output and target, and for an unknown cause."""

from collections.abc import Iterator

from dryfit.diagnosis import advice
from dryfit.diagnosis.logs.case import LogCase
from dryfit.diagnosis.logs.priors.guess import Guess, guess
from dryfit.evidence.graph import ANY


def label_encoding(case: LogCase) -> Iterator[Guess]:
    only, rows, target = case.only, case.rows, case.right
    if case.is_scoring and case.facts.wants == "ids":
        wanted, given = case.ranks or (1, 1)
        yield guess(
            "the targets may be one-hot rows where class ids are wanted",
            advice.ROWS_TO_IDS,
            (94, rows.factor and rows.factor == case.classes),  # the rows were flattened into ids
            (63, rows.factor and rows.right > rows.left),
            (25, not case.differs_in_rank),
            (40, 1 in target[1:] or given < wanted or case.classes not in (None, ANY, *target)),
            (80 if target or wanted < 3 else 60, True),  # a mask often has a channel axis of 1
        )
    if case.operation == "squeeze" and case.says("sparse|acc|remove_squeezable"):
        reason = "the targets may be one-hot rows where class ids are wanted"
        yield Guess(84, reason, advice.ROWS_TO_IDS)
    wants_rows = case.facts.wants == "one-hot"
    in_argmax = case.kind == "index" and case.says(r"argmax|max\(")
    yield guess(
        "the targets may be class ids where one-hot rows are wanted",
        "encode them as one-hot rows, or use the loss for ids (in Keras, the `sparse_` one)",
        (74 if case.says(r"label|target|\by") else 40, in_argmax),
        (50, case.is_models_input and len(case.left) == 1 and case.left != target[1:]),
        (0, not case.is_scoring),
        (92, wants_rows and case.facts.left is None and target[-1:] == (1,)),
        (92 if wants_rows else 60 if case.says("equal|==") else 72, case.lacks_last_axis),
        (66 if wants_rows else 36, case.differs_in_rank),
        (0, not only or only.axis == 0 or case.grid),
        (90, only.small == 1 and wants_rows),
        (68 if only.large == 2 else 80, only.small == only.right == 1),
        # Ids have one axis, so broadcasting lays their batch along the classes.
        (64 if not case.rank and case.may_be_batch(only.right) else 42, True),
    )


def head_size(case: LogCase) -> Iterator[Guess]:
    if case.operation == "the class weights":
        reason = "the loss may have weights for another number of classes than the model gives"
        yield Guess(92, reason, "give the loss one weight for each class")
    elif case.problem == "range" and case.facts.wants == "ids":
        reason = "the last layer may be sized for another data set"
        yield Guess(45, reason, "give it one output a class")
    only, long = case.only, case.short_and_long[1]
    may_be_columns = only and case.is_between_tensors and not case.rows and not case.grid
    is_binary = long == case.left and long[-1:] == (2,) and case.says("binary|bce")
    yield guess(
        "the last layer may have another number of outputs than the targets have columns",
        "give the last layer one output for each column of the targets",
        (35 if may_be_columns else 0, not case.is_scoring),
        (60, case.kind == "loss" and case.problem == "sizes" and not (case.ranks or only)),
        (45 if case.grid else 78, only and only.axis != 0 and case.facts.wants != "ids"),
        (82 if is_binary else 55, case.lacks_last_axis),
        (40, case.rows.factor or case.problem == "rank"),
    )


def target_shape(case: LogCase) -> Iterator[Guess]:
    only, (short, long) = case.only, case.short_and_long
    in_model = case.is_between_tensors and not case.is_loading
    if in_model and 1 in long and [n for n in short if n != 1] == [n for n in long if n != 1]:
        reason = "one side may have an axis of 1 that the other lacks"
        help = "drop it with `squeeze`, naming the axis, or add it to the other side"
        yield Guess(86 if case.is_scoring else 60, reason, help)
    yield guess(
        "the output may still have the axes of a grid or a sequence, with no flattening or pooling "
        "before the last layer",
        "flatten or pool those axes before the last layer (`Flatten`, `GlobalAveragePooling2D`; "
        "for a recurrent layer, `return_sequences=False`), or give a target for each position",
        (86 if case.rows else 82, case.keeps_a_grid and not case.lacks_last_axis),
    )
    # PyTorch names one axis only, so the two may differ in their number of axes as well.
    rank_unknown = not case.rank and not case.rows
    # Broadcasting then lays the shorter side's batch along a later axis.
    shifted = only.axis in (1, 2) and case.may_be_batch(only.small)
    yield guess(
        "the output or the target may have lost an axis, or gained one",
        "keep that axis on both sides or on neither (recurrent layers: see `return_sequences`)",
        (58, case.kind == "index" and case.says("loss|criterion|acc|pred|label|target")),
        (0, not in_model),
        (50, case.differs_in_rank and not case.is_scoring),
        (82 if long and short[-1:] == long[-1:] else 70, case.differs_in_rank),
        (56, case.kind == "loss" and not case.differences),
        (0, not case.is_scoring or not case.differences),
        (62, case.rows.factor or (rank_unknown and (shifted or not case.grid))),
        (44 if rank_unknown else 33, True),
    )


def silent_broadcast(case: LogCase) -> Iterator[Guess]:
    """It raises nothing itself, but the square that it makes can fail later."""
    sides = [s[0] for s in (case.left, case.right) if len(s) == 2 and s[0] == s[1] > 1]
    if case.is_between_tensors and case.has_shapes and len(sides) == 1:
        n = sides[0]
        reason = f"an earlier line may have broadcast [{n}, 1] with [{n}] into [{n}, {n}]"
        yield Guess(46, reason, "give both sides of that line the same shape")


def shape_mismatch(case: LogCase) -> Iterator[Guess]:
    reason = "the log does not show which of the other causes it is, if any"
    help = "compare the shapes in the error with what this line is meant to get"
    yield Guess(50 if case.problem == "unknown" else 1, reason, help)
