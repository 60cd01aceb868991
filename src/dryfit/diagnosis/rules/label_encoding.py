"""Class ids where the loss wants one-hot rows, or the reverse.

Keras has a `sparse_` loss for ids and a plain one for one-hot rows. PyTorch's `nll_loss` and
Optax's `*_with_integer_labels` take ids only.
"""

from __future__ import annotations

from dryfit.diagnosis import advice, repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Loss
from dryfit.evidence.graph import Op, Tensor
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
    if op is None or case.scored is None or case.scored[0].ndim < 2:
        return None
    scores, target = case.scored
    wants, axis = op.get(Loss).wants, op.get(Loss).class_axis % scores.ndim
    classes, of_ids = scores.shape[axis], shapes.without(scores.shape, axis)
    if classes == 1:
        return None
    if wants == "ids" and target.shape in (scores.shape, (*of_ids, classes)):
        what = f"class ids, but gets one-hot rows of {classes}"
        return _diagnosis(case, op, scores, target, what, advice.ROWS_TO_IDS)
    gets_ids = wants == "one-hot" or (wants != "ids" and history.holds_ids(target))
    is_head = follow(Axis(scores, axis)).ending == "made" or op.kind == "loss"
    is_binary = wants == "same" and classes == 2 and "binary" in op.name
    if gets_ids and target.shape in (of_ids, (*of_ids, 1)) and is_head and not is_binary:
        rows = f"one-hot rows of {classes}"
        help = f"encode them as {rows}, or use the loss for ids (in Keras, the `sparse_` one)"
        return _diagnosis(case, op, scores, target, f"{rows}, but gets class ids", help)
    return None


def _diagnosis(
    case: Case, op: Op, scores: Tensor, target: Tensor, what: str, help: str
) -> Diagnosis:
    here, chosen = case.raised_at, case.lines.chosen_loss
    data = case.lines.encoder or case.lines.key_of(target) or case.lines.data
    if chosen is None and op.library is not None:
        chosen = case.lines.option_of(op.layer.built_at if op.layer else ()) or data
    notes, change_at = [f"{case.shown(scores)} and {case.shown(target)}"], [chosen or here, data]
    gets_ids = scores.shape != target.shape and op.get(Loss).wants != "ids"
    classes = scores.shape[op.get(Loss).class_axis] if gets_ids else None
    guess = "" if gets_ids else "each row of the target marks one class"
    if "binary" in op.name:
        guess = "each sample has one class; if it may have several, give the targets a column each"
    proposed = [
        repairs.SwapLoss(gets_ids, assumes=guess),
        repairs.EncodeTargets(target, classes, assumes=guess),
    ]
    if op.name in ("eq", "equal") and gets_ids:  # an accuracy
        proposed[1] = repairs.EncodeTargets(scores, None)
    if case.follows_a_step:
        del proposed[0]
        notes.append("earlier steps passed, so only this data is encoded otherwise")
        change_at = [here, data, chosen]
    return Diagnosis(
        f"{words.operation(op)} wants {what}", help, change_at, notes, repairs=proposed
    )
