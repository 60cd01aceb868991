"""Skip a whole block of built-in layers, such as a `Sequential`, once a trace proves that safe.

PyTorch's own layers, given no indices, do the same for all inputs of one shape.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks, private
from dryfit.frameworks.torch.hollow.backlog import Backlog, Noted
from dryfit.frameworks.torch.hollow.call_sites import Caller, Running, frames_of
from dryfit.frameworks.torch.hollow.calls import maker_of
from dryfit.frameworks.torch.hollow.operators import holds_positions
from dryfit.frameworks.torch.hollow.signatures import signature, tensors_in
from dryfit.tracing import frames
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable

_MOST_TRACES = 500  # of one block
_SEEN_ONCE = object()  # a shape that never returns is not worth a trace
_BLOCK = Running(None, Caller())  # stands for the call to the block in its trace


class _Trace(NamedTuple):
    """Its tensors are on `meta`, so it keeps no memory alive."""

    inputs: list[Any]
    operations: list[Noted]
    output: Any
    make: Callable[[object], Any]


class Blocks:
    def __init__(self, session: Session, backlog: Backlog) -> None:
        self._recorder, self._backlog = session.recorder, backlog
        self._blocks: SideTable[tuple[private.StateOfLayers, dict[Hashable, Any]]] = SideTable()
        self._inside = False

    def call(self, original: Any, module: Any, args: Any, kwargs: Any) -> Any:
        """For a module with children, in a hollow step that builds no graph."""
        with torch_private.untraced():
            inputs = tensors_in((*args, *kwargs.values()))
            traces = None if self._inside else self._traces_of(module)
            key = None if traces is None else _key(args, kwargs, inputs)
            known = traces and traces.get(key)
            if type(known) is _Trace:
                output = known.make(None)
                self._backlog.add(
                    "block", output.nbytes, None, self._record, (known, inputs, output)
                )
                return output
            versions = key and [*map(private.version_of, inputs)]
        if traces is None or key is None:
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
                traces[key] = is_pure and self._trace(inputs, noted, output)
            elif len(traces) < _MOST_TRACES:
                traces.setdefault(key, _SEEN_ONCE)
        return output

    def _traces_of(self, block: Any) -> dict[Hashable, Any] | None:
        """For the block as it is now; None if it has a hook, or a layer that is not built in."""
        known = self._blocks.get(block)
        if known is None or known[0].has_changed():
            known = self._blocks.set(block, (private.StateOfLayers(block), {}))
        state, traces = known
        return traces if state.are_built_in and not state.has_hooks() else None

    def _trace(self, inputs: list[Any], noted: list[Noted], output: Any) -> _Trace | None:
        if type(output) is not torch.Tensor or marks.mark_of(output) < marks.EMPTY:
            return None
        made = tensors_in(arguments[-1] for _, arguments, *_ in noted)
        if not any(output is tensor for tensor in made):
            return None
        twins = {id(t): marks.Outline.of(t, "meta").make(marks.EXACT) for t in (*inputs, *made)}
        operations: list[Noted] = []
        for record, arguments, site, running, step in noted:
            leaves, layout = torch_private.tree_flatten(arguments)
            swapped = torch_private.tree_unflatten([twins.get(id(a), a) for a in leaves], layout)
            inner = _moved(running, self._backlog.running, _BLOCK)
            # Not if it passed through a function that someone patched in, or gave as an activation.
            owners = {frames.owner_of(f.f_code.co_filename) for f, _ in frames_of(site, inner)}
            if not owners <= {"runtime", "engine"}:
                return None
            operations.append((record, swapped, site, inner, step))
        make = maker_of(marks.Outline.of(output), output.requires_grad, is_brief=True)
        return _Trace([twins[id(t)] for t in inputs], operations, twins[id(output)], make)

    def _record(self, trace: _Trace, inputs: list[Any], output: Any) -> None:
        """Record the traced operations as if they had led from these inputs to this output."""
        recorder, block = self._recorder, self._backlog.running
        for twin, tensor in zip(trace.inputs, inputs, strict=True):
            recorder.bind_like(twin, tensor)
        for record, arguments, site, running, _ in trace.operations:
            self._backlog.record(record, arguments, site, _moved(running, _BLOCK, block))
        recorder.bind_like(output, trace.output)


def _key(args: Any, kwargs: Any, inputs: list[Any]) -> Hashable:
    if not all(map(_is_opaque, inputs)) or not all(map(_is_understood, (*args, *kwargs.values()))):
        return None
    return (
        signature(args),
        signature(kwargs.items()) if kwargs else (),
        *[marks.mark_of(tensor) == marks.EXACT for tensor in inputs],
        torch.is_grad_enabled(),
        private.autocast_state(),
    )


def _is_opaque(tensor: Any) -> bool:
    """Whether built-in layers take no decision by its values."""
    is_usual = type(tensor) is torch.Tensor and marks.is_plain(tensor) and tensor.is_cpu
    return is_usual and not holds_positions(tensor) and not tensor.is_inference()


def _is_understood(value: Any) -> bool:
    return value is None or isinstance(value, (torch.Tensor, bool))


def _moved(running: Running | None, old: Running, new: Running) -> Running:
    """The calls from `old` inward, put inside `new`."""
    if running is old or running is None:
        return new
    return Running(running.module, running.start, running.site, _moved(running.outer, old, new))
