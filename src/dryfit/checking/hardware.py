"""What follows from checking a job on a machine that could not run it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from dryfit.checking.run_record import RunRecord
from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.rules import out_of_memory
from dryfit.diagnosis.runs import memory
from dryfit.diagnosis.runs.diagnose import Candidate
from dryfit.evidence.plan import Plan
from dryfit.evidence.run import Failure, HollowWeights, MemoryNeed, NoGpu, RealWeights
from dryfit.findings import Memory, Verdict
from dryfit.system import processes

_ABOUT_A_GPU = re.compile(r"cuda|gpu|nccl|nvidia|accelerator", re.IGNORECASE)
_NO_MEMORY = re.compile(r"ResourceExhausted|RESOURCE_EXHAUSTED|\bOOM\b|[Oo]ut of memory")
_NOT_FOR_WANT_OF_A_GPU = frozenset(("FileNotFoundError", "ImportError", "ModuleNotFoundError"))
# How each package shows in an error, and what to pass instead.
_CUDA_ONLY = {
    "flash-attn": (r"flash[-_ ]?att", 'pass `attn_implementation="sdpa"`'),
    "bitsandbytes": (
        "bitsandbytes",
        'pass no `quantization_config`, and an optimizer such as `optim="adamw_torch"`',
    ),
    "DeepSpeed": ("deepspeed", "pass no DeepSpeed configuration, or use FSDP or DDP"),
    "xFormers": ("xformers", "use PyTorch's `scaled_dot_product_attention`"),
    "Apex": (r"\bapex\b", "use `torch.autocast` and PyTorch's own optimizers"),
    "Transformer Engine": ("transformer[-_ ]engine", "use bfloat16 and PyTorch's own layers"),
    "Triton": ("triton|liger", "turn its kernels off, as with `use_liger_kernel=False`"),
    "CUDA graphs": ("CUDAGraph", "turn their capture off"),
}


def lacks_weights(record: RunRecord) -> bool:
    return any(process.all(HollowWeights) for process in record.processes.values())


def plan_with_a_gpu(record: RunRecord, plan: Plan) -> Plan | None:
    """For an attempt that found no fault, and may have stopped because it was refused a GPU."""
    refusals = [found for process in record.processes.values() for found in process.all(NoGpu)]
    failure = record.failure
    if plan.gpu or (failure is not None and failure.error in _NOT_FOR_WANT_OF_A_GPU):
        return None
    gave_up = not record.progress.steps and any(each.asked_by_script for each in refusals)
    if gave_up or (failure is not None and _ABOUT_A_GPU.search(_last_words(failure))):
        return dataclasses.replace(plan, gpu=True) if refusals else None
    return None


def _greatest_need(record: RunRecord) -> MemoryNeed | None:
    latest = {
        (name, need.series): need
        for name, process in record.processes.items()
        for need in process.all(MemoryNeed)
    }
    return max(latest.values(), key=lambda need: need.peak.total, default=None)


def forecast(record: RunRecord) -> Memory | None:
    need = _greatest_need(record)
    return memory.forecast(record.case(), need) if need else None


def excess_of_memory(record: RunRecord, limit: int | None) -> Candidate | None:
    if limit is None or (need := _greatest_need(record)) is None:
        return None
    step = Failure("", "", at=need.batch.given_at, moment=need.moment, batch=need.batch)
    case = dataclasses.replace(record.case(), failure=step)
    found = out_of_memory.judge(case, need, limit)
    return Candidate(case, CAUSES["out-of-memory"], found) if found else None


def left_out(record: RunRecord, verdict: Verdict, plan: Plan) -> Iterator[str]:
    if plan.device_memory is not None and _greatest_need(record) is None:
        yield "`--device-memory`: a forecast needs a training step of a PyTorch model"
    failure = None if verdict == "faulty" else record.failure
    if lacks_weights(record):
        yield (
            "the weights' values: the model is large, so they were stood in for and no step "
            "was computed"
        )
        if failure is not None and verdict == "partial":
            yield f"whether they caused its {failure.error}: {failure.message[:200]}"
    elif verdict == "inconclusive" and _ran_out_of_memory(record):
        yield (
            "the model, which seems too large for this machine: Keras, TensorFlow and JAX are "
            "checked with real weights, so give it fewer layers or a smaller batch for the check"
        )
    if failure is not None and (line := needs_a_real_gpu(failure)):
        yield line


def needs_a_real_gpu(failure: Failure) -> str | None:
    text = f"{failure.message} {failure.library.name if failure.library else ''}"
    for package, (pattern, instead) in _CUDA_ONLY.items():
        if re.search(pattern, text, re.IGNORECASE):
            return f"{package}, which needs a real GPU: for the check, {instead}"
    return None


def _ran_out_of_memory(record: RunRecord) -> bool:
    if not any(process.all(RealWeights) for process in record.processes.values()):
        return False
    if (failure := record.failure) is not None:
        return bool(_NO_MEMORY.search(f"{failure.error} {failure.message}"))
    return record.status == -processes.KILL and not record.guard_notes


def _last_words(failure: Failure) -> str:
    """The message, and the line that raised it."""
    lines = failure.traceback.rpartition('  File "')[2].partition("\n")[2]
    return f"{failure.message} {lines}"
