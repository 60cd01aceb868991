"""On a real GPU a bad id trips an assert that names nothing and ruins the context.

So ids are looked at first. If one seems to stray, the call is made on the CPU, which says why.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from dryfit.frameworks.torch import private

_TABLES = ("embedding", "embedding_bag")
_LOSSES = {"cross_entropy": 4, "nll_loss": 4}  # with the position of `ignore_index`
_ALONG_AN_AXIS = (
    "gather take_along_dim index_select index_add index_copy index_fill index_reduce scatter "
    "scatter_add scatter_reduce"
).split()
_FLAT, _INDEXING = ("take", "put"), ("__getitem__", "__setitem__", "index_put")
_NAMES = (*_TABLES, *_LOSSES, *_ALONG_AN_AXIS, *_FLAT, *_INDEXING, "one_hot")
TAKES_IDS = frozenset((*_NAMES, *(f"{name}_" for name in _NAMES)))

Bounds = tuple[Any, int, int]  # ids, the least that fits, and the first that is too high


def fail_on_cpu_first(name: str, function: Any, args: Any, kwargs: Mapping[str, Any]) -> None:
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor) and not (value.is_cpu or value.is_meta):
            break
    else:
        return
    if has_stray_ids(name, args, kwargs):
        leaves, layout = private.tree_flatten((args, dict(kwargs)))
        moved = [a.detach().cpu().clone() if torch.is_tensor(a) else a for a in leaves]
        cpu_args, cpu_kwargs = private.tree_unflatten(moved, layout)
        function(*cpu_args, **cpu_kwargs)


def has_stray_ids(name: str, args: Any, kwargs: Mapping[str, Any]) -> bool:
    name = name if name.endswith("__") else name.rstrip("_")
    # A call that is wrong in another way is refused before any kernel runs.
    with suppress(LookupError, TypeError, ValueError, RuntimeError), private.untraced():
        for ids, low, high in _bounds(name, args, kwargs):
            if ids.numel() and (ids.min() < low or ids.max() >= high):
                return True
    return False


def _bounds(name: str, args: Any, kwargs: Mapping[str, Any]) -> Iterator[Bounds]:
    given = (*args, *kwargs.values())
    tensors = [value for value in given if isinstance(value, torch.Tensor)]
    if name in _INDEXING:
        yield from _of_indexing(given[0], given[1])
    elif name in _TABLES:
        ids, table = sorted(tensors[:2], key=torch.is_floating_point)
        yield ids, 0, len(table)
    elif name in _LOSSES:
        scores, ids = tensors[:2]
        ignored = kwargs.get("ignore_index", [*args[_LOSSES[name] :], -100][0])
        if not ids.is_floating_point():
            yield ids[ids != ignored], 0, scores.shape[min(1, scores.ndim - 1)]
    elif name == "one_hot":
        yield tensors[0], 0, given[1] if len(given) > 1 and given[1] > 0 else 1 << 62
    else:
        axis = next((value for value in given if type(value) is int), None)
        axis = None if name in _FLAT else kwargs.get("dim", axis)
        size = tensors[0].numel() if axis is None else tensors[0].shape[axis]
        yield kwargs.get("index", tensors[1]), 0 if name in _ALONG_AN_AXIS else -size, size


def _of_indexing(tensor: Any, index: Any) -> Iterator[Bounds]:
    is_many = isinstance(index, tuple) or (isinstance(index, list) and torch.is_tensor(index[0]))
    items = [
        torch.as_tensor(item) if isinstance(item, list) or hasattr(item, "__array__") else item
        for item in (index if is_many else [index])
        if item is not None and type(item) is not bool
    ]
    spans = [item.ndim if _is_mask(item) else int(item is not Ellipsis) for item in items]
    axis = 0
    for item, span in zip(items, spans, strict=True):
        if torch.is_tensor(item) and not _is_mask(item):
            yield item, -tensor.shape[axis], tensor.shape[axis]
        axis += tensor.ndim - sum(spans) if item is Ellipsis else span


def _is_mask(item: Any) -> bool:
    return torch.is_tensor(item) and item.dtype in (torch.bool, torch.uint8)
