"""Keep on the CPU whatever the script puts on the stand-in GPU."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.gpu import answers, kernels, private
from dryfit.frameworks.torch.gpu.stand_in import StandIn, caller
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

MOVES = frozenset(
    (*"cuda pin_memory record_stream to _parse_to type device cpu".split(), *kernels.ATTENTION)
)
WHEREABOUTS = frozenset(("device", "is_cuda"))


class Moves:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._gpu = StandIn(session)
        self._brought_back: SideTable[bool] = SideTable()
        self._device = torch.device("cuda", 0)
        self.pretends = False  # the script's own code sees its tensors on the GPU

    def install(self) -> None:
        session, gpu = self._session, self._gpu
        gpu.install()
        answers.install(session, gpu)
        kernels.install(session, gpu)
        gpu.on_first_use.append(self._follow_everywhere)
        # Storages saved from a GPU, or loaded with map_location="cuda", stay where they are.
        torch.serialization.register_package(0, lambda _: None, self._restore_on_cpu)
        session.patches.after_import(private.DEFAULT_DEVICE_MODULE, self._default_to_cpu)
        if torch.distributed.is_available():
            session.patches.wrap(torch.distributed, "init_process_group", self._over_gloo)
            session.patches.wrap(torch.distributed, "new_group", self._group_over_gloo)
            session.patches.wrap(torch.distributed.DeviceMesh, "__init__", self._mesh_of_cpus)
            session.patches.wrap(torch.distributed, "barrier", self._barrier)
            session.patches.wrap(DistributedDataParallel, "__init__", self._without_devices)

    def rewrite(
        self, name: str, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[Any, tuple[Any, ...], Mapping[str, Any]]:
        gpu = self._gpu
        if name in ("cuda", "pin_memory", "record_stream") and gpu.use():
            return torch.Tensor.cpu, args[:1], {}
        if self._is_missing(kwargs.get("device")):
            kwargs = {**kwargs, "device": "cpu"}
        if kwargs.get("pin_memory") and gpu.use():
            kwargs = {**kwargs, "pin_memory": False}
        if name in ("to", "_parse_to"):
            if self.pretends and name == "to" and any(map(_is_the_cpu, args[1:2])):
                return self._bringing_back(function), args, kwargs
            args = (*("cpu" if self._is_missing(a) else a for a in args[:2]), *args[2:])
        elif name in kernels.ATTENTION and gpu.is_in_use:
            args, kwargs = kernels.without_dropout(name, args, kwargs)
        elif name == "cpu" and self.pretends:
            function = self._bringing_back(function)
        elif name == "device" and len(args) == 1 and type(args[0]) is int and gpu.use():
            args = ("cuda", *args)
        elif name == "type" and isinstance(args[-1], str) and ".cuda." in args[-1] and gpu.use():
            args = (args[0], args[-1].replace(".cuda.", "."))
        return function, args, kwargs

    def whereabouts(self, name: str, getter: Any, tensor: Any) -> Any:
        """Libraries are told the truth, or they would reach for kernels of their own."""
        if caller() != "user" or not tensor.is_cpu or self._brought_back.get(tensor):
            return getter(tensor)
        return self._device if name == "device" else True

    def _bringing_back(self, function: Any) -> Any:
        def bring_back(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if caller() == "user" and result.layout is torch.strided:
                result = result.view_as(result)
                self._brought_back.set(result, True)
            return result

        return bring_back

    def _is_missing(self, device: Any) -> bool:
        if isinstance(device, torch.device):
            device = device.type
        if isinstance(device, str) and device.startswith("mps"):
            return not torch.backends.mps.is_available() and self._gpu.use()
        is_cuda = device.startswith("cuda") if isinstance(device, str) else type(device) is int
        return is_cuda and self._gpu.use()

    def _follow_everywhere(self) -> None:
        """The tracer sees neither other threads nor what a backward pass runs again."""

        def moving(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            with _Moving(self):
                return original(*args, **kwargs)

        def recomputing(original: Any, frame: Any, run: Any, /, *args: Any, **kwargs: Any) -> None:
            original(frame, functools.partial(moving, run), *args, **kwargs)

        def follow_checkpoints(module: Any) -> None:
            self._session.patches.wrap(module, private.RECOMPUTATION, recomputing)
            self._session.patches.wrap(module, private.REENTRANT_BACKWARD, moving)

        self.pretends = self._gpu.is_announced
        warnings.filterwarnings("ignore", ".*(no accelerator is found|CUDA is not available)")
        self._session.patches.wrap(*torch_private.THREAD_START, moving)
        self._session.patches.after_import(private.CHECKPOINTING, follow_checkpoints)

    def _default_to_cpu(self, module: Any) -> None:
        def construct(original: Any, context: Any, device: Any) -> None:
            original(context, "cpu" if self._is_missing(device) else device)

        self._session.patches.wrap(module.DeviceContext, "__init__", construct)

    def _over_gloo(self, original: Any, /, backend: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self._is_missing(kwargs.get("device_id")):
            del kwargs["device_id"]
        return original(self._backend_for(backend), *args, **kwargs)

    def _group_over_gloo(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if "backend" in kwargs:
            kwargs["backend"] = self._backend_for(kwargs["backend"])
        return original(*args, **kwargs)

    def _backend_for(self, backend: Any) -> Any:
        return "gloo" if "nccl" in str(backend).lower() and self._gpu.use() else backend

    def _mesh_of_cpus(
        self, original: Any, mesh: Any, /, device_type: str, *args: Any, **kwargs: Any
    ) -> None:
        original(mesh, "cpu" if self._is_missing(device_type) else device_type, *args, **kwargs)

    def _barrier(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._gpu.is_in_use:
            kwargs.pop("device_ids", None)
        return original(*args, **kwargs)

    def _without_devices(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        if (kwargs.get("device_ids") or any(args[2:3])) and self._gpu.use():
            args, kwargs = args[:2], {**kwargs, "device_ids": None, "output_device": None}
        original(*args, **kwargs)

    def _restore_on_cpu(self, storage: Any, location: str) -> Any:
        return storage if self._is_missing(location) else None


class _Moving(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, moves: Moves) -> None:
        super().__init__()
        self._moves = moves

    def __torch_function__(
        self, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in MOVES or kwargs:
            function, args, kwargs = self._moves.rewrite(name, function, args, kwargs)
        return function(*args, **kwargs)


def _is_the_cpu(device: Any) -> bool:
    return isinstance(device, (str, torch.device)) and str(device) == "cpu"
