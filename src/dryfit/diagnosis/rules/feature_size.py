"""A layer's declared width or channels differ from what the layer before gives.

The usual place is the first linear layer after a flatten, whose width depends on the image size.
Bidirectional layers and concatenations change widths too.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import Op
from dryfit.lineage import history
from dryfit.lineage.axes import Trail, follow

EXAMPLE = """
    import torch
    from torch import nn

    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(400, 10),
    )
    model(torch.rand(4, 3, 8, 8)).mean().backward()
"""
FIX = ("nn.Linear(400", "nn.Linear(256")

_WIDTHS = ("made", "merged", "joined", "created", "parameter")


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or not case.pairs or case.scored is not None:
        return None
    if history.patches_against_table(case.sides()):
        return None
    given, wanted = case.pairs[-1]
    if not wanted.axis.tensor.fed and not given.axis.tensor.fed and not mismatch.is_declared:
        return None
    if mismatch.is_declared or (op.kind == "contract" and not wanted.axis.tensor.fed):
        own_state = op.get(LayerCall).has_state and mismatch.left is not op.inputs[0]
        if own_state:
            return _state(case, op, given, wanted)
        from_layers = given.axis.tensor.learned or given.ending == "joined"
        return _declared(case, op, given, wanted) if from_layers else None
    endings = {given.ending, wanted.ending}
    are_widths = endings <= {*_WIDTHS, "data"} and endings & {
        "made",
        "merged",
        "joined",
        "parameter",
    }
    return _two_branches(case, op, given, wanted) if are_widths else None


def _declared(case: Case, op: Op, given: Trail, wanted: Trail) -> Diagnosis:
    size, declared = given.axis.size, wanted.axis.size
    if op.get(LayerCall).sized_at_init:
        return Diagnosis(
            f"{words.operation(op)} was initialised for {declared} features, but gets {size}",
            "initialise the model on an input of the size that it is trained on",
            [places.init_place(case), places.data_origin(case, given.axis.tensor), case.raised_at],
            [f"{size} is {words.origin(given)}"],
        )
    if op.kind == "contract":
        setting = places.origin_setting(case, wanted)
    else:
        setting = places.op_setting(case, op, "takes", declared)
    maker = given.last.op if given.last else None
    notes = [f"{size} is {words.origin(given)}"]
    advice = setting.advice(case, size)
    if maker is not None and maker.get(LayerCall).bidirectional:
        notes.append(f"it is bidirectional, so it gives 2 x {size // 2}")
    if given.having("windowed") and op.kind != "window":
        advice = "flatten or pool the grid before this layer, which acts on the last axis alone"
    elif setting.place != setting.used_at and _also_sets(case, given, setting):
        advice = places.Setting(
            f"the input width of {words.operation(op)}", setting.used_at, None
        ).advice(case, size)
        setting = setting._replace(place=setting.used_at)
    return Diagnosis(
        f"{words.operation(op)} is built for {declared} "
        f"{'channels' if op.kind == 'window' else 'features'}, but gets {size}",
        advice,
        [*setting.places, places.place_of(maker) if maker else None, case.raised_at],
        notes,
    )


def _also_sets(case: Case, given: Trail, setting: places.Setting) -> bool:
    """Whether the same constant sizes the layer before, so that changing it mends nothing."""
    makers = [given.last] if given.last else []
    makers += [t.last for step in makers for t in map(follow, step.parts) if t.last]
    return any(
        setting.place in places.constant_places(case, h.op) for h in makers if h.relation == "made"
    )


def _state(case: Case, op: Op, given: Trail, wanted: Trail) -> Diagnosis:
    state = given.axis.tensor
    return Diagnosis(
        f"{words.operation(op)} wants a state of {words.shape(wanted.axis.tensor.shape)}, "
        f"but gets {words.shape(state.shape)}",
        "size the state as [layers x directions, batch, hidden size] of this layer",
        [places.definition_of(case, state), places.place_of(op), case.raised_at],
        [f"{given.axis.size} is {words.origin(given)}"],
    )


def _two_branches(case: Case, op: Op, left: Trail, right: Trail) -> Diagnosis:
    later, earlier = sorted(
        (left, right), key=lambda trail: (trail.ending != "made", len(trail.steps))
    )
    setting = places.origin_setting(case, later)
    return Diagnosis(
        f"{words.operation(op)} meets widths of {left.axis.size} and {right.axis.size}",
        f"{setting.advice(case, earlier.axis.size)}, or project one side to the other's width",
        [setting.used_at or setting.place, case.raised_at, setting.place],
        [f"{trail.axis.size} is {words.origin(trail)}" for trail in (left, right)],
    )
