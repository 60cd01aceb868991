"""A batch of one breaks the code: `squeeze()`, batch norm.

`squeeze()` with no axis drops the batch axis too when it is 1, and batch norm has no variance to
train on. It happens when the last batch of an epoch holds one sample, so it shows up late.
"""

from __future__ import annotations

import ast

from dryfit.diagnosis import advice, repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import offenders, places, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Reshape
from dryfit.evidence.graph import Place
from dryfit.lineage.history import ancestors
from dryfit.source import flow
from dryfit.source.project import called_name
from dryfit.wording import shape_text

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    data = TensorDataset(torch.rand(33, 8), torch.rand(33))
    model = torch.nn.Linear(8, 1)
    for x, y in DataLoader(data, batch_size=8):
        scores = model(x).squeeze()
        torch.nn.functional.binary_cross_entropy_with_logits(scores, y).backward()
"""
FIX = ("squeeze()", "squeeze(1)")


def explain(case: Case) -> Diagnosis | None:
    op = case.op
    if op is None or not case.is_about_shapes:
        return None
    if op.get(LayerCall).batch_statistics and not case.mismatch and op.inputs[0].shape[:1] == (1,):
        given = shape_text(op.inputs[0].shape)
        return Diagnosis(
            f"batch norm cannot train on a batch of 1: its input is {given}",
            "pass `drop_last=True` to the training loader, call `model.eval()` when not training, "
            "or use a norm that ignores the batch, such as GroupNorm",
            [case.lines.batching, case.lines.entry, op.place],
            [_leftover(case)],
            repairs=restructuring.dropping(case) if case.failure.moment.phase == "train" else (),
        )
    return _traced_squeeze(case) or _written_squeeze(case)


def _traced_squeeze(case: Case) -> Diagnosis | None:
    mismatch = case.mismatch
    same_rank = mismatch and mismatch.right and mismatch.left.ndim == mismatch.right.ndim
    if same_rank and (case.batch.usual_size or 1) == 1:
        return None
    for tensor in ancestors(*case.inputs):
        if tensor.op is None or not tensor.op.get(Reshape).squeezes_all:
            continue
        before = tensor.op.inputs[0].shape
        if before[:1] == (1,) or (case.batch.size == 1 and 1 in before):
            ones = tuple(axis for axis, size in enumerate(before) if size == 1)[1:]
            return Diagnosis(
                "`squeeze()` drops the batch axis of a batch of 1: "
                f"{shape_text(before)} becomes {shape_text(tensor.shape)}",
                advice.NAME_THE_AXIS,
                [places.users_line(case, tensor.op), case.lines.batching],
                [_leftover(case)],
                [] if case.batch.rows else offenders.of_this_batch(case, "alone in its batch"),
                repairs=[repairs.NameSqueezedAxes(at, ones) for at in tensor.op.at[:1]],
            )
    return None


def _written_squeeze(case: Case) -> Diagnosis | None:
    """NumPy is not traced, so where an axis is missing, look for its squeeze in the source."""
    mismatch = case.mismatch
    if mismatch is None or mismatch.right is None or not case.follows_a_step:
        return None
    short, long = sorted((mismatch.left, mismatch.right), key=lambda tensor: tensor.ndim)
    if long.ndim != short.ndim + 1 or short.role == "declared":
        return None
    place = flow.place_of([*case.lines.flow_of(), *case.lines.data_flow], _is_bare_squeeze)
    if place is None or (short.learned and case.batch.size != 1):
        return None
    return Diagnosis(
        f"`squeeze` drops the batch axis of a batch of 1, which leaves {shape_text(short.shape)}",
        advice.NAME_THE_AXIS,
        [place, case.raised_at],
        ["earlier steps passed, and this one has an axis fewer"],
        offenders.of_this_batch(case, "gives a batch of 1"),
        samples_complete=False,
        repairs=_namings(case, place),
    )


def _namings(case: Case, place: Place) -> list[repairs.Repair]:
    """NumPy refuses a wrong axis, but PyTorch leaves it in place without a word."""
    samples = (
        f for among in case.datasets().values() for row in among.rows[:1] for f in row.fields
    )
    in_data = [-1] * any(field.shape[-1:] == (1,) for field in samples)
    calls = (ast.unparse(call.func) for call in case.project.calls_at(place))
    is_checked = any(name in ("np.squeeze", "numpy.squeeze") for name in calls)
    guess = "this is the axis of one that was meant"
    return [
        repairs.NameSqueezedAxes(place, (n,), assumes="" if is_checked or n in in_data else guess)
        for n in dict.fromkeys((*in_data, 1, -1, 2))
    ]


def _is_bare_squeeze(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or called_name(node) != "squeeze" or node.keywords:
        return False
    receiver = ast.unparse(getattr(node.func, "value", node.func))
    return len(node.args) == (receiver in ("np", "numpy", "jnp", "tf", "torch", "ops"))


def _leftover(case: Case) -> str | None:
    feed = case.batch.feed
    if feed and feed.length and feed.batch_size and feed.length % feed.batch_size == 1:
        return words.leftover(feed.length, feed.batch_size)
    return None
