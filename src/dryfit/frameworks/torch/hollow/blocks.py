"""Skip a whole block of built-in layers, such as a `Sequential`, once a trace proves that safe.

PyTorch's own layers, given no indices, do the same for all inputs of one shape.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks, private
from dryfit.frameworks.torch.hollow.backlog import Backlog, Noted, Part, Running
from dryfit.frameworks.torch.hollow.calls import maker_of
from dryfit.frameworks.torch.hollow.operators import holds_positions
from dryfit.frameworks.torch.hollow.signatures import signature, tensors_in
from dryfit.tracing import frames
from dryfit.tracing.session import Session

_MOST_TRACES = 1_000
_SEEN_ONCE = object()  # a shape that never returns is not worth a trace


class _Trace(NamedTuple):
    """Its tensors are on `meta`, so it keeps no memory alive."""

    inputs: list[Any]
    operations: list[Noted]
    output: Any
    make: Callable[[object], Any]


class Blocks:
    def __init__(self, session: Session, backlog: Backlog) -> None:
        self._recorder, self._backlog = session.recorder, backlog
        self._states: dict[Hashable, int] = {}
        self._traces: dict[Hashable, Any] = {}
        self._inside = False

    def call(self, original: Any, module: Any, args: Any, kwargs: Any) -> Any:
        """For a module with children, in a hollow step that builds no graph."""
        with torch_private.untraced():
            inputs = tensors_in((*args, *kwargs.values()))
            key = None if self._inside else self._key(module, args, kwargs, inputs)
            known = self._traces.get(key)
            if type(known) is _Trace:
                output = known.make(None)
                self._backlog.add("block", output.nbytes, self._record, known, inputs, output)
                return output
            versions = key and [*map(private.version_of, inputs)]
        if key is None:
            return original(module, *args, **kwargs)
        self._inside = True
        try:
            with self._backlog.collecting() as noted:
                output = original(module, *args, **kwargs)
        finally:
            self._inside = False
        with torch_private.untraced():
            if known is _SEEN_ONCE and noted:
                is_pure = versions == [*map(private.version_of, inputs)]
                self._traces[key] = is_pure and self._trace(inputs, noted, output)
            elif len(self._traces) < _MOST_TRACES:
                self._traces.setdefault(key, _SEEN_ONCE)
        return output

    def _key(self, module: Any, args: Any, kwargs: Any, inputs: list[Any]) -> Hashable:
        state = private.state_of_built_in_layers(module)
        if state is None or not all(map(_is_opaque, inputs)):
            return None
        if not all(_is_understood(value) for value in (*args, *kwargs.values())):
            return None
        if len(self._states) > _MOST_TRACES:
            self._states, self._traces = {}, {}
        return (
            self._states.setdefault(state, len(self._states)),
            signature(args),
            signature(kwargs.items()),
            *(marks.mark_of(tensor) == marks.EXACT for tensor in inputs),
            torch.is_grad_enabled(),
            private.autocast_state(),
        )

    def _trace(self, inputs: list[Any], noted: list[Noted], output: Any) -> _Trace | None:
        if type(output) is not torch.Tensor or marks.mark_of(output) < marks.EMPTY:
            return None
        made = tensors_in(arguments[-1] for _, arguments, *_ in noted)
        if not any(output is tensor for tensor in made):
            return None
        twins = {id(t): marks.Outline.of(t, "meta").make(marks.EXACT) for t in (*inputs, *made)}
        operations: list[Noted] = []
        for record, arguments, part, running, step in noted:
            leaves, layout = torch_private.tree_flatten(arguments)
            swapped = torch_private.tree_unflatten([twins.get(id(a), a) for a in leaves], layout)
            inner = _moved(running, self._backlog.running, None)
            if not _is_pytorchs(part, inner):
                return None
            operations.append((record, swapped, part, inner, step))
        make = maker_of(marks.Outline.of(output), output.requires_grad, is_brief=True)
        return _Trace([twins[id(t)] for t in inputs], operations, twins[id(output)], make)

    def _record(self, trace: _Trace, inputs: list[Any], output: Any) -> None:
        """Record the traced operations as if they had led from these inputs to this output."""
        recorder, block = self._recorder, self._backlog.running
        for twin, tensor in zip(trace.inputs, inputs, strict=True):
            recorder.bind_like(twin, tensor)
        for record, arguments, part, running, _ in trace.operations:
            self._backlog.record(record, arguments, part, _moved(running, None, block))
        recorder.bind_like(output, trace.output)


def _is_opaque(tensor: Any) -> bool:
    """Whether built-in layers take no decision by its values."""
    is_usual = type(tensor) is torch.Tensor and marks.is_plain(tensor) and tensor.is_cpu
    return is_usual and not holds_positions(tensor) and not tensor.is_inference()


def _is_understood(value: Any) -> bool:
    return value is None or isinstance(value, (torch.Tensor, bool))


def _is_pytorchs(part: Part, running: Running | None) -> bool:
    """Not if it passed through a function that someone patched in, or gave as an activation."""
    owners = {frames.owner_of(code.co_filename) for code in part[::2]}
    is_own = owners <= {"runtime", "engine"}
    return is_own and (running is None or _is_pytorchs(running.part, running.outer))


def _moved(running: Running | None, old: Running | None, new: Running | None) -> Running | None:
    """The calls from `old` inward, put inside `new`."""
    if running is old or running is None:
        return new
    return Running(running.module, None, running.part, _moved(running.outer, old, new))
