"""Count the parameters as modules are built, and stand in for them once they are too many."""

from __future__ import annotations

import gc
import math
import os
import weakref
from typing import Any

import torch

from dryfit.evidence.run import HollowWeights
from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.hollow.steps import HollowSteps
from dryfit.frameworks.torch.large import arena
from dryfit.frameworks.torch.large.checkpoints import Checkpoints
from dryfit.frameworks.torch.large.everywhere import (
    LargeOperators,
    is_building_a_module,
    skip_everywhere,
)
from dryfit.frameworks.torch.large.safetensors import SafetensorsFiles
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

# They test their own values, or factorise a matrix of the weight's size.
_INITIALISERS = ("trunc_normal_", "orthogonal_", "sparse_")


def install(session: Session, _: Any) -> None:
    if not session.plan.full:
        weights = Weights(session)
        weights.install()
        Checkpoints(weights.is_too_many, weights.stand_in).install(session.patches)
        SafetensorsFiles(weights.is_too_many, weights.stand_in).install(session.patches)


class Weights:
    def __init__(self, session: Session) -> None:
        self._session, self._hollow = session, HollowSteps.of(session)
        self._known: SideTable[int] = SideTable()
        self._count = 0
        self._replacements: SideTable[Any] = SideTable()  # by storage, so that views stay tied
        # The ranks of a job share the machine.
        ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
        self._most = session.plan.budget.parameters // (int(ranks) if ranks.isdigit() else 1)

    def install(self) -> None:
        patches = self._session.patches
        hook = torch.nn.modules.module.register_module_parameter_registration_hook(self._born)
        patches.on_undo(hook.remove)
        patches.wrap(torch.nn.Module, torch_private.CONVERSION, self._converted)
        self._hollow.before_creating = self._before_creating
        for name in _INITIALISERS:
            patches.wrap(torch.nn.init, name, _initialise)

    def is_too_many(self, parameters: int) -> bool:
        return self._hollow.lacks_weights or parameters > self._most

    def stand_in(self) -> None:
        """From here on, no step is computed."""
        hollow, session = self._hollow, self._session
        if hollow.lacks_weights:
            return
        hollow.lacks_weights = hollow.active = hollow.has_been_active = True
        session.output.journal.write(HollowWeights())
        session.patches.replace(marks, "allocate", arena.empty_strided)
        session.patches.wrap(torch.UntypedStorage, "clone", _clone)
        hollow.calls.operators = LargeOperators(session)
        skip_everywhere(session)
        for parameter, _ in self._known.items():
            self._empty_out(parameter)

    def _before_creating(self, args: Any) -> None:
        """One weight may be too large to exist even until it is registered."""
        shape = args[0] if args and isinstance(args[0], (list, tuple)) else args
        elements = math.prod(size for size in shape if type(size) is int)
        if elements > self._most and is_building_a_module():
            self.stand_in()

    def _born(self, module: Any, name: str, parameter: Any) -> None:
        with torch_private.untraced():
            if parameter is None or torch.nn.parameter.is_lazy(parameter):
                return
            elements = parameter.numel()
            if elements > arena.LARGEST_TABLE:
                with self._session.bookkeeping("counting the weights"):
                    self._add(parameter, elements)

    def _add(self, parameter: Any, elements: int) -> None:
        if self._hollow.lacks_weights:
            self._empty_out(parameter)
        elif self._known.get(parameter) is None:
            self._count += self._known.set(parameter, elements)
            weakref.finalize(parameter, self._subtract, elements).atexit = False
            if self._count > self._most and self._session.steps.count:
                gc.collect()  # a sweep leaves its earlier models behind
            if self._count > self._most:
                self.stand_in()

    def _subtract(self, elements: int) -> None:
        self._count -= elements

    def _converted(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`to_empty` makes new parameters without registering them."""
        result = original(module, *args, **kwargs)
        if self._hollow.lacks_weights:
            for name, parameter in torch_private.own_parameters(module).items():
                self._born(module, name, parameter)
        return result

    def _empty_out(self, parameter: Any) -> None:
        is_dense = marks.is_plain(parameter) and parameter.is_cpu
        if not is_dense or not arena.takes(parameter.numel(), parameter.dtype):
            return
        old, dtype = parameter.untyped_storage(), parameter.dtype
        if old.dryfit_in_arena:
            old.dryfit_mark = marks.WEIGHT
            return
        new = self._replacements.get(old)
        if new is None:
            new = self._replacements.set(old, arena.storage(old.nbytes(), dtype, marks.WEIGHT))
        layout = (parameter.storage_offset(), parameter.shape, parameter.stride())
        parameter.data = arena.on(new, dtype, *layout)


def _initialise(original: Any, /, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    with torch_private.untraced():
        is_hollow = arena.holds(tensor)
    return tensor if is_hollow else original(tensor, *args, **kwargs)


def _clone(original: Any, storage: Any) -> Any:
    """`deepcopy` comes here."""
    if not storage.dryfit_in_arena:
        return original(storage)
    return arena.storage(storage.nbytes(), storage.dryfit_dtype, marks.EMPTY)
