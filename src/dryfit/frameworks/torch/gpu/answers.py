"""What `torch.cuda` says and does for the stand-in GPU."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from dryfit.frameworks.torch.gpu.stand_in import StandIn, caller
from dryfit.patching.unbound import constructed_by
from dryfit.tracing.session import Session

_NAME, _CAPABILITY, _MEMORY = "dryfit's stand-in GPU", (8, 0), 80 << 30
# `device_map="auto"` would move what does not fit to the disk, and then refuse to train it.
_ROOM_FOR_ANY_MODEL = 1 << 44
_DO_NOTHING = (
    "init set_device set_device_index set_device_idx set_stream synchronize ipc_collect "
    "reset_peak_memory_stats reset_accumulated_memory_stats reset_max_memory_allocated "
    "reset_max_memory_cached set_per_process_memory_fraction set_rng_state"
).split()
_TENSOR_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short".split()


class _Event:
    def __init__(self) -> None:
        self._time = 0.0

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: _Event) -> float:
        return (end_event._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        """All work on the CPU is done by the time that its call returns."""

    synchronize = wait


class _Stream(contextlib.nullcontext[None]):
    cuda_stream = priority = device_index = 0
    device = torch.device("cuda", 0)

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, *_: object, **__: object) -> None:
        """All work on the CPU is done by the time that its call returns."""

    wait_event = wait_stream = synchronize


def install(session: Session, gpu: StandIn) -> None:
    memory, stream = session.plan.device_memory or _MEMORY, _Stream()

    def answering(answer: Callable[[], Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return answer() if gpu.is_needed else original(*args, **kwargs)

    answers: dict[str, Callable[[], Any]] = {
        **dict.fromkeys(_DO_NOTHING, lambda: None),
        **dict.fromkeys(("current_device", "current_device_index", "utilization"), lambda: 0),
        **dict.fromkeys(("current_stream", "default_stream"), lambda: stream),
        "get_device_name": lambda: _NAME,
        "get_device_capability": lambda: _CAPABILITY,
        "get_device_properties": lambda: _properties(memory),
        "get_rng_state": torch.get_rng_state,
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda: (memory if caller() == "user" else _ROOM_FOR_ANY_MODEL,) * 2,
        "memory_summary": lambda: "",
        "stream": contextlib.nullcontext,
        "Stream.__new__": _Stream,
        "Event.__new__": _Event,
        "nvtx.range_push": lambda: 0,
        "nvtx.range_pop": lambda: 0,
        "nvtx.mark": lambda: None,
    }
    for name, answer in answers.items():
        if hasattr(torch.cuda, name.partition(".")[0]):
            session.patches.wrap(torch.cuda, name, functools.partial(answering, answer))

    def select_nothing(original: Any, context: Any, /, *args: Any, **kwargs: Any) -> None:
        original(context, -1) if gpu.is_needed else original(context, *args, **kwargs)

    def replace_the_rest() -> None:
        for module in (torch.cuda.random, torch.cuda.memory, getattr(torch, "accelerator", None)):
            for name in answers.keys() & dir(module):
                session.patches.wrap(module, name, functools.partial(answering, answers[name]))
        for name in (f"{kind}Tensor" for kind in _TENSOR_TYPES):
            session.patches.replace(torch.cuda, name, getattr(torch, name))
        if gpu.is_announced:
            session.patches.replace(torch.version, "cuda", torch.version.cuda or "12.8")
        native = torch.Generator
        on_the_cpu = constructed_by(native, lambda device=None: native())
        session.patches.replace(torch, "Generator", on_the_cpu)

    session.patches.wrap(torch.cuda.device, "__init__", select_nothing)
    if gpu.is_announced and gpu.is_needed:
        replace_the_rest()
    else:
        gpu.on_first_use.append(replace_the_rest)


def _properties(memory: int) -> SimpleNamespace:
    major, minor = _CAPABILITY
    return SimpleNamespace(
        name=_NAME,
        major=major,
        minor=minor,
        total_memory=memory,
        multi_processor_count=108,
        max_threads_per_multi_processor=2048,
        warp_size=32,
        is_integrated=0,
    )
