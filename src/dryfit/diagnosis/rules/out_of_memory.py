"""A step is forecast to need more than `--device-memory`. A warning.

Activations grow with the batch, so the step that runs out of memory may come hours into a run, with
the longest samples. The forecast counts PyTorch's tensors only, so leave some room beside it.
The example needs more than `--device-memory 100MB`.
"""

from __future__ import annotations

from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import memory
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.run import MemoryNeed
from dryfit.wording import bytes_text, shape_text

EXAMPLE = """
    import torch
    from torch.nn.utils.rnn import pad_sequence
    from torch.utils.data import DataLoader

    texts = [torch.randint(100, (9000 if i == 37 else 50,)) for i in range(64)]
    model = torch.nn.Sequential(torch.nn.Embedding(100, 256), torch.nn.Linear(256, 100))
    for batch in DataLoader(texts, batch_size=8, collate_fn=lambda rows: pad_sequence(rows, True)):
        model(batch).sum().backward()
"""
FIX = ("pad_sequence(rows, True)", "pad_sequence(rows, True)[:, :512]")


def judge(case: Case, need: MemoryNeed, limit: int) -> Diagnosis | None:
    peak = need.peak
    if peak.total <= limit:
        return None
    widest = memory.largest_field(need.batch)
    return Diagnosis(
        f"this step is forecast to need {bytes_text(peak.total)}, "
        f"and the device has {bytes_text(limit)}",
        _advice(need, limit),
        change_at=[case.lines.batching, *need.batch.given_at[:1]],
        notes=[
            widest and f"it has the largest batch: `{widest.key}` is {shape_text(widest.shape)}"
        ],
        samples=memory.samples_of(need.batch),
        severity="warning",
    )


def _advice(need: MemoryNeed, limit: int) -> str:
    fixed = max(use.fixed for use in need.instants)
    if fixed >= limit:
        return (
            f"no batch size would fit, since the weights, gradients and optimizer alone take "
            f"{bytes_text(fixed)}: shard them over more devices with FSDP, freeze most weights, or "
            "use an optimizer with less state"
        )
    # Attention may shrink faster than the length does, so this errs on the safe side.
    share = min((limit - use.fixed) / use.activations for use in need.instants if use.activations)
    size, length = need.batch.size, memory.length_of(need.batch)
    ways = []
    if size and int(size * share):
        ways.append(f"a batch size of {int(size * share):,} in place of {size:,}")
    if length and int(length * share):
        ways.append(f"a length of at most {int(length * share):,} in place of {length:,}")
    if not ways:
        return "not even one sample would fit: use activation checkpointing, or smaller samples"
    return f"{', or '.join(ways)}, would fit" if len(ways) > 1 else f"{ways[0]} would fit"
