"""Let a script that asks for a GPU be checked on a machine that has none."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from dryfit.evidence.run import Gap
from dryfit.tracing.session import Session

MOVES = frozenset({"cuda", "pin_memory", "to", "_parse_to"})
_MOVED = Gap("the script asks for a GPU and there is none, so it was checked on the CPU")
_ANSWERS: dict[str, Any] = {
    "set_device": None,
    "synchronize": None,
    "reset_peak_memory_stats": None,
    "current_device": 0,
    "get_device_name": "cpu",
}


class CpuFallback:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_gpu: bool | None = None

    def install(self) -> None:
        # Storages saved from a GPU, or loaded with map_location="cuda", stay where they are.
        torch.serialization.register_package(0, lambda _: None, self._restore_on_cpu)
        for name, answer in _ANSWERS.items():
            self._session.patches.wrap(torch.cuda, name, functools.partial(_answering, answer))
        if torch.distributed.is_available():
            self._session.patches.wrap(torch.distributed, "init_process_group", self._over_gloo)
            self._session.patches.wrap(DistributedDataParallel, "__init__", self._without_devices)

    def _over_gloo(self, original: Any, /, backend: Any = None, *args: Any, **kwargs: Any) -> Any:
        if backend == "nccl" and self._moves():
            backend = "gloo"
            kwargs.pop("device_id", None)
        return original(backend, *args, **kwargs)

    def _without_devices(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        if (kwargs.get("device_ids") or args[2:3]) and self._moves():
            args, kwargs = args[:2], {**kwargs, "device_ids": None, "output_device": None}
        original(*args, **kwargs)

    def rewrite(
        self, name: str, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[Any, tuple[Any, ...], Mapping[str, Any]]:
        if name in ("cuda", "pin_memory") and self._moves():
            return torch.Tensor.cpu, args[:1], {}
        if _is_gpu(kwargs.get("device")) and self._moves():
            kwargs = {**kwargs, "device": "cpu"}
        if name in ("to", "_parse_to") and any(map(_is_gpu, args[:2])) and self._moves():
            args = tuple("cpu" if _is_gpu(argument) else argument for argument in args)
        return function, args, kwargs

    def _moves(self) -> bool:
        # Asked this late because the script may set CUDA_VISIBLE_DEVICES after its imports.
        if self._has_gpu is None:
            self._has_gpu = torch.cuda.is_available()
        if not self._has_gpu:
            self._session.gap(_MOVED)
        return not self._has_gpu

    def _restore_on_cpu(self, storage: Any, location: str) -> Any:
        return storage if location.startswith("cuda") and self._moves() else None


def _answering(answer: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs) if torch.cuda.is_available() else answer


def _is_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return type(device) is int or (isinstance(device, torch.device) and device.type == "cuda")
