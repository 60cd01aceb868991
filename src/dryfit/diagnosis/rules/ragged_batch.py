"""Samples or per-batch results vary by nature and are stacked with no padding.

Texts, label strings and lists of boxes have many lengths, and fewer than 80% share a shape.
No sample is to blame: the batching must pad them, or keep them in a list.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import offenders, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Join, Signature
from dryfit.evidence.graph import Shape
from dryfit.wording import shape_text

EXAMPLE = """
    import torch
    from torch.nn.utils.rnn import pad_sequence
    from torch.utils.data import DataLoader

    texts = [torch.randint(50, (3 + i % 5,)) for i in range(40)]
    model = torch.nn.Embedding(50, 4)
    for batch in DataLoader(texts, batch_size=4):
        model(batch).mean().backward()
"""
FIX = ("batch_size=4", "batch_size=4, collate_fn=pad_sequence")
NEEDS_ALL_SAMPLES = True

_PAD = "pad them to one size before they are stacked, or keep them in a list"
_PAD_IN = {
    "tf.data": "use `padded_batch` in place of `batch`, or resize in the `map` before it",
    "DataLoader": "give the DataLoader a `collate_fn` that pads (`pad_sequence`) or keeps lists, "
    "or resize each sample to one size",
}


def explain(case: Case) -> Diagnosis | None:
    op, variation = case.op, offenders.in_stacking(case)
    if variation is not None:
        return _diagnosis(case, variation.subject, variation.shapes)
    if op is None or not case.is_about_shapes:
        return None
    if op.kind == "signature" and op.get(Signature).inferred_from:
        shapes = Counter(f.shape for _, f in case.dataset.fields(op.inputs[0].name))
        return _diagnosis(case, "the sample", shapes) if len(shapes) > 1 else None
    gathers = op.kind == "join" and (op.get(Join).stacks or op.get(Join).axis == 0)
    if gathers and (len(op.inputs) > 2 or case.failure.stage != "step") and op.layer is None:
        return _diagnosis(case, "the item", Counter(tensor.shape for tensor in op.inputs))
    return _diagnosis(case, "the sample", Counter()) if op.kind == "batch" else None


def _diagnosis(case: Case, subject: str, shapes: Counter[Shape]) -> Diagnosis:
    lines, feed, dataset = case.lines, case.batch.feed, case.dataset
    in_loader = case.failure.stage == "batching"
    collator = lines.collator if in_loader else None
    if collator is not None:
        keys = [words.data_key(key) for key in dataset.keys if dataset.histogram(key).varies]
        varying = words.listed(keys or [subject])
        help = f"use a collate function that pads everything that varies: {varying}"
    else:
        help = _PAD_IN.get(feed.kind, _PAD) if feed and in_loader else _PAD
    if in_loader and (case.op is None or case.op.kind == "batch"):  # the loader's own stacking
        change_at = [collator, lines.batching]
    else:
        change_at = [collator if case.failure.library else None, case.raised_at]
    common = [f"{shape_text(shape)} ({n:,})" for shape, n in shapes.most_common()]
    return Diagnosis(
        f"{subject} {_variation(shapes)}, and cannot be stacked without padding",
        help,
        [*change_at, lines.data, lines.batching],
        [f"the shapes are {words.listed(common)}" if common else None],
        alternatives=() if shapes else ("odd-sample",),
        repairs=restructuring.padding(case) if in_loader else restructuring.joining(case),
    )


def _variation(shapes: Counter[Shape]) -> str:
    if len({len(shape) for shape in shapes}) != 1:
        return "varies in shape"
    spans = [
        f"from {min(sizes)} to {max(sizes)} along axis {axis}"
        for axis, sizes in enumerate(zip(*shapes, strict=True))
        if len(set(sizes)) > 1
    ]
    return f"varies {words.listed(spans)}" if spans else "varies in shape"
