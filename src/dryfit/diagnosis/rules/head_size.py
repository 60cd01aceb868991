"""The number of outputs differs from the number of target columns.

The last layer was sized for another data set, or has two outputs where a binary target has one.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.repairs import Repair
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Op
from dryfit.lineage.axes import Trail
from dryfit.wording import counted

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
    op = case.op
    if op and op.kind == "loss" and case.pairs and case.pairs[0][1].tensor is not op.inputs[1]:
        return _class_weights(case, op, *case.pairs[0])
    if case.misfit_head is None or case.scored is None:
        return None
    (head, columns), target, encoder = case.misfit_head, case.scored[1], case.lines.encoder
    repairs: tuple[Repair, ...] = ()
    if case.follows_a_step:  # so earlier targets did fit the model
        help = f"give these targets {head.size} columns too"
        help += ": state the number of classes where they are encoded" * bool(encoder)
        repairs = (restructuring.for_columns(head),)
        change_at = [encoder or places.data_origin(case, target), case.raised_at]
    else:
        assumes = f"the targets are right; if the model is, give them {head.size} columns"
        remedy = remedies.resize(case, measures.of_trail(case, head), columns, assumes)
        help, repairs = remedy.help, remedy.repairs
        if columns == 1:
            sizes = restructuring.for_one_column(case, head, repairs)
            repairs = (*restructuring.for_operands(case), *sizes)
        stated = remedies.place_of(measures.of_data(case, columns))
        change_at = [remedy.place, remedy.used_at, encoder or stated or case.lines.data]
    return Diagnosis(
        f"the model gives {counted(head.size, 'output')}, "
        f"but the target has {counted(columns, 'column')}",
        help,
        change_at,
        [words.size_note(head), case.shown(target)],
        repairs=repairs,
    )


def _class_weights(case: Case, op: Op, classes: Trail, weights: Trail) -> Diagnosis:
    made_at = places.definition_of(case, weights.tensor)
    guess = f"there are {weights.size} classes; if not, give each class a weight"
    return Diagnosis(
        f"the model gives {classes.size} classes, but the loss has weights for {weights.size}",
        f"give the loss one weight for each of the {classes.size} classes",
        [made_at, op.place, remedies.place_of(measures.of_origin(case, classes))],
        [case.shown(classes.tensor)],
        repairs=remedies.resize(
            case, measures.of_origin(case, classes), weights.size, guess
        ).repairs,
    )
