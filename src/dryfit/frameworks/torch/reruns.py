"""After a real crash, run the failed forward pass again under the tracer, and undo its effects."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from dryfit.evidence.graph import Tensor
from dryfit.frameworks.torch import private, ranks
from dryfit.frameworks.torch.modules import Modules, is_built_in, is_plain
from dryfit.frameworks.torch.no_mutation import Untouched
from dryfit.frameworks.torch.operators import Tracer
from dryfit.frameworks.torch.translate import translate
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.failure.error_notes import chain, joined_frames, note_on
from dryfit.tracing.failure.expression import arguments_of
from dryfit.tracing.failure.rerun_sandbox import Halt
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


@dataclass
class ModelCall:
    """Holds the inputs of one call, but neither the model nor its outputs."""

    module: Callable[[], Any]
    given: Any
    learning: bool
    outputs: list[Callable[[], Any]] = field(default_factory=list)

    @classmethod
    def of(cls, module: Any, args: Any, kwargs: Any) -> ModelCall | None:
        """None where a second call could change an object of the script's, such as a cache."""
        given = (args, kwargs)
        leaves = [leaf for _, leaf in arrays.leaves(given)]
        if not all(arrays.is_array(a) or is_plain(a) or isinstance(a, list) for a in leaves):
            return None
        return cls(weakref.ref(module), given, torch.is_grad_enabled())

    def drop_graphs(self) -> None:
        if any(getattr(a, "grad_fn", None) is not None for a in arrays.arrays_in(self.given)):
            self.given = private.map_tensors(
                lambda a: a.detach().requires_grad_(a.requires_grad), self.given
            )

    def note_output(self, output: Any) -> None:
        self.outputs = [weakref.ref(a) for a in arrays.arrays_in(output) if torch.is_tensor(a)]


class Reruns:
    def __init__(self, session: Session, modules: Modules) -> None:
        self._session, self._modules = session, modules
        self._recorder = session.recorder
        self._saved: SideTable[bool] = SideTable()
        self._outputs: list[Tensor] = []
        session.failures.extractors.append(_failed_function)

    def prepare(self, error: BaseException, latest: ModelCall | None) -> None:
        """Turn tracing on, and offer what could be run again."""
        links = list(chain(error))
        link, stack = links[-1], [frame for frame, _, _ in joined_frames(links)]
        self._trace()
        self._open_step_if_due()
        if any(note_on(each).stage or note_on(each).reruns for each in links):
            return  # the data failed, or Keras will rerun its own step
        calls = [*filter(None, map(private.call_in, stack))]
        calls = [call for call in calls if not ranks.is_wrapper(call[0])]
        innermost = [call for call in calls[:1] if is_built_in(call[0])]
        earlier = latest if latest is not None and latest.outputs else None
        for function, args, kwargs in (*innermost, *calls[-1:]):
            if call := ModelCall.of(function, args, kwargs):
                note_on(link).reruns.append(functools.partial(self._rerun, earlier, call, function))
        if not calls and earlier is not None:
            note_on(link).reruns.append(functools.partial(self._rerun, earlier, None, None))

    def _open_step_if_due(self) -> None:
        """The crash may have come before the model saw its batch."""
        steps, step = self._session.steps, self._session.steps.current
        done = step is None or step.differentiated or step.over
        waiting = self._session.feeds.unclaimed() if done else None
        if waiting is not None and waiting.feed is not None:
            steps.begin(waiting.feed.phase or "train", waiting)

    def _trace(self) -> None:
        patches, self._saved, self._outputs = self._session.patches, SideTable(), []
        patches.wrap(torch.nn.Module, "__call__", self._modules.call)
        patches.wrap(torch.nn.Module, "__call__", self._saving_state)
        patches.wrap(torch.autograd, "backward", _halt)
        patches.on_undo(private.before_any_update(_halt).remove)
        patches.on_undo(functools.partial(torch.set_rng_state, torch.get_rng_state()))
        for name in private.collectives() if torch.distributed.is_available() else ():
            patches.wrap(torch.distributed.ProcessGroup, name, _halt)
        for context in (private.eagerly(), Untouched(), Tracer(self._session)):
            context.__enter__()
            patches.on_undo(functools.partial(context.__exit__, None, None, None))
        self._recorder.weight_of.append(self._likeness)
        patches.on_undo(functools.partial(self._recorder.weight_of.remove, self._likeness))

    def _saving_state(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The module works on copies of its buffers and containers, and gets its own back."""
        if not self._saved.get(module):
            self._saved.set(module, True)
            state = dict(vars(module))
            self._session.patches.on_undo(functools.partial(_restore, module, state))
            containers = {k: copy.copy(v) for k, v in state.items() if type(v) in (list, dict)}
            vars(module).update(containers)
            with private.untraced():
                private.copy_buffers(module)
        return original(module, *args, **kwargs)

    def _rerun(self, earlier: ModelCall | None, failed: ModelCall | None, _alive: object) -> None:
        if earlier is not None and not self._outputs and earlier.module() is not None:
            made = [a for a in arrays.arrays_in(self._call(earlier)) if torch.is_tensor(a)]
            self._outputs = [self._recorder.entry(array).tensor for array in made]
            for real, tensor in zip(earlier.outputs, self._outputs, strict=False):
                if (array := real()) is not None:
                    self._recorder.bind(array, tensor)
        if failed is not None:
            self._call(failed)

    def _call(self, call: ModelCall) -> Any:
        function = call.module()
        if isinstance(function, torch.nn.Module):
            function = private.uncompiled(function)
            self._modules.name_layers(function)
        args, kwargs = private.map_tensors(torch.clone, call.given)
        with torch.set_grad_enabled(call.learning):
            return function(*args, **kwargs)

    def _likeness(self, array: Any) -> Tensor | None:
        """What can be told of a tensor that was made while nothing was traced."""
        if not torch.is_tensor(array) or self._recorder.thread.layers:
            return None
        shape, dtype, step = (
            arrays.shape_of(array),
            arrays.dtype_of(array),
            self._session.steps.current,
        )
        if array.requires_grad:
            return Tensor(shape, dtype, fed=True, learned=True)
        fields = step.delivery.batch.fields if step else ()
        keys = [f.key for f in fields if (f.shape, f.dtype) == (shape, dtype) and shape]
        if len(keys) != 1 or any(output.shape == shape for output in self._outputs):
            return None
        return Tensor(shape, dtype, role="data", name=keys[0], fed=True)


def _restore(module: Any, state: dict[str, Any]) -> None:
    vars(module).clear()
    vars(module).update(state)


def _halt(*_: object, **__: object) -> None:
    raise Halt


def _failed_function(stack: list[FrameType]) -> Call | None:
    """The operands of a function that PyTorch has written in Python are still in its frame."""
    found = None
    for frame in stack:
        file = frame.f_code.co_filename
        if frames.owner_of(file) == "user":
            break
        if slashed(file).endswith(("torch/nn/functional.py", "torch/functional.py")):
            found = frame
    return found and translate(found.f_code.co_name, arguments_of(found), {})
