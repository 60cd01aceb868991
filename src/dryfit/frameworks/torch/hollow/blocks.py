"""Skip a whole block of layers, such as a `Sequential` or a library's decoder layer.

That needs a trace of it on the same shapes, and the proof in `purity.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks, private
from dryfit.frameworks.torch.hollow.backlog import Backlog, Noted
from dryfit.frameworks.torch.hollow.call_sites import Caller, Running, Site, frames_of
from dryfit.frameworks.torch.hollow.calls import HollowCalls, maker_of
from dryfit.frameworks.torch.hollow.purity import StateOfLayers, Witness, is_installed
from dryfit.frameworks.torch.hollow.signatures import signature, tensors_in
from dryfit.frameworks.torch.layers import is_built_in
from dryfit.patching.briefly import Briefly
from dryfit.tracing import frames
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable, identity

_MOST_TRACES = 500  # of one block
_MOST_OPERATIONS = 120_000  # in all traces, at about 1 KB each
_MOST_CHANGES = 10  # in a row, after which a block counts as one that changes itself
_UNSEEN, _SEEN_ONCE = object(), object()  # a shape that never returns is not worth a trace
_BLOCK = Running(None, Caller())  # stands for the call to the block in its trace


class _Trace(NamedTuple):
    """Its tensors are on `meta`, so it keeps no memory alive."""

    inputs: list[Any]
    operations: list[Noted]
    output: Any
    make: Callable[[object], Any]


@dataclass
class _Block:
    state: StateOfLayers
    changes: int = 0
    is_impure: bool = False
    operations: int = 0  # in its traces
    traces: dict[Hashable, Any] = field(default_factory=dict)
    skips: int = 0
    vetted: set[Site] = field(default_factory=set)  # no code of the script's leads to these

    @property
    def has_returning_shapes(self) -> bool:
        return len(self.traces) < min(2 * self.skips, _MOST_TRACES)


def may_be_a_block(module: Any) -> bool:
    """One of PyTorch's own layers alone is skipped as quickly as it could be looked up."""
    return (private.has_children(module) or not is_built_in(module)) and is_installed(module)


