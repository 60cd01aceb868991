"""Class ids where the loss wants one-hot rows, or the reverse.

Keras has a `sparse_` loss for ids and a plain one for one-hot rows. PyTorch's `nll_loss` and
Optax's `*_with_integer_labels` take ids only.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Loss
from dryfit.evidence.graph import Tensor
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
    wants, axis = op.get(Loss).wants, op.get(Loss).class_axis % len(scores.shape)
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
