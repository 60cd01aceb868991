"""A batch of one breaks the code: `squeeze()`, batch norm.

`squeeze()` with no axis drops the batch axis too when it is 1, and batch norm has no variance to
train on. It takes a data set whose size leaves exactly one over, so it shows up late.
"""

from __future__ import annotations

import ast

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Reshape
from dryfit.evidence.graph import Place
from dryfit.lineage.axes import ancestors
from dryfit.source import flow
from dryfit.source.bindings import called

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
    if case.op is None or not case.is_about_shapes:
        return None
    return _batch_norm(case) or _traced_squeeze(case) or _written_squeeze(case)


def _batch_norm(case: Case) -> Diagnosis | None:
    op = case.op
    if op is None or case.mismatch is not None or not op.get(LayerCall).batch_statistics:
        return None
    if op.inputs[0].shape[:1] != (1,):
        return None
    return Diagnosis(
        f"batch norm cannot train on a batch of 1: its input is {words.shape(op.inputs[0].shape)}",
        "pass `drop_last=True` to the training loader, call `model.eval()` when not training, "
        "or use a norm that ignores the batch, such as GroupNorm",
        [places.batching_place(case), *places.entry_stack(case)[:1], places.place_of(op)],
        [_leftover(case)],
    )


def _traced_squeeze(case: Case) -> Diagnosis | None:
    inputs = case.op.inputs if case.op else ()
    mismatch = case.mismatch
    lost_rank = (
        mismatch is None
        or mismatch.right is None
        or len(mismatch.left.shape) != len(mismatch.right.shape)
    )
    if not lost_rank and (case.batch.usual_size or 1) == 1:
        return None
    for tensor in ancestors(*inputs):
        op = tensor.op
        if op and op.get(Reshape).squeezes_all and _loses_batch(case, op.inputs[0].shape):
            before, after = words.shape(op.inputs[0].shape), words.shape(tensor.shape)
            return Diagnosis(
                f"`squeeze()` drops the batch axis of a batch of 1: {before} becomes {after}",
                advice.NAME_THE_AXIS,
                [places.users_line(case, op), places.batching_place(case)],
                [_leftover(case)],
                offenders.of_this_batch(case, "alone in its batch") if not case.batch.rows else [],
            )
    return None


def _loses_batch(case: Case, shape: tuple[int, ...]) -> bool:
    return shape[:1] == (1,) or (case.batch.size == 1 and 1 in shape)


def _written_squeeze(case: Case) -> Diagnosis | None:
    """NumPy is not traced, so its squeeze is found in the source, given a missing axis."""
    mismatch = case.mismatch
    if mismatch is None or mismatch.right is None or not case.failure.moment.number:
        return None
    if abs(len(mismatch.left.shape) - len(mismatch.right.shape)) != 1:
        return None
    short = min(mismatch.left, mismatch.right, key=lambda tensor: len(tensor.shape))
    if short.role == "declared" or (short.learned and case.batch.size != 1):
        return None
    place = _bare_squeeze(case)
    if place is None:
        return None
    return Diagnosis(
        f"`squeeze` drops the batch axis of a batch of 1, which leaves {words.shape(short.shape)}",
        advice.NAME_THE_AXIS,
        [place, case.raised_at],
        ["earlier steps passed, and this one has an axis fewer"],
        offenders.of_this_batch(case, "gives a batch of 1"),
        samples_complete=False,
    )


def _bare_squeeze(case: Case) -> Place | None:
    def is_bare(node: ast.AST) -> bool:
        if not isinstance(node, ast.Call) or called(node) != "squeeze" or node.keywords:
            return False
        receiver = ast.unparse(getattr(node.func, "value", node.func))
        return len(node.args) == (receiver in ("np", "numpy", "jnp", "tf", "torch", "ops"))

    found = flow.first(case.flow_of(), is_bare) or flow.first(places.data_flow(case), is_bare)
    return found.place if found else None


def _leftover(case: Case) -> str | None:
    feed = case.batch.feed
    if feed and feed.length and feed.batch_size and feed.length % feed.batch_size == 1:
        return words.leftover(feed.length, feed.batch_size)
    return None