class Blocks:
    def __init__(self, session: Session, backlog: Backlog, calls: HollowCalls) -> None:
        self._recorder, self._backlog, self._calls = session.recorder, backlog, calls
        self._blocks: SideTable[_Block] = SideTable()
        self._bookkeeping = session.bookkeeping
        self._inside = False
        self._operations = 0

    def call(self, original: Any, module: Any, args: Any, kwargs: Any) -> Any:
        """In a hollow step that builds no graph."""
        known = self._blocks.get(module)
        if self._inside or (known and (known.is_impure or not known.state.is_known)):
            return original(module, *args, **kwargs)
        with torch_private.untraced():
            inputs = tensors_in((*args, *kwargs.values()))
            key = _key(args, kwargs, inputs)
            block = None if key is None else self._as_it_is_now(module, known)
            trace = block and block.traces.get(key, _UNSEEN)
            if block and type(trace) is _Trace:
                block.skips += 1
                output = trace.make(None)
                noted = (trace, inputs, output)
                self._backlog.add("block", output.nbytes, None, self._record, noted)
                return output
        if block is not None and self._operations < _MOST_OPERATIONS:
            if trace is _SEEN_ONCE or (trace is _UNSEEN and block.has_returning_shapes):
                return self._prove(block, key, inputs, partial(original, module, *args, **kwargs))
            if trace is _UNSEEN and len(block.traces) < _MOST_TRACES:
                block.traces[key] = _SEEN_ONCE
                # Once it has a trace, its parts need none of their own.
                with Briefly(self, "_inside", bool(block.operations)):
                    return original(module, *args, **kwargs)
        return original(module, *args, **kwargs)

    def _as_it_is_now(self, module: Any, block: _Block | None) -> _Block | None:
        """None if it has a hook, or holds something that cannot be watched."""
        if block is not None and not block.state.has_changed():
            block.changes = 0
            return None if block.state.has_hooks() else block
        with self._bookkeeping("looking at a block of layers"):
            changes = block.changes + 1 if block else 0
            self._operations -= block.operations if block else 0
            block = _Block(StateOfLayers(module), changes, is_impure=changes > _MOST_CHANGES)
            self._blocks.set(module, block)
            return block if block.state.is_known and not block.state.has_hooks() else None
        return None

    def _prove(
        self, block: _Block, key: Hashable, inputs: list[Any], call: Callable[[], Any]
    ) -> Any:
        witness = Witness()
        with (
            Briefly(self, "_inside", True),
            self._backlog.collecting() as noted,
            witness.watching(self._calls, block.state, inputs),
        ):
            output = call()
        block.is_impure = not witness.is_pure or type(output) is not torch.Tensor
        if noted and not block.is_impure:
            with torch_private.untraced():
                block.traces[key] = self._trace(block, inputs, noted, output)
            block.operations += len(noted)
            self._operations += len(noted)
        return output

    def _trace(
        self, block: _Block, inputs: list[Any], noted: list[Noted], output: Any
    ) -> _Trace | None:
        if marks.mark_of(output) < marks.EMPTY:
            return None
        made = tensors_in(arguments[-1] for _, arguments, *_ in noted)
        if not any(output is tensor for tensor in made):
            return None
        twins = {identity(t): torch.empty_like(t, device="meta") for t in (*inputs, *made)}
        operations: list[Noted] = []
        moved = {self._backlog.running: _BLOCK}
        for record, arguments, site, running, step in noted:
            inner = _moved(running, moved)
            # Not if it passed through a function that the script has patched in.
            if site not in block.vetted:
                files = (frame.f_code.co_filename for frame, _ in frames_of(site, inner))
                if "user" in map(frames.owner_of, files):
                    return None
                block.vetted.add(site)
            operations.append((record, _swapped(arguments, twins), site, inner, step))
        make = maker_of(marks.Outline.of(output), output.requires_grad, is_brief=True)
        return _Trace(
            [twins[identity(t)] for t in inputs], operations, twins[identity(output)], make
        )

    def _record(self, trace: _Trace, inputs: list[Any], output: Any) -> None:
        """Record the traced operations as if they had led from these inputs to this output."""
        recorder, moved = self._recorder, {_BLOCK: self._backlog.running}
        for twin, tensor in zip(trace.inputs, inputs, strict=True):
            recorder.bind_like(twin, tensor)
        for record, arguments, site, running, _ in trace.operations:
            self._backlog.record(record, arguments, site, _moved(running, moved))
        recorder.bind_like(output, trace.output)


def _key(args: Any, kwargs: Any, inputs: list[Any]) -> Hashable:
    if not all(map(_is_understood, (*args, *kwargs.values()))) or not all(map(_is_usual, inputs)):
        return None
    return (
        signature(args),
        signature(kwargs.items()) if kwargs else (),
        *[marks.mark_of(tensor) == marks.EXACT for tensor in inputs],
        torch.is_grad_enabled(),
        private.autocast_state(),
    )


def _is_usual(tensor: Any) -> bool:
    is_plain = type(tensor) is torch.Tensor and marks.is_plain(tensor) and tensor.is_cpu
    return is_plain and not tensor.is_inference()


def _is_understood(value: Any) -> bool:
    """A list, a mapping or a cache could be changed by the call."""
    if type(value) is tuple:
        return all(map(_is_understood, value))
    return value is None or isinstance(value, (torch.Tensor, int, float, str))


def _swapped(value: Any, twins: dict[int, Any]) -> Any:
    if isinstance(value, (tuple, list)):
        items = [_swapped(item, twins) for item in value]
        if hasattr(value, "_make"):  # a packed sequence
            return value._make(items)
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {name: _swapped(item, twins) for name, item in value.items()}
    return twins.get(identity(value), value)


def _moved(running: Running, moved: dict[Running, Running]) -> Running:
    """The same call, inside the one that has taken the place of an outer one."""
    if running not in moved and running.outer is not None:
        outer = _moved(running.outer, moved)
        moved[running] = Running(running.module, running.start, running.site, outer)
    return moved.get(running, running)
