"""Stand in for FSDP: each rank keeps its whole model, so its steps can be hollow.

Sharding changes no shape that the model's code sees. It would make every step talk to the other
ranks, and so be computed in full.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

import torch

from dryfit.evidence.run import Gap
from dryfit.frameworks.torch import private
from dryfit.frameworks.torch.hollow.steps import HollowSteps
from dryfit.frameworks.torch.memory.spread import Spread
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_UNSHARDED = Gap("FSDP's own work: each rank kept its whole model, and exchanged nothing")
_MOST_RANKS_TO_COMPUTE = 2
_UNITS_AT_ONCE = 2  # FSDP gathers the next unit's weights while one computes
# The class methods of the first FSDP that refuse a model that it has not wrapped.
_STATE_METHODS = {
    "state_dict_type": lambda *_, **__: contextlib.nullcontext(),
    "set_state_dict_type": lambda *_, **__: None,
    "optim_state_dict": lambda model, optim, *_, **__: optim.state_dict(),
    "full_optim_state_dict": lambda model, optim, *_, **__: optim.state_dict(),
    "optim_state_dict_to_load": lambda model, optim, optim_state_dict, *_, **__: optim_state_dict,
}


def install(session: Session, _: Any) -> None:
    if not session.plan.full:
        session.patches.after_import("torch.distributed.fsdp", Sharding(session).install)


class Sharding:
    def __init__(self, session: Session) -> None:
        self._session, self._hollow = session, HollowSteps.of(session)
        self._sharded: SideTable[bool] = SideTable()
        self._has_begun = False

    def install(self, fsdp: Any) -> None:
        self._fsdp, patches = fsdp, self._session.patches
        with self._session.bookkeeping("standing in for FSDP"):
            patches.replace(fsdp.FullyShardedDataParallel, "__new__", staticmethod(self._wrap))
            if hasattr(fsdp, "fully_shard"):
                patches.wrap(fsdp, "fully_shard", self._fully_shard)

    @property
    def _is_too_much(self) -> bool:
        is_joined = torch.distributed.is_initialized()
        ranks = torch.distributed.get_world_size() if is_joined else 1
        return self._hollow.lacks_weights or ranks > _MOST_RANKS_TO_COMPUTE

    def _fully_shard(self, original: Any, /, module: Any, **options: Any) -> Any:
        if not (self._is_too_much or self._has_begun):
            return original(module, **options)
        mesh, policy = options.get("mesh"), options.get("mp_policy")
        for unit in module if isinstance(module, list) else [module]:
            self._shard(unit, policy, None if mesh is None else mesh.shape[-1])
            unit.__class__ = _as_fsdp_module(self._fsdp.FSDPModule, unit.__class__)
        return module

    def _wrap(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The first FSDP's constructor. It refuses a machine with no accelerator."""
        is_on_the_cpu = str(kwargs.get("device_id")) == "cpu"
        if not (args or kwargs) or (is_on_the_cpu and not self._is_too_much):
            return object.__new__(kind)
        given = inspect.signature(kind.__init__).bind(None, *args, **kwargs).arguments
        model, strategy = given["module"], getattr(given.get("sharding_strategy"), "name", "")
        _materialise(model, given.get("param_init_fn"))
        policy, shards = given.get("mixed_precision"), 1 if strategy == "NO_SHARD" else None
        if given.get("auto_wrap_policy"):
            stacks = (m for m in model.modules() if isinstance(m, torch.nn.ModuleList))
            for block in [block for stack in stacks for block in stack]:
                self._shard(block, policy, shards, casts_inputs=False)
        self._shard(model, policy, shards)
        vars(model).setdefault("module", model)
        vars(model)["no_sync"] = contextlib.nullcontext
        vars(model)["clip_grad_norm_"] = functools.partial(_clip, model)
        return model

    def _shard(self, unit: Any, policy: Any, shards: int | None, casts_inputs: bool = True) -> None:
        """A unit holds the weights that no inner one has taken."""
        self._begin()
        spread, dtype = Spread.of(self._session), getattr(policy, "param_dtype", None)
        is_joined = torch.distributed.is_initialized()
        spread.shards = shards or (torch.distributed.get_world_size() if is_joined else 1)
        size = 0
        for layer in unit.modules():
            for weight in layer.parameters(recurse=False):
                if self._sharded.get(weight) or not weight.is_floating_point():
                    continue
                self._sharded.set(weight, True)
                if dtype and not isinstance(layer, private.NormBase):
                    spread.widening = max(spread.widening, weight.itemsize // dtype.itemsize)
                    weight.data = weight.data.to(dtype)
                size += weight.nbytes
        if dtype and casts_inputs:
            unit.register_forward_pre_hook(functools.partial(_cast, dtype), with_kwargs=True)
        if spread.shards > 1:
            spread.gathered = max(spread.gathered, _UNITS_AT_ONCE * size)

    def _begin(self) -> None:
        if self._has_begun:
            return
        self._has_begun, patches = True, self._session.patches
        self._session.gap(_UNSHARDED)
        for name, method in _STATE_METHODS.items():
            patches.replace(self._fsdp.FullyShardedDataParallel, name, staticmethod(method))
        for name in ("full_tensor", "to_local"):  # as a `DTensor` has
            patches.replace(torch.Tensor, name, lambda tensor, **_: tensor)


@functools.cache
def _as_fsdp_module(mixin: type, kind: type) -> type:
    methods: dict[str, Any] = {name: _do_nothing for name in vars(mixin) if name[0] != "_"}
    methods[private.CONVERSION] = getattr(kind, private.CONVERSION)
    bases = (kind,) if issubclass(kind, mixin) else (mixin, kind)
    return type(kind.__name__, bases, {**methods, "__module__": kind.__module__})


def _do_nothing(*_: object, **__: object) -> None:
    """There is nothing to gather, to free or to exchange."""


def _materialise(model: Any, initialise: Any) -> None:
    for layer in model.modules():
        own = (*layer.parameters(recurse=False), *layer.buffers(recurse=False))
        if not any(tensor.is_meta for tensor in own):
            continue
        if initialise is not None:
            initialise(layer)
        else:
            layer.to_empty(device="cpu", recurse=False).reset_parameters()


def _clip(model: Any, max_norm: float, norm_type: float = 2.0) -> Any:
    return torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm, norm_type)


def _cast(dtype: Any, module: Any, args: Any, kwargs: Any) -> Any:
    leaves, layout = private.tree_flatten((args, kwargs))
    cast = [a.to(dtype) if torch.is_tensor(a) and a.is_floating_point() else a for a in leaves]
    return private.tree_unflatten(cast, layout)
