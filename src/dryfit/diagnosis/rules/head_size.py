"""The number of outputs differs from the number of target columns.

The last layer was sized for another data set, or has two outputs where a binary target has one.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Loss
from dryfit.evidence.graph import Tensor
from dryfit.lineage.axes import Axis, Trail, follow

EXAMPLE = """
    import torch

    TOPICS = 6
    model = torch.nn.Linear(8, TOPICS)
    flags = torch.randint(2, (16, 15)).float()
    scores = model(torch.rand(16, 8))
    torch.nn.functional.binary_cross_entropy_with_logits(scores, flags).backward()
"""
FIX = ("TOPICS = 6", "TOPICS = 15")


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or mismatch.right is None:
        return None
    if op.kind == "loss" and mismatch.right is not op.inputs[1]:
        return _class_weights(case, mismatch.left, mismatch.right)
    if case.scored is None:
        return None
    scores, target = case.scored
    if len(scores.shape) == len(target.shape) > 1:
        heads = [(s, o) for s, o in case.sides() if s.axis.tensor is scores and s.ending != "data"]
        if (
            len(case.pairs) == 1
            and heads
            and not case.counts_samples(heads[0][0])
            and (heads[0][0].ending == "made" or heads[0][0].axis.index == len(scores.shape) - 1)
        ):
            return _diagnosis(case, heads[0][0], heads[0][1].axis.size, target)
    elif target.shape == scores.shape[:-1] and scores.shape[-1] > 1 and op.get(Loss).wants != "ids":
        head = follow(Axis(scores, len(scores.shape) - 1))
        return _diagnosis(case, head, 1, target) if head.ending == "made" else None
    return None


def _diagnosis(case: Case, head: Trail, columns: int, target: Tensor) -> Diagnosis:
    setting, encoder = places.origin_setting(case, head), places.encoder_place(case)
    advice, change_at = (
        setting.advice(case, columns),
        [*setting.places, encoder or places.data_place(case)],
    )
    if case.failure.moment.number:  # earlier targets did fit the model
        advice = f"give these targets {head.axis.size} columns too"
        advice += ": state the number of classes where they are encoded" * bool(encoder)
        change_at = [encoder or places.data_origin(case, target), case.raised_at]
    return Diagnosis(
        f"the model gives {words.counted(head.axis.size, 'output')}, "
        f"but the target has {words.counted(columns, 'column')}",
        advice,
        change_at,
        [f"{head.axis.size} is {words.origin(head)}", case.shown(target)],
    )


def _class_weights(case: Case, scores: Tensor, weights: Tensor) -> Diagnosis | None:
    if not case.pairs:
        return None
    classes = case.pairs[0][0].axis.size
    made = places.definition_of(case, weights)
    return Diagnosis(
        f"the model gives {classes} classes, but the loss has weights for {weights.shape[0]}",
        f"give the loss one weight for each of the {classes} classes",
        [
            made,
            places.place_of(case.op) if case.op else None,
            places.origin_setting(case, case.pairs[0][0]).place,
        ],
        [case.shown(scores)],
    )
