"""The sentences that end a check's report: what it ran, and what it changed."""

from __future__ import annotations

import os
from collections.abc import Iterable

from dryfit.evidence.writes import RealWrites
from dryfit.findings import Coverage, Memory
from dryfit.report.phrases import sample_name, when_text
from dryfit.wording import bytes_text, counted


def work_text(covered: Coverage) -> str:
    steps, replayed = counted(covered.steps, "step"), covered.steps - covered.steps_computed
    read = f"Read {counted(covered.samples, 'sample')} and ran" if covered.samples else "Ran"
    if replayed <= 0:
        return f"{read} {steps}{', computed in full' if covered.steps else ''}."
    return (
        f"{read} {steps}: {covered.steps_computed:,} computed in full, and {replayed:,} in which"
        " the arithmetic on the weights was skipped."
    )


def memory_text(memory: Memory) -> str:
    parts = ("weights", "gradients", "optimizer", "activations")
    shares = ", ".join(f"{part} {bytes_text(getattr(memory, part))}" for part in parts)
    first = f" Its largest sample is {sample_name(memory.samples[0])}." if memory.samples else ""
    return (
        f"the forecast is {bytes_text(memory.peak)} {when_text(memory.when)}: {shares}.{first}"
        " It leaves out the CUDA context, kernel workspaces and fragmentation."
    )


def writes_text(writes: RealWrites) -> str:
    changed = f"Really written: {_listed(writes.changed)}. " if writes.changed else ""
    other = "other " if writes.changed else ""
    if not writes.all_caught:
        return (
            f"{changed}The guard held back every {other}write that it saw, but here it cannot see"
            " those of shell commands and native code."
        )
    if writes.unsearched:
        large = _listed(writes.unsearched)
        return f"{changed}No {other}change was found, but {large} holds too many files to be sure."
    return f"{changed}No {other}file was changed."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(name.removeprefix(os.path.join(os.getcwd(), "")) for name in names)
