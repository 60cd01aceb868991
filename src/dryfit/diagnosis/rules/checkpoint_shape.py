"""Saved weights do not fit the model.

The model was rebuilt with other sizes than it was trained with: a default that was not saved with
the checkpoint, or a new number of classes.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import Op
from dryfit.source import flow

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
    if op is None or not op.inputs or not any(tensor.role == "saved" for tensor in op.inputs):
        return None
    own, saved = op.inputs[:2]
    sizes = [(a, b) for a, b in zip(own.shape, saved.shape, strict=False) if a != b]
    built, stored = sizes[0] if sizes else (0, 0)
    stack = own.layer.built_at if own.layer else ()
    constant = (
        flow.constant_equal_to(flow.flow_from(case.project, stack or case.failure.at), built)
        if sizes
        else None
    )
    setting = places.constant_setting(constant) if constant else None
    others = [tensor.name for tensor in op.inputs[2::2]]
    rebuild = (
        setting.advice(case, stored) if setting else "build the model as it was when it was saved"
    )
    how = ", with `ignore_mismatched_sizes=True`" * (op.name == "from_pretrained")
    return Diagnosis(
        f"`{own.name}` was saved as {words.shape(saved.shape)}, "
        f"but the model has {words.shape(own.shape)}",
        f"{rebuild}. If the change is meant, as for a new head, "
        f"leave those weights out of the load{how}.",
        [setting and setting.place, case.raised_at, *stack[:1]],
        [f"{words.listed([f'`{name}`' for name in others])} do not fit either" if others else None],
    )


def _restored(case: Case, op: Op) -> Diagnosis | None:
    """Flax loads any weights without a word, and objects only when they are applied."""
    stack = case.failure.at
    flows = (flow.flow_from(case.project, stack[depth:]) for depth in range(len(stack)))
    loading = next(filter(None, (flow.first_call(reached, *_RESTORERS) for reached in flows)), None)
    if loading is None or not case.pairs:
        return None
    built, stored = (trail.axis.size for trail in case.pairs[-1])
    return Diagnosis(
        f"{words.operation(op)} was saved for {stored} features, but this model gives it {built}",
        "build the model with the settings that it was trained with",
        [loading.place, stack[-1]],
    )
