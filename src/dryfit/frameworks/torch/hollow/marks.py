"""Which tensors are hollow, and the stand-in values that they get when something reads them.

The mark is kept on a tensor's storage, so all its views share it.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import torch

from dryfit.frameworks.torch.hollow import private

EXACT = 0  # it derives from the data alone
WEIGHT = 1  # it keeps its values, since nothing is written to it
DERIVED = 2  # it derives from a weight, and holds values
EMPTY = 3  # the same, but its memory has not been filled
GRADIENT = 4  # as empty, but is filled with zeros, which a hand-written update can apply for ever
POOLED = 5  # as empty, but it shares its memory with unrelated tensors of about its size
POOLED_AND_FILLED = 6

# Up to this many elements in all, computing an operator is quicker than checking its shapes.
SMALL = 16_384

_NOISE_LENGTH = 65_521  # a prime, so that rows of any usual width differ
_fills = itertools.count()

allocate = torch.empty_strided  # a large model has its own way: see `large/arena.py`


def install() -> None:
    torch.UntypedStorage.dryfit_mark = EXACT
    torch.UntypedStorage.dryfit_in_arena = False  # where it has its stand-in values already


def mark_of(tensor: Any) -> int:
    try:
        return tensor.untyped_storage().dryfit_mark  # type: ignore[no-any-return]
    except (RuntimeError, ValueError):  # sparse, not yet built, or inside vmap
        return EXACT


def mark_weight(tensor: Any) -> int:
    """Returns its mark. A small frozen parameter, such as a table of anchors, stays exact."""
    if is_plain(tensor) and tensor.is_floating_point() and mark_of(tensor) == EXACT:
        if tensor.requires_grad or tensor.numel() > SMALL:
            tensor.untyped_storage().dryfit_mark = WEIGHT
    return mark_of(tensor)


def mark_derived(tensor: Any) -> None:
    if mark_of(tensor) == EXACT and is_plain(tensor):
        tensor.untyped_storage().dryfit_mark = DERIVED


def is_plain(tensor: Any) -> bool:
    """Whether it is dense memory that PyTorch's own kernels work on."""
    kind: Any = type(tensor)
    return (
        (kind is torch.Tensor or _adds_no_kernels(kind))
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_meta or tensor.is_quantized)
    )


@functools.cache
def _adds_no_kernels(kind: Any) -> bool:
    is_lazy = issubclass(kind, torch.nn.parameter.UninitializedTensorMixin)
    return kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and not is_lazy


def cost_of(tensor: Any, mark: int) -> int:
    """The elements that computing with it would touch, filling included."""
    if mark < EMPTY:
        return tensor.numel()  # type: ignore[no-any-return]
    stored = tensor.untyped_storage().nbytes() // tensor.element_size()
    return max(stored, tensor.numel())  # type: ignore[no-any-return]


class Outline(NamedTuple):
    """All that a hollow tensor has."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    device: Any

    @classmethod
    def of(cls, tensor: Any, device: Any = None) -> Outline:
        return cls(tensor.shape, tensor.stride(), tensor.dtype, device or tensor.device)

    def make(self, mark: int = EMPTY) -> Any:
        shape, strides, dtype, device = self
        tensor = allocate(shape, strides, dtype=dtype, device=device)
        tensor.untyped_storage().dryfit_mark = mark
        return tensor

    def make_pooled(self) -> Any:
        """For a large tensor, which nothing writes to: it is never allocated or filled again."""
        shape, strides, dtype, device = self
        extent = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        with torch.inference_mode(False):
            pool = _pool(1 << (extent - 1).bit_length(), dtype, device)
            tensor = torch.empty(0, dtype=dtype, device=device)
            return tensor.set_(pool.untyped_storage(), 0, shape, strides)


@functools.cache
def _pool(length: int, dtype: Any, device: Any) -> Any:
    return Outline((length,), (1,), dtype, device).make(POOLED)


def fill(tensor: Any) -> int:
    """Returns the mark that it had."""
    mark = mark_of(tensor)
    if EMPTY <= mark != POOLED_AND_FILLED and not tensor.untyped_storage().dryfit_in_arena:
        _fill(tensor, mark)
    return mark


def _fill(tensor: Any, mark: int) -> None:
    """Floats lie between 0 and 1, where logarithms, roots and probabilities are all at home."""
    storage = tensor.untyped_storage()
    storage.dryfit_mark = POOLED_AND_FILLED if mark == POOLED else DERIVED
    with private.unobserved():
        flat = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(storage)
        if mark == GRADIENT or not tensor.is_floating_point():
            flat.zero_()  # an index of 0 fits every table
        else:
            fill_with_noise(flat)


def fill_with_noise(flat: Any) -> None:
    with private.unobserved():
        start, count = next(_fills) * 7919 % _NOISE_LENGTH, len(flat)
        noise, rest = _noise()[start : start + _NOISE_LENGTH], count % _NOISE_LENGTH
        flat[count - rest :] = noise[:rest]
        if count > rest:
            flat[: count - rest].view(-1, _NOISE_LENGTH).copy_(noise)


def make_finite(tensor: Any) -> None:
    """Stand-ins can make what real values would not: a box of negative width, and its logarithm."""
    if mark_of(tensor) != DERIVED or not tensor.is_floating_point():
        return
    with private.unobserved():
        is_one = tensor.numel() == 1  # among several, an infinity may be a mask
        if not math.isfinite(tensor.item()) if is_one else tensor.isnan().any():
            flat = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
            infinity = 0.5 if is_one else math.inf
            flat.set_(tensor.untyped_storage()).nan_to_num_(0.5, infinity, -infinity)


@functools.cache
def _noise() -> Any:
    generator = torch.Generator().manual_seed(0)
    values = torch.rand(_NOISE_LENGTH, generator=generator, dtype=torch.float32, device="cpu")
    return (0.05 + 0.9 * values).repeat(2)
