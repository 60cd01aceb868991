"""Class ids where the loss wants one-hot rows, or the reverse.

Keras has a `sparse_` loss for ids and a plain one for one-hot rows. PyTorch's `nll_loss` and
Optax's `*_with_integer_labels` take ids only.
"""

from __future__ import annotations

from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.logs.case import LogCase
from dryfit.diagnosis.rule import Cause, Diagnosis, Guess
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import ANY, Tensor
from dryfit.lineage import history, shapes
from dryfit.lineage.axes import Axis, follow

EXAMPLE = """
    import torch
    import torch.nn.functional as F

    labels = F.one_hot(torch.randint(5, (8,)), 5)
    scores = torch.nn.Linear(4, 5)(torch.rand(8, 4)).log_softmax(1)
    F.nll_loss(scores, labels).backward()
"""
FIX = ("scores, labels)", "scores, labels.argmax(1))")


def explain(case: Case) -> Diagnosis | None:
    op = case.op
    if op is None or case.scored is None:
        return None
    scores, target = case.scored
    if len(scores.shape) < 2:
        return None
    wants, axis = op.attrs.get("wants"), op.attrs.get("class_axis", -1) % len(scores.shape)
    classes, per_class = scores.shape[axis], shapes.without(scores.shape, axis)
    if classes == 1:
        return None
    if wants == "ids" and (target.shape == scores.shape or target.shape == (*per_class, classes)):
        return _diagnosis(
            case,
            scores,
            target,
            f"class ids, but gets one-hot rows of {classes}",
            "turn them into ids with `argmax`, or use the loss for one-hot rows (in Keras, "
            "the one without `sparse_`)",
        )
    has_ids = target.shape in (per_class, (*per_class, 1))
    is_head = follow(Axis(scores, axis)).ending == "made" or op.kind == "loss"
    binary = wants == "same" and classes == 2 and "binary" in op.name
    if (
        has_ids
        and is_head
        and not binary
        and (wants == "one-hot" or (wants != "ids" and history.holds_ids(target)))
    ):
        return _diagnosis(
            case,
            scores,
            target,
            f"one-hot rows of {classes}, but gets class ids",
            f"encode them as one-hot rows of {classes}, or use the loss for ids (in Keras, "
            "the `sparse_` one)",
        )
    return None


def _diagnosis(case: Case, scores: Tensor, target: Tensor, what: str, advice: str) -> Diagnosis:
    name = words.operation(case.op) if case.op else "the loss"
    passed = case.failure.moment.number > 0
    here, chosen, encoder = case.raised_at, places.chosen_place(case), places.encoder_place(case)
    data = encoder or places.key_place(case, target) or places.data_place(case)
    if chosen is None and case.op is not None and case.op.library is not None:
        # A library's model picks its loss by an option, and the failing line is not the user's.
        options = case.project.keyed.get("problem_type", [])
        chosen = case.project.place(options[0]) if options else data
    return Diagnosis(
        f"{name} wants {what}",
        advice,
        [here, data, chosen] if passed else [chosen or here, data, here],
        [
            f"{case.shown(scores)} and {case.shown(target)}",
            "earlier steps passed, so only this data is encoded otherwise" if passed else None,
        ],
    )


def guess(case: LogCase) -> Iterator[Guess]:
    if case.is_scoring and case.facts.wants == "ids":
        yield Guess(
            _weight_of_rows(case),
            "the targets may be one-hot rows where class ids are wanted",
            "turn them into ids with `argmax`, or use the loss for one-hot rows (in Keras, the one "
            "without `sparse_`)",
        )
    elif weight := _weight_of_ids(case):
        yield Guess(
            weight,
            "the targets may be class ids where one-hot rows are wanted",
            "encode them as one-hot rows, or use the loss for ids (in Keras, the `sparse_` one)",
        )


def _weight_of_rows(case: LogCase) -> int:
    target, (wanted, given) = case.right or (), case.ranks or (1, 1)
    if case.rows and case.classes and case.classes == case.rows.factor:
        return 94  # the rows were flattened into ids
    if case.rows and case.rows.factor and case.rows.right > case.rows.left:
        return 63
    if not case.differs_in_rank:
        return 25
    if 1 in target[1:] or given < wanted or case.classes not in (None, ANY, *target):
        return 40
    return 80 if target or wanted < 3 else 60  # a mask more often has a channel axis of 1


def _weight_of_ids(case: LogCase) -> int:
    wants_rows, only = case.facts.wants == "one-hot", case.only
    if case.kind == "index" and case.says(r"argmax|max\("):
        return 74 if case.says(r"label|target|\by") else 40
    if not case.is_scoring:
        return 0
    if case.lacks_last_axis:
        if wants_rows:
            return 92
        return 60 if case.says("equal|==") else 72
    if case.differs_in_rank:
        return 66 if wants_rows else 36
    if only is None or only.axis == 0 or case.grid:
        return 0
    if only.small == 1 and (wants_rows or only.right == 1):
        return 90 if wants_rows else 68 if only.large == 2 else 80
    # Ids have one axis, so broadcasting lays their batch along the classes.
    return 64 if case.rank is None and case.may_be_batch_size(only.right) else 42


CAUSE = Cause("label-encoding", __doc__, EXAMPLE, FIX, explain, guess=guess)
