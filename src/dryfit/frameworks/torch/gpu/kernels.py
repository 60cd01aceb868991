"""Make the CPU choose as CUDA would, where that decides a dtype or how much memory a step takes."""

from __future__ import annotations

import functools
from typing import Any

import torch

from dryfit.frameworks.torch.gpu import private
from dryfit.frameworks.torch.gpu.stand_in import StandIn
from dryfit.tracing.session import Session

# With the position of `dropout_p`.
ATTENTION = {"scaled_dot_product_attention": 4, "multi_head_attention_forward": 10}
_HALVES = (torch.float16, torch.bfloat16)
# CUDA's autocast computes these in float32, and the CPU's leaves them in half precision.
_IN_FLOAT32 = (
    "acos asin cosh cosine_similarity cumprod cumsum erfinv exp expm1 group_norm layer_norm log "
    "log10 log1p log2 log_softmax logsumexp pow reciprocal renorm rsqrt sinh softmax softplus sum "
    "tan"
).split()
# In half precision, most CPUs take many times longer over these.
_SLOW_IN_HALF = ("addmm", "baddbmm", "bmm", "convolution", "convolution_backward", "mm")


def install(session: Session, gpu: StandIn) -> None:
    patches = session.patches

    def autocast(original: Any, context: Any, /, device_type: Any, *args: Any, **given: Any) -> Any:
        if device_type != "cuda" or not (gpu.is_in_use or (gpu.is_announced and gpu.use())):
            return original(context, device_type, *args, **given)
        with session.bookkeeping("standing in for CUDA's autocast"):
            _cast_as_cuda_does()
        dtype = (args[0] if args else given.pop("dtype", None)) or torch.float16
        return original(context, "cpu", dtype, *args[1:], **given)

    def update_as_cuda_does() -> None:
        patches.wrap(*private.FOREACH_DEVICES, lambda original: [*original(), "cpu"])

    patches.wrap(torch.autocast, "__init__", autocast)
    gpu.on_first_use.append(update_as_cuda_does)


def without_dropout(name: str, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """With dropout, the CPU's attention keeps all scores for the backward pass. CUDA's does not."""
    at = ATTENTION[name]
    if len(args) > at:
        return (*args[:at], 0.0, *args[at + 1 :]), kwargs
    return args, {**kwargs, "dropout_p": 0.0}


@functools.cache
def _cast_as_cuda_does() -> None:
    for name in _IN_FLOAT32:
        for op in private.overloads(name):
            private.under_autocast(op, _in_float32)
    for name in _SLOW_IN_HALF:
        private.before_the_kernel(getattr(torch.ops.aten, name).default, _by_way_of_float32)


def _in_float32(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return op(
        *(a.float() if torch.is_tensor(a) and a.dtype in _HALVES else a for a in args), **kwargs
    )


def _by_way_of_float32(compute: Any, /, *args: Any, **kwargs: Any) -> Any:
    dtypes = {value.dtype for value in args if torch.is_tensor(value)}
    if len(dtypes) > 1 or args[0].dtype not in _HALVES or not args[0].is_cpu:
        return compute(*args, **kwargs)
    result, dtype = _in_float32(compute, *args, **kwargs), args[0].dtype
    if torch.is_tensor(result):
        return result.to(dtype)
    return tuple(part if part is None else part.to(dtype) for part in result)
