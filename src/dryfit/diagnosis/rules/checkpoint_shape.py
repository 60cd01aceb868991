"""Saved weights do not fit the model.

The model was rebuilt with other sizes than it was trained with: a default that was not saved with
the checkpoint, or a new number of classes.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.repairs import SetKeyword
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, remedies
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import Op
from dryfit.source import flow
from dryfit.wording import shape_text

EXAMPLE = """
    import torch

    def build(hidden=16):
        return torch.nn.Sequential(torch.nn.Linear(8, hidden), torch.nn.Linear(hidden, 2))

    torch.save(build(hidden=48).state_dict(), "model.pt")
    model = build()
    model.load_state_dict(torch.load("model.pt"))
"""
FIX = ("model = build()", "model = build(hidden=48)")

_RESTORERS = ("msgpack_restore", "from_bytes", "restore", "restore_checkpoint")


def explain(case: Case) -> Diagnosis | None:
    op = case.op
    if op is not None and op.get(LayerCall).sized_at_init:
        return _restored(case, op)
    if op is None or not any(tensor.role == "saved" for tensor in op.inputs):
        return None
    own, saved = op.inputs[:2]
    stack = own.layer.built_at if own.layer else ()
    sizes = zip(own.shape, saved.shape, strict=False)
    built, stored = next(((a, b) for a, b in sizes if a != b), (0, 0))
    rebuild, remedy = "build the model as it was when it was saved", None
    if built != stored:
        assumes = "the saved weights are to be used; if not, leave them out of the load"
        remedy = remedies.resize(case, measures.of_weight(case, own, built), stored, assumes)
        remedy = remedy if remedy.repairs else None
    how = ", with `ignore_mismatched_sizes=True`" * (op.name == "from_pretrained")
    new_head = SetKeyword(op, "ignore_mismatched_sizes", "True", assumes="the new size is meant")
    others = words.listed([f"`{tensor.name}`" for tensor in op.inputs[2::2]])
    return Diagnosis(
        f"`{own.name}` was saved as {shape_text(saved.shape)}, "
        f"but the model has {shape_text(own.shape)}",
        f"{remedy.help if remedy else rebuild}. If the change is meant, as for a new head, "
        f"leave those weights out of the load{how}.",
        [remedy and remedy.place, case.raised_at, *stack[:1]],
        [others and f"{others} do not fit either"],
        repairs=[*([new_head] if how else ()), *(remedy.repairs if remedy else ())],
    )


def _restored(case: Case, op: Op) -> Diagnosis | None:
    """Flax loads weights of any shape, and raises only when they are applied."""
    loading = flow.place_of_call(case.lines.flow_of_stack(), *_RESTORERS)
    if loading is None or not case.pairs:
        return None
    built, stored = (trail.size for trail in case.pairs[-1])
    return Diagnosis(
        f"{words.operation(op)} was saved for {stored} features, but this model gives it {built}",
        "build the model with the settings that it was trained with",
        [loading, case.failure.at[-1]],
    )
