"""A layer's declared width or channels differ from what the layer before gives.

The usual place is the first linear layer after a flatten, whose width depends on the image size.
Bidirectional layers and concatenations change widths too.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import Op
from dryfit.lineage import history
from dryfit.lineage.axes import Axis, Trail, follow
from dryfit.lineage.history import layer_key
from dryfit.source.locate import branch_before
from dryfit.wording import shape_text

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

_WIDTHS = {"made", "merged", "joined", "parameter"}


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or not case.pairs or case.scored is not None:
        return None
    given, wanted = case.pairs[-1]
    involves_data = given.tensor.fed or wanted.tensor.fed or mismatch.is_declared
    if not involves_data or history.patches_against_table(case.sides()):
        return None
    if mismatch.is_declared or (op.kind == "contract" and not wanted.tensor.fed):
        if op.get(LayerCall).has_state and given.tensor is not op.inputs[0]:
            return _state(case, op, given, wanted)
        if op.kind == "window" and case.counts_samples(given):
            return None  # an axis is missing, so the batch was read as channels
        if skipped := _skipped_layer(case, op, wanted.size):
            return _left_out(case, op, skipped, given, wanted)
        from_layers = given.tensor.learned or given.ending == "joined"
        return _declared(case, op, given, wanted) if from_layers else None
    endings = {given.ending, wanted.ending}
    are_widths = endings & _WIDTHS and endings <= _WIDTHS | {"created", "data"}
    return _two_branches(case, op, given, wanted) if are_widths else None


def _skipped_layer(case: Case, op: Op, width: int) -> Op | None:
    """The layer that gave this one its width in the steps that passed, if it has not run now."""
    if op.layer is None or not case.follows_a_step:
        return None
    passed = (tensor.op for trace in case.passed for tensor in trace.outputs if tensor.op)
    twin = next((o for o in passed if layer_key(o) == layer_key(op) and o.inputs), None)
    if twin is None:
        return None
    trails = (follow(Axis(twin.inputs[0], n)) for n in range(twin.inputs[0].ndim))
    makers = (t.maker for t in trails if t.size == width and t.ending == "made" and t.maker)
    ran = {*map(layer_key, history.operations(*op.inputs))}
    return next((m for m in makers if m.is_built_in and layer_key(m) not in ran), None)


def _left_out(case: Case, op: Op, skipped: Op, given: Trail, wanted: Trail) -> Diagnosis:
    name, other = words.operation(op), words.operation(skipped)
    built_at = skipped.layer.built_at[:1] if skipped.layer else ()
    branch = branch_before(case.project, skipped.at[0]) if skipped.at else None
    return Diagnosis(
        f"{name} is built for {wanted.size} features, but gets {given.size}",
        f"run {other} in every step, or bring the width to {wanted.size} where it is left out",
        [branch, *built_at, case.raised_at],
        [f"{other} gave the {wanted.size} in the steps that passed, and did not run in this one"],
    )


def _declared(case: Case, op: Op, given: Trail, wanted: Trail) -> Diagnosis:
    name, size, maker = words.operation(op), given.size, given.maker
    notes = [words.size_note(given)]
    if op.get(LayerCall).sized_at_init:
        return Diagnosis(
            f"{name} was initialised for {wanted.size} features, but gets {size}",
            "initialise the model on an input of the size that it is trained on",
            [case.lines.init, places.data_origin(case, given.tensor), case.raised_at],
            notes,
            repairs=restructuring.initialising(given.tensor),
        )
    if maker is not None and maker.get(LayerCall).bidirectional:
        notes.append(f"it is bidirectional, so it gives 2 x {size // 2}")
    takes, gives = measures.of_input(case, op, wanted), measures.of_trail(case, given)
    is_written = bool(gives.size.written)  # otherwise the width can only follow from it
    assumes = f"{size} is right; if not, change the layer before to give {wanted.size}"
    own = remedies.resize(case, takes, gives.size, assumes if is_written else "")
    other = remedies.resize(case, gives, takes.size, f"{name} is meant to get {wanted.size}")
    unit = "channels" if op.kind == "window" else "features"
    message = f"{name} is built for {wanted.size} {unit}, but gets {size}"
    if given.having("windowed") and op.kind != "window":
        flatten = "flatten or pool the grid before this layer, which acts on the last axis alone"
        at = [places.taking(case, given.tensor), places.feeding(case, given.tensor), own.used_at]
        flat = restructuring.flattening(op, given.tensor)
        return Diagnosis(message, flatten, at, notes, repairs=[flat])
    if own.is_contradicted and other.repairs:
        own = own._replace(help=f"{own.help}, or {other.help}")
    parts = map(follow, given.last.parts if given.last else ())
    windows = (step.op.place for part in parts for step in part.steps if step.changes_size)
    second = other.place if other.repairs else next(windows, None)
    change_at = [own.place, second, own.used_at, given.made_at, case.raised_at]
    return Diagnosis(message, own.help, change_at, notes, repairs=own.repairs + other.repairs)


def _state(case: Case, op: Op, given: Trail, wanted: Trail) -> Diagnosis:
    state = given.tensor
    return Diagnosis(
        f"{words.operation(op)} wants a state of {shape_text(wanted.tensor.shape)}, "
        f"but gets {shape_text(state.shape)}",
        "size the state as [layers x directions, batch, hidden size] of this layer",
        [places.definition_of(case, state), op.place, case.raised_at],
        [words.size_note(given)],
        repairs=restructuring.for_state(case, op, given, wanted.size),
    )


def _two_branches(case: Case, op: Op, left: Trail, right: Trail) -> Diagnosis:
    later, earlier = sorted(
        (left, right), key=lambda trail: (trail.ending != "made", len(trail.steps))
    )
    sides = measures.of_trail(case, later), measures.of_trail(case, earlier)
    own, other = (
        remedies.resize(case, a, b.size, f"{b.size.value} is the right width, not {a.size.value}")
        for a, b in (sides, sides[::-1])
    )
    if other.repairs and not own.repairs:
        own, other = other, own
    return Diagnosis(
        f"{words.operation(op)} meets widths of {left.size} and {right.size}",
        f"{own.help}, or project one side to the other's width",
        [own.place, other.place if other.repairs else own.used_at, case.raised_at],
        [words.size_note(trail) for trail in (left, right)],
        repairs=[*restructuring.for_operands(case), *own.repairs, *other.repairs],
    )
