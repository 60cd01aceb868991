"""Follow calls to modules: which step each belongs to, and which layer each operation is in."""

from __future__ import annotations

import functools
import random
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from dryfit.evidence.graph import Layer, Tensor
from dryfit.evidence.run import Notice
from dryfit.frameworks.torch import private, ranks, threads, translate
from dryfit.frameworks.torch.gradients import Gradients
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.hollow.blocks import may_be_a_block
from dryfit.frameworks.torch.hollow.steps import HollowSteps
from dryfit.frameworks.torch.layers import ModuleLayers, weight_of
from dryfit.frameworks.torch.memory.forecast import Forecast
from dryfit.frameworks.torch.stepping import StepFinder
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable
from dryfit.tracing.steps import Step

_COMPUTED_AGAIN = Notice("a model failed on stand-in values, so such calls are computed in full")


def install(session: Session, _: Any) -> None:
    layers = ModuleLayers(session)
    modules = Modules(session, layers)
    session.patches.wrap(torch.nn.Module, "__call__", modules.call)
    session.recorder.recognisers.append(modules.recognise)
    session.recorder.running_layer = modules.running_layer
    threads.install(session, layers)
    modules.gradients.install()
    modules.forecast.install()
    ranks.Ranks(session, modules.gradients).install()


class Modules:
    def __init__(self, session: Session, layers: ModuleLayers) -> None:
        self._session = session
        self._recorder = session.recorder
        self._layers = layers
        self._parameters: SideTable[list[Any]] = SideTable()  # of each outermost module
        self._step_finder = StepFinder(session)
        self._hollow = HollowSteps.of(session)
        self._backlog = self._hollow.backlog
        self._main_thread = threading.main_thread().ident
        self._has_guessed = self._has_computed_again = False
        self.gradients = Gradients(session, self._parameters)
        self.forecast = Forecast(session, self.gradients)

    def call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        session = self._session
        if self._recorder.thread.paused or threading.get_ident() != self._main_thread:
            return original(module, *args, **kwargs)
        if self.gradients.busy:
            return self._traced(original, module, args, kwargs)
        is_inner = session.steps.managed or ranks.is_wrapper(module)
        step = None
        if not (is_inner or private.is_compiled(module) or private.is_transforming()):
            with session.bookkeeping("following a model"), private.untraced():
                step = self._step_of(module, args, kwargs)
        if step is None:
            return self._traced(original, module, args, kwargs)
        calls, stopping, is_computed = self._hollow.calls, session.stopping, not self._hollow.active
        calls.in_a_model = True
        holds_the_clock = self._hollow.is_novel
        stopping.holds += holds_the_clock
        started = session.steps.now()
        try:
            with self.gradients.occupied():
                if is_computed:
                    return self._traced(original, module, args, kwargs)
                return self._hollowly(step, lambda: self._traced(original, module, args, kwargs))
        finally:
            calls.in_a_model = False
            session.steps.compute_seconds += 0 if is_computed else session.steps.now() - started
            stopping.tick()
            stopping.holds -= holds_the_clock

    def _step_of(self, module: Any, args: Any, kwargs: Any) -> Step | None:
        """None unless this is a model."""
        parameters = self._parameters.get(module)
        if parameters is None:
            self._layers.name_layers(module)
            parameters = self._parameters.set(module, list(module.parameters()))
            for parameter in parameters:
                marks.mark_weight(parameter)
        if not parameters:
            return None
        given = arrays.by_position_and_name(args, kwargs)
        inputs = [a for a in arrays.arrays_in(given) if isinstance(a, torch.Tensor)]
        step = self._step_finder.step(module, given, inputs)
        if torch.is_grad_enabled() and self.gradients.updates(parameters):
            self._session.steps.mark_training()
        self._hollow.enter(step, module, inputs, self.gradients.state_of_weights)
        self.forecast.enter(step, module, inputs)
        return step

    def _hollowly(self, step: Step, call: Callable[[], Any]) -> Any:
        """A failure after stand-in values have decided something is put to a real call."""
        guessed_before, step.guessed = step.guessed, False
        may_guess = self._has_guessed or self._hollow.calls.builds_graph
        rewind = _random_state() if may_guess else None
        try:
            return call()
        except Exception as error:
            if not step.guessed or rewind is None or self._hollow.lacks_weights:
                raise
            first = error
        finally:
            self._has_guessed |= step.guessed
            step.guessed |= guessed_before
        rewind()
        step.error, self._hollow.active = None, False
        try:
            output = call()
        except Exception as second:
            # The first call may have changed its inputs, and so have caused another error.
            step.guessed = guessed_before or frames.origin_of(second) != frames.origin_of(first)
            raise
        finally:
            self._hollow.active = True
        if not self._has_computed_again:
            self._has_computed_again = True
            self._session.output.journal.write(_COMPUTED_AGAIN)
        return output

    def _traced(self, original: Any, module: Any, args: Any, kwargs: Any) -> Any:
        kind: Any = type(module)
        backlog, (is_keras, whole) = self._backlog, _traits(kind)
        if is_keras:
            return original(module, *args, **kwargs)  # the Keras adapter names these
        outer, running = backlog.running, backlog.enter(module, sys._getframe())
        try:
            if not whole:
                if may_be_a_block(module) and self._may_skip_blocks():
                    return self._hollow.blocks.call(original, module, args, kwargs)
                return original(module, *args, **kwargs)
            with self._recorder.whole_layer():
                output = original(module, *args, **kwargs)
            if self._hollow.active:
                backlog.add("", 0, None, self._record_layer, (module, args, kwargs, output))
            else:
                self._record_layer(module, args, kwargs, output)
            return output
        except Exception as error:
            with self._session.bookkeeping("describing a failed layer"):
                if call := translate.layer_call(module, args, kwargs):
                    self._session.failures.blame(error, call)
            raise
        finally:
            backlog.running = outer
            running.release_frames()

    def _may_skip_blocks(self) -> bool:
        calls = self._hollow.calls
        is_cheap = self._hollow.active and calls.in_a_model and not calls.builds_graph
        return is_cheap and not (self._session.steps.managed or private.is_transforming())

    def _record_layer(self, module: Any, args: Any, kwargs: Any, output: Any) -> None:
        with self._session.bookkeeping("tracing a layer"):
            if call := translate.layer_call(module, args, kwargs):
                self._recorder.record(call, arrays.arrays_in(output))

    def running_layer(self) -> Layer | None:
        module = self._backlog.running.module
        return None if module is None else self._layers.describe(module)

    def recognise(self, array: Any) -> Tensor | None:
        """A weight, or a hollow tensor whose operation is still in the backlog."""
        if not isinstance(array, torch.nn.Parameter):
            if not torch.is_tensor(array) or marks.mark_of(array) <= marks.WEIGHT:
                return None
            return Tensor(arrays.shape_of(array), arrays.dtype_of(array), fed=True, learned=True)
        module = self._backlog.running.module
        weights = {} if module is None else private.own_parameters(module)
        name = next((name for name, weight in weights.items() if weight is array), "")
        return weight_of(array, name, self.running_layer() if name else None)


@functools.cache
def _traits(kind: type) -> tuple[bool, bool]:
    """Whether it is a Keras layer, and whether it is recorded as one operation."""
    home = kind.__module__
    is_whole = issubclass(kind, translate.WHOLE_LAYERS) and home.startswith("torch.nn.")
    return home.startswith("keras."), is_whole


def _random_state() -> Callable[[], None]:
    """Returns the function that puts the global generators back as they are now."""
    numpy = sys.modules.get("numpy.random")
    states = (random.getstate(), torch.get_rng_state(), numpy and numpy.get_state())

    def rewind() -> None:
        random.setstate(states[0])
        torch.set_rng_state(states[1])
        if numpy:
            numpy.set_state(states[2])

    return rewind
