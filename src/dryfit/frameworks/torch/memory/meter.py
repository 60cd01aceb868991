"""Note each allocation of a tensor, and its release."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks, private
from dryfit.frameworks.torch.hollow.signatures import tensors_in
from dryfit.tracing.side_table import identity


@dataclass(eq=False)
class Allocation:
    size: int
    storage: weakref.ref[Any]
    kind: Literal["cast", "gradient", "activation"] = "activation"


class Meter(private.DispatchMode):
    """It lies under every other mode, so it sees a hollow tensor being made like any other."""

    running: ClassVar[Meter | None] = None  # for a mode above that hides its work from all below

    def __init__(self) -> None:
        self.events: list[tuple[Allocation, int]] = []  # 1 as it is made, -1 as it is released
        self._alive: dict[int, Allocation] = {}
        self._uncast: Counter[Any] = Counter()  # the shapes of weights that autocast may yet copy

    def start(self) -> None:
        if Meter.running is None:
            Meter.running = self
            private.slide_under(self)

    def stop(self) -> None:
        if Meter.running is self:
            Meter.running = None
            private.take_out(self)

    def expect_casts_of(self, weights: Iterable[Any]) -> None:
        self._uncast.update(w.shape for w in weights if w.dtype is torch.float32 and w.ndim > 1)

    def allocation_of(self, tensor: Any) -> Allocation | None:
        return self._alive.get(identity(tensor.untyped_storage()))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch_private.untraced():
            result = op(*args, **(kwargs or {}))
            if not op.is_view:
                self.note(result, args)
        return result

    def note(self, result: Any, args: Any) -> None:
        for tensor in filter(marks.is_plain, tensors_in((result,))):
            with suppress(RuntimeError, ValueError):  # it has no storage to ask
                storage = tensor.untyped_storage()
                is_given = any(private.share_memory(tensor, given) for given in tensors_in(args))
                if not is_given and storage.nbytes() and identity(storage) not in self._alive:
                    self._add(tensor, storage)

    def _add(self, tensor: Any, storage: Any) -> None:
        key, shape = identity(storage), tensor.shape
        is_cast = tensor.element_size() == 2 and self._uncast[shape] > 0

        def release(_: object) -> None:
            self.events.append((self._alive.pop(key), -1))
            self._uncast[shape] += is_cast

        self._uncast[shape] -= is_cast
        kind: Any = "cast" if is_cast else "activation"
        self._alive[key] = Allocation(storage.nbytes(), weakref.ref(storage, release), kind)
        self.events.append((self._alive[key], 1))

    def history(self) -> list[tuple[str, int]]:
        """Each change in bytes, with its kind. The pools of hollow steps are left out."""
        storages = {made: made.storage() for made in list(self._alive.values())}
        pools = {m for m, s in storages.items() if s is not None and s.dryfit_mark >= marks.POOLED}
        return [(m.kind, sign * m.size) for m, sign in list(self.events) if m not in pools]


def bytes_of(tensors: Iterable[Any]) -> int:
    """A tensor that is given twice counts once, as a tied weight does."""
    dense = {identity(t): t for t in tensors if torch.is_tensor(t) and marks.is_plain(t)}
    return sum(tensor.nbytes for tensor in dense.values())
