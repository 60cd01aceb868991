"""Priors for faults in how batches are made, and in what is assumed of their size."""

import math
from collections.abc import Iterator

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.logs.case import LogCase
from dryfit.diagnosis.logs.priors.guess import Guess, guess
from dryfit.evidence.graph import ANY


def frozen_signature(case: LogCase) -> Iterator[Guess]:
    if case.differs_in_rank or case.is_building:
        return
    varying = {difference.axis for difference in case.differences}
    loose = tuple(ANY if axis in varying else size for axis, size in enumerate(case.right))
    spec = f" as `{words.tensor_spec(loose)}`" if varying and loose else ""
    yield guess(
        "the signature, declared or inferred from the first batches, may fix an axis that the "
        "data varies",
        f"declare the varying axis free{spec}, or pad the data to one size",
        (80, case.kind == "signature"),
    )
    yield guess(
        "the model's Input may fix an axis that the data varies",
        "declare that axis as None, or pad the data to one size",
        (62 if case.is_late else 40, case.is_models_input and case.differences),
    )


def ragged_batch(case: LogCase) -> Iterator[Guess]:
    gathers = case.kind == "join" and not (case.facts.joined or case.differs_in_rank or case.rows)
    yield guess(
        "they may vary in size by nature, and be stacked with no padding",
        "pad them to one size (`pad_sequence` in a `collate_fn`, `padded_batch`), or resize each",
        (0, case.is_building or case.problem == "keys"),
        (40 if case.colours or case.differs_in_rank else 70, case.kind == "batch" or gathers),
        (45, case.kind == "signature" or (case.kind == "assign" and case.is_loading)),
    )


def batch_of_one(case: LogCase) -> Iterator[Guess]:
    if case.is_building:
        return
    yield guess(
        "batch norm seems to be training on a batch of one, as the last batch can be",
        "pass `drop_last=True` to the loader, or call `model.eval()` when not training",
        (92, case.problem == "single"),
    )
    yield guess(
        "a batch of one may have lost its batch axis to `squeeze()`",
        advice.NAME_THE_AXIS,
        *(_lost_axis(case) if case.differs_in_rank and not case.colours else ()),
        (95, case.kind == "loss" and case.facts.sizes == (1, 0)),  # PyTorch's words for a scalar
        (58, case.rows.small == 1),
        (45, case.kind == "contract" and case.left[-1:] == (1,)),
    )


def _lost_axis(case: LogCase) -> list[tuple[int, object]]:
    (short, long), (have, want) = case.short_and_long, case.ranks or (1, 2)
    lost_first = long == (1, *short) or set(long) == {1}
    return [
        (40 if case.kind == "batch" and case.is_loading else 88, lost_first),
        (84 if long[:1] == (1,) or not short else 20, long and case.is_scoring),
        (15, case.is_loading or (case.kind == "loss" and case.ranks == (1, 2))),
        (86, min(have, want) == 0 or case.says(r"squeeze\(\)")),
        (72, case.kind in ("join", "batch") or case.operation == "the hidden state"),
        (78 if case.is_late else 57, have == want - 1),
        (15, True),
    ]


def fixed_batch_size(case: LogCase) -> Iterator[Guess]:
    only = case.only
    if case.kind == "batch" and only.axis == 0 and not case.is_loading:
        reason = "results of whole batches may be stacked with the last, smaller batch's"
        weight = 78 if only.right < only.left and case.may_be_batch(only.left) else 40
        yield Guess(weight, reason, advice.CONCATENATE)
    stated = _in_reshape(case, *case.counts) if case.counts else _in_sizes(case)
    guesses = (
        Guess(
            weight + 8 * (case.is_late or size == case.crash.batch_size),
            f"the code may assume a batch of {size} and meet another, such as an epoch's last",
            f"{advice.SIZE_FROM_BATCH}, or drop the last batch",
        )
        for weight, size in stated
    )
    yield from sorted(guesses, reverse=True)


