"""Hugging Face's Transformers: weights that do not fit, and settings that demand a GPU."""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any

from dryfit.evidence.graph import Tensor
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session


def install(session: Session, _: Any) -> None:
    session.failures.extractors.append(_misfits)
    if session.replays:
        hook = functools.partial(_grant_a_gpu, session)
        session.patches.after_import("transformers.training_args", hook)
        hook = functools.partial(_keep_plain_layers, session)
        session.patches.after_import("transformers.modeling_utils", hook)


def _keep_plain_layers(session: Session, module: Any) -> None:
    """A model that is put on the stand-in GPU would fetch CUDA kernels from the hub."""

    def choose(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        gpu = session.adapters.get("gpu")
        stands_in = gpu and (gpu.is_in_use or (gpu.is_announced and gpu.is_needed))
        return None if stands_in else original(*args, **kwargs)

    if hasattr(module.PreTrainedModel, "set_use_kernels"):
        session.patches.wrap(module.PreTrainedModel, "set_use_kernels", choose)


def _grant_a_gpu(session: Session, module: Any) -> None:
    """`bf16=True` refuses a CPU. Running the script again would take a second, slow import."""

    def prepare(original: Any, settings: Any, /, *args: Any) -> None:
        with session.bookkeeping("standing in for a GPU"):
            gpu, has_bfloat16 = session.adapters.get("gpu"), module.is_torch_bf16_gpu_available
            if gpu and settings.bf16 and not (settings.use_cpu or has_bfloat16()) and gpu.is_needed:
                gpu.is_announced = True
                gpu.use()
                for name, question in vars(sys.modules[has_bfloat16.__module__]).items():
                    if name.startswith("is_torch_") and hasattr(question, "cache_clear"):
                        question.cache_clear()
        original(settings, *args)

    with session.bookkeeping("following the Trainer's settings"):
        session.patches.wrap(module.TrainingArguments, "__post_init__", prepare)


def _misfits(stack: list[FrameType]) -> Call | None:
    """`from_pretrained` logs the weights that do not fit, and raises without them."""
    if not stack or stack[0].f_code.co_name != "log_state_dict_report":
        return None
    pairs = []
    for name, saved, own in sorted(stack[0].f_locals["loading_info"].mismatched_keys)[::-1]:
        pairs.append(Tensor(tuple(own), role="parameter", name=name))
        pairs.append(Tensor(tuple(saved), role="saved", name=name))
    return Call("from_pretrained", "checkpoint", pairs) if pairs else None
