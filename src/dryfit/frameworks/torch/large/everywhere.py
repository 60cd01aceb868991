"""Skip the arithmetic on hollow weights outside the steps too, as when they are moved."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks, private
from dryfit.frameworks.torch.hollow.operators import SkippingOperators
from dryfit.frameworks.torch.hollow.signatures import tensors_in
from dryfit.frameworks.torch.large import arena
from dryfit.frameworks.torch.memory.meter import Meter
from dryfit.tracing import frames
from dryfit.tracing.session import Session

_ALLOCATES = frozenset(("empty_like", "new_empty"))  # dropout draws its mask into one
_DRAWS = frozenset(("rand", "randn", "normal"))
_LARGEST_MASK = 1 << 20
_LARGEST_ALLOCATION = 1 << 26  # elements; more may be refused, or take seconds to clear
# These update many weights in one call, and PyTorch has already matched their shapes.
_BULK_UPDATES = ("_fused_", "_foreach_", "_amp_foreach")


def skip_everywhere(session: Session) -> None:
    """One mode lies under all others, in every thread, for as long as the script runs."""

    def in_thread(original: Any, /, *args: Any) -> Any:
        with LargeOperators(session, only_large=True):
            return original(*args)

    session.patches.wrap(*torch_private.THREAD_START, in_thread)
    private.slide_under(LargeOperators(session, only_large=True))


class LargeOperators(SkippingOperators):
    """It also skips what is cheap enough to compute for a small model."""

    def __init__(self, session: Session, *, only_large: bool = False) -> None:
        super().__init__()
        self._steps, self._only_large = session.steps, only_large

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, _name_of(op)
        with torch_private.untraced():
            if name is None:
                return super().__torch_dispatch__(op, types, args, kwargs)
            if types:  # a subclass of tensors has kernels of its own
                return op(*args, **kwargs)
            with private.without_modes():  # each one below would cost as much again
                if not name:
                    return op(*args, **kwargs)
                result = self._run(op, name, args, kwargs)
                if Meter.running is not None:
                    Meter.running.note(result, args)
                return result

    def _run(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        tensors = tensors_in((*args, *kwargs.values()))
        if not tensors:
            return _created(op, name, args, kwargs)
        if name == "where" and _makes_an_attention_bias(*args):
            self.skipped = True
            return arena.tensor(args[0].shape, args[1].dtype, marks.EMPTY)
        is_large = any(map(arena.holds, tensors))
        if is_large and name.startswith(_BULK_UPDATES) and name.endswith("_"):
            self.skipped = True
            return None
        if is_large and name in _ALLOCATES:
            self.skipped = True
            return _hollow_twin(op, (args[0].to("meta"), *args[1:]), kwargs)
        if self._only_large and not is_large:
            return op(*args, **kwargs)
        result = super().__torch_dispatch__(op, (), args, kwargs)
        is_a_decision = type(result) in (bool, float) or getattr(result, "dtype", 0) is torch.bool
        if is_large and is_a_decision:
            self._steps.faithful = False
        return result


@functools.cache
def _name_of(op: Any) -> str | None:
    """Empty for a view, and None for an operator that is made of others."""
    if private.is_composite(op):
        return None
    name: str = op.overloadpacket.__name__
    return "" if op.is_view or name == "_unsafe_view" else name


def _hollow_twin(op: Any, args: Any, kwargs: Any) -> Any:
    twin = op(*args, **{**kwargs, "device": torch.device("meta")})
    outline = marks.Outline.of(twin, kwargs.get("device") or "cpu")
    return outline.make() if arena.takes(twin.numel(), twin.dtype) else outline.make(marks.EXACT)


def _created(op: Any, name: str, args: Any, kwargs: Any) -> Any:
    shape = next((value for value in args if isinstance(value, list)), None)
    if shape is None or str(kwargs.get("device") or "cpu") != "cpu":
        return op(*args, **kwargs)
    dtype = kwargs.get("dtype") or torch.get_default_dtype()
    if name in _DRAWS and arena.takes(math.prod(shape), dtype) and is_building_a_module():
        return _hollow_twin(op, args, {k: v for k, v in kwargs.items() if k != "generator"})
    is_plain = kwargs.get("memory_format") is None and kwargs.get("layout") in (None, torch.strided)
    if name in ("empty", "zeros") and is_plain and math.prod(shape) > _LARGEST_ALLOCATION:
        memory = arena.untouched(math.prod(shape) * dtype.itemsize)
        twin = torch.empty(shape, device="meta")
        flat = torch.frombuffer(memory, dtype=dtype)
        return arena.on(flat.untyped_storage(), dtype, 0, shape, twin.stride())
    return op(*args, **kwargs)


def _makes_an_attention_bias(mask: Any, *choices: Any) -> bool:
    """Attention turns its mask into 0 and minus infinity anew in every layer."""
    if mask.numel() <= _LARGEST_MASK or not mask.is_cpu or len(choices) != 2:
        return False
    are_numbers = all(torch.is_tensor(c) and not c.ndim and c.is_floating_point() for c in choices)
    return are_numbers and {choice.item() for choice in choices} == {0.0, -math.inf}


def is_building_a_module() -> bool:
    """Elsewhere, random numbers may be data."""
    return any(
        frame.f_code.co_name == "__init__"
        and isinstance(frame.f_locals.get("self"), torch.nn.Module)
        for frame, _ in frames.callers()
    )