def _in_sizes(case: LogCase) -> Iterator[tuple[int, int]]:
    """A weight, and the batch size that the code would be assuming."""
    if case.is_between_tensors and case.rank == len(case.differences) == 2:
        rows, columns = case.differences  # a matrix of each sample against each
        if rows[1:] == columns[1:] and case.may_be_batch(rows.large):
            yield 76, rows.large
    only = case.only
    if not only or case.colours or (case.is_building and not case.rows):
        return
    is_round = case.may_be_batch(only.large)
    if case.rows:
        # A target of a round size that meets more outputs is a whole batch.
        grew = case.kind == "loss" and only.left > only.right and case.may_be_batch(only.right)
        yield 52 if not is_round else 60 if grew else 76, only.large
    elif case.operation == "the hidden state":
        if only.axis == case.rank - 2:
            yield 78 if only.left > only.right else 62, only.left
    elif case.kind in ("layer", "signature") and case.operation != "the parameter":
        if case.operation == "the stateful layer":
            yield 90, only.right
        elif only.axis == 0:
            yield 86 if is_round and only.left < only.right else 42, only.right
    elif case.kind == "assign" and is_round:
        yield 72 if only.left < only.right else 58, only.large
    elif case.kind == "pairing":
        yield 60 if is_round else 30, only.large
    elif case.kind in ("elementwise", "contract") and is_round:
        yield 52 if only.axis == 1 and not case.may_be_batch(only.small) else 24, only.large


def _in_reshape(case: LogCase, have: int, want: int) -> Iterator[tuple[int, int]]:
    target = case.right
    if case.is_loading or case.is_building:
        return
    if case.operation == "sharding":
        yield 80, want
    elif not target and 0 < have < want:
        stated = want // math.gcd(have, want)
        if stated == 2 or case.may_be_batch(stated):
            yield 74 if stated > 4 else 50, case.crash.batch_size or stated
    for stated in filter(case.may_be_batch, target[:2] if len(target) > 1 else ()):
        is_first, kept = stated == target[0], case.left[:1] == target[:1]
        if ANY in target and is_first:
            yield 40 if kept else 74, stated
        elif ANY not in target and have < want and have % (want // stated) == 0:
            yield 78 if is_first and not kept else 45, stated


def merged_axes(case: LogCase) -> Iterator[Guess]:
    help = "keep the batch axis, as in `reshape(x.shape[0], -1)`, or flatten both sides alike"
    only, rows, (short, long) = case.only, case.rows, case.short_and_long
    products = {math.prod(long[:n]) for n in range(2, len(long) + 1)} - {*long[:1]}
    one_row = case.left[:-1] in ((), (1,)) and only.left > only.right
    by_batch = case.may_be_batch(only.factor)
    flattened = guess(
        "one side may have been flattened, so that its batch axis is merged with another",
        help,
        (90 if short and short[0] in products else 24, long and case.is_between_tensors),
        (0, not only.factor or only.small == 1),
        (78 if one_row and by_batch else 38, case.kind == "contract"),
        (84, case.is_between_tensors and case.says(r"(view|reshape)\(-1\)|flatten\(\)|ravel\(")),
        (82 if only.large > 64 and not case.may_be_batch(only.large) else 0, rows),
        (58 if by_batch else 38, case.is_between_tensors and not case.rank and only.axis == 1),
        (55, case.kind == "pairing"),
    )
    grew = case.is_scoring and rows.left > rows.right and case.may_be_batch(rows.right)
    is_whole = rows.factor > 0 and case.may_be_batch(rows.small)
    regrouped = guess(
        "a reshape such as `view(-1, n)` with the wrong `n` may have changed the rows",
        help,
        (54 + 20 * grew + 10 * is_whole, rows),
        (33, case.problem == "count" and not case.is_loading),
    )
    yield max(flattened, regrouped)
