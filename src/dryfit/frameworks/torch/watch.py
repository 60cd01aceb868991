"""Watch real training in PyTorch: count its steps, and log the shapes at its modules."""

from __future__ import annotations

import functools
import threading
from typing import Any

import torch

from dryfit.frameworks.torch import crashes, private, ranks
from dryfit.frameworks.torch.call_log import CallLog
from dryfit.frameworks.torch.layers import ModuleLayers
from dryfit.frameworks.torch.stepping import StepFinder
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, _: Any) -> None:
    layers, log, patches = ModuleLayers(session), CallLog(), session.patches
    watcher = Watcher(session, layers, log)
    patches.wrap(torch.nn.Module, "__call__", watcher.call)
    patches.wrap(torch.autograd, "backward", watcher.backward)
    ranks.note_rank(session)
    passed_through = (torch.nn.Module.__call__, Watcher.call, Watcher.backward, Watcher._begin)
    patches.after_import("torch._dynamo", functools.partial(private.never_compile, passed_through))
    session.failures.extractors.append(crashes.failed_function)
    session.crash_readers.append(functools.partial(crashes.read, session, layers, log))


class Watcher:
    def __init__(self, session: Session, layers: ModuleLayers, log: CallLog) -> None:
        self._session, self._layers, self._log = session, layers, log
        self._step_finder = StepFinder(session)
        self._has_weights: SideTable[bool] = SideTable()
        self._thread: int | None = None  # the one that is inside a model

    def call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`torch.compile` sees only the first test, so it builds the graphs that it would have."""
        if torch.compiler.is_compiling():
            return original(module, *args, **kwargs)
        is_model = self._thread is None and self._begin(module, args, kwargs)
        try:
            if self._thread != threading.get_ident():
                return original(module, *args, **kwargs)
            entry = self._log.enter(module, args, kwargs)
            output = original(module, *args, **kwargs)
            self._log.leave(entry, output)
            return output
        finally:
            if is_model:
                self._thread = None

    def backward(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not torch.compiler.is_compiling() and self._session.steps.current is not None:
            self._session.steps.current.differentiated = True
        return result

    @private.outside_compiler
    def _begin(self, module: Any, args: Any, kwargs: Any) -> bool:
        """Whether this call is to a model, which makes it part of a step."""
        session = self._session
        if session.steps.managed or session.ending or session.recorder.thread.paused:
            return False
        if ranks.is_wrapper(module) or private.is_transforming():
            return False
        with session.bookkeeping("counting a step"), private.untraced():
            if self._has_weights.get(module) is None:
                weights = torch.nn.Module.named_parameters(module)  # a model may override its own
                self._has_weights.set(module, next(weights, None) is not None)
                self._layers.name_layers(module)
            if self._has_weights.get(module):
                given = arrays.by_position_and_name(args, kwargs)
                inputs = [a for a in arrays.arrays_in(given) if isinstance(a, torch.Tensor)]
                self._step_finder.step(module, given, inputs)
                self._thread = threading.get_ident()
                return True
        return False
