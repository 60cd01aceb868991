"""Keep a rerun from changing any tensor that was there before it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from dryfit.frameworks.torch import private
from dryfit.tracing.graph import arrays

_IN_PLACE = re.compile(
    r"(?!requires_grad).*[^_]_|__(i(add|sub|mul|truediv|pow|and|or)|setitem|set)__"
)


class Untouched(TorchFunctionMode):  # type: ignore[misc]
    """Writes such as a moving average's are left out. They keep their target's shape anyway."""

    def __init__(self) -> None:
        super().__init__()
        self._made: set[int] = set()

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        in_place = _IN_PLACE.fullmatch(getattr(function, "__name__", ""))
        target = args[0] if in_place and args else kwargs.get("out")
        if not _storages(target) <= self._made:
            return None if function.__name__ == "__set__" else target
        result = function(*args, **kwargs)
        self._made |= _storages(result) - _storages([args, kwargs])
        return result


def _storages(value: Any) -> set[int]:
    tensors = [a for a in arrays.arrays_in(value) if torch.is_tensor(a)]
    with private.untraced():
        return {a.untyped_storage().data_ptr() for a in tensors if a.layout == torch.strided}
