"""Watch real training in PyTorch: count its steps, and remember its latest model call."""

from __future__ import annotations

import functools
from typing import Any

import torch

from dryfit.frameworks.torch import private, ranks
from dryfit.frameworks.torch.modules import Modules
from dryfit.frameworks.torch.reruns import ModelCall, Reruns
from dryfit.frameworks.torch.stepping import StepFinder
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


def install(session: Session, _: Any) -> None:
    modules, patches = Modules(session), session.patches
    watcher = Watcher(session)
    patches.wrap(torch.nn.Module, "__init__", modules.note_construction)
    patches.wrap(torch.nn.Module, "load_state_dict", modules.blame_checkpoint)
    patches.wrap(torch.nn.Module, "__call__", watcher.call)
    patches.wrap(torch.autograd, "backward", watcher.backward)
    ranks.note_rank(session)
    passed_through = (torch.nn.Module.__call__, Watcher.call, Watcher.backward, Watcher._begin)
    patches.after_import("torch._dynamo", functools.partial(private.never_compile, passed_through))
    session.recorder.weight_of.append(modules.weight_of)
    reruns = Reruns(session, modules)
    session.before_rerun.append(lambda error: reruns.prepare(error, watcher.latest))


class Watcher:
    def __init__(self, session: Session) -> None:
        self.latest: ModelCall | None = None
        self._session = session
        self._step_finder = StepFinder(session)
        self._has_weights: SideTable[bool] = SideTable()
        self._inside = False

    def call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`torch.compile` sees only the first test, so it builds the graphs that it would have."""
        if torch.compiler.is_compiling() or self._inside or not self._is_model(module):
            return original(module, *args, **kwargs)
        self._inside = True
        try:
            self._begin(module, args, kwargs)
            output = original(module, *args, **kwargs)
            self._end(output)
        finally:
            self._inside = False
        return output

    def backward(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not torch.compiler.is_compiling() and self._session.steps.current is not None:
            self._session.steps.current.differentiated = True
        return result

    @private.outside_compiler
    def _is_model(self, module: Any) -> bool:
        session = self._session
        if session.managed or session.ending or session.recorder.thread.paused:
            return False
        if ranks.is_wrapper(module) or private.is_transforming():
            return False
        known = self._has_weights.get(module)
        if known is None:
            weights = torch.nn.Module.named_parameters(module)  # a model may override its own
            known = self._has_weights.set(module, next(weights, None) is not None)
        return known

    @private.outside_compiler
    def _begin(self, module: Any, args: Any, kwargs: Any) -> None:
        self.latest = None
        with self._session.bookkeeping("counting a step"):
            given = arrays.by_position_and_name(args, kwargs)
            inputs = [a for a in arrays.arrays_in(given) if isinstance(a, torch.Tensor)]
            self._step_finder.step(module, given, inputs)
            self.latest = ModelCall.of(module, args, kwargs)
            if self.latest is not None:
                self.latest.drop_graphs()

    @private.outside_compiler
    def _end(self, output: Any) -> None:
        if self.latest is not None:
            with self._session.bookkeeping("noting a model's output"):
                self.latest.note_output(output)
