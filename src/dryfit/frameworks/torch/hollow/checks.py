"""What real kernels refuse and `meta` kernels do not look at: indices, and some sizes.

A check only answers whether the call is sure to pass. If it is not, the real kernel decides, and
raises its own error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dryfit.frameworks.torch.hollow import marks, private
from dryfit.tracing.graph.arrays import without_repeats

Check = Callable[..., bool]


def _lies_within(values: Any, low: float, high: float) -> bool:
    if not values.numel():
        return True
    marks.fill(values)
    least, most = torch.aminmax(without_repeats(values))
    return bool(low <= least.item() and most.item() <= high)


def _size(tensor: Any, axis: int) -> int:
    return tensor.shape[axis] if -tensor.ndim <= axis < tensor.ndim else 0


def _along_an_axis(tensor: Any, axis: int, index: Any, *_: Any) -> bool:
    return _lies_within(index, 0, _size(tensor, axis) - 1)


def _from_a_source(tensor: Any, axis: int, index: Any, source: Any, *_: Any) -> bool:
    if index.ndim != 1 or not _along_an_axis(tensor, axis, index):
        return False
    wanted = list(tensor.shape)
    wanted[axis] = len(index)
    return list(source.shape) == wanted and source.dtype == tensor.dtype


def _selecting(tensor: Any, axis: int, index: Any) -> bool:
    return index.ndim == 1 and _along_an_axis(tensor, axis, index)


def _embedding(table: Any, ids: Any, *_: Any) -> bool:
    return _lies_within(ids, 0, _size(table, 0) - 1)


def _bags(table: Any, ids: Any, starts: Any, *_: Any) -> bool:
    if not (table.ndim == 2 and ids.ndim == starts.ndim == 1 and _lies_within(starts[:1], 0, 0)):
        return False
    is_rising = _lies_within(starts.diff(), 0, len(ids)) and _lies_within(starts, 0, len(ids))
    return is_rising and _embedding(table, ids)


def _class_ids(scores: Any, ids: Any, weight: Any, _: int, ignored: int) -> bool:
    axis = min(1, scores.ndim - 1)
    classes, rest = _size(scores, axis), scores.shape[:axis] + scores.shape[axis + 1 :]
    if ids.shape != rest or ids.dtype != torch.int64:
        return False
    if weight is not None and weight.shape != (classes,):
        return False
    marks.fill(ids)
    return _lies_within(ids, 0, classes - 1) or _lies_within(ids[ids != ignored], 0, classes - 1)


def _probabilities(given: Any, target: Any, *_: Any) -> bool:
    exact = [tensor for tensor in (given, target) if marks.mark_of(tensor) == marks.EXACT]
    return given.shape == target.shape and all(_lies_within(tensor, 0, 1) for tensor in exact)


def _indexing(tensor: Any, indices: Sequence[Any], *_: Any) -> bool:
    """Masks have been turned into positions."""
    pairs = zip(tensor.shape, indices, strict=False)
    return all(_lies_within(index, -size, size - 1) for size, index in pairs if index is not None)


def _putting(tensor: Any, indices: Sequence[Any], values: Any, *_: Any) -> bool:
    if not _indexing(tensor, indices) or values.dtype != tensor.dtype:
        return False
    on_meta = [index if index is None else index.to("meta") for index in indices]
    region = torch.ops.aten.index.Tensor(tensor.detach().to("meta"), on_meta).shape
    return _expands_to(values, region)


def _convolution(given: Any, weight: Any, bias: Any, *options: Any) -> bool:
    transposed, groups = options[3], options[5]
    takes, makes = weight.shape[1] * groups, weight.shape[0]
    takes, makes = (makes, takes) if transposed else (takes, makes)
    fits = given.ndim == weight.ndim and given.shape[1] == takes
    return fits and (bias is None or bias.shape == (makes,))


def _per_channel(given: Any, *others: Any) -> bool:
    vectors = [other for other in others if isinstance(other, torch.Tensor)]
    return given.ndim > 1 and all(vector.shape == given.shape[1:2] for vector in vectors)


def _expands_to(tensor: Any, shape: Any) -> bool:
    return bool(private.broadcast(tensor.shape, shape) == shape)


def _product_with_bias(bias: Any, left: Any, right: Any, **_: Any) -> bool:
    return _expands_to(bias, left.shape[:-1] + right.shape[-1:])


def attention(query: Any, key: Any, value: Any, attn_mask: Any = None, *_: Any, **__: Any) -> bool:
    """For the function: under a dispatch mode it lets too large a mask widen the scores."""
    if min(query.ndim, key.ndim, value.ndim) < 2 or key.shape[-2] != value.shape[-2]:
        return False
    scores = (*query.shape[:-1], key.shape[-2])
    pairs = zip(attn_mask.shape[::-1] if attn_mask is not None else (), scores[::-1], strict=False)
    return all(size in (1, wanted) for size, wanted in pairs)


def _enough_for_the_mask(tensor: Any, mask: Any, source: Any) -> bool:
    marks.fill(mask)
    repeats = private.broadcast(tensor.shape, mask.shape).numel() // max(mask.numel(), 1)
    return bool(mask.count_nonzero().item() * repeats <= source.numel())


# By the operator's name, without the `_` of its in-place form. These depend on values.
OF_VALUES: dict[str, Check] = {
    "embedding": _embedding,
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _bags),
    "_grouped_mm": lambda *_: True,  # its offsets only share the rows out among the experts
    "index": _indexing,
    "index_select": _selecting,
    "binary_cross_entropy": _probabilities,
    "masked_scatter": _enough_for_the_mask,
    **dict.fromkeys(("index_put", "_index_put_impl"), _putting),
    **dict.fromkeys(("index_add", "index_copy", "index_reduce"), _from_a_source),
    **dict.fromkeys(("gather", "index_fill", "scatter"), _along_an_axis),
    **dict.fromkeys(("scatter_add", "scatter_reduce"), _along_an_axis),
    **dict.fromkeys(("nll_loss_forward", "nll_loss2d_forward"), _class_ids),
}
# These depend on sizes only.
OF_SIZES: dict[str, Check] = {
    "_embedding_bag_backward": lambda *given: not given[9],  # `meta` makes a sparse gradient dense
    "addmm": _product_with_bias,
    "baddbmm": _product_with_bias,
    "convolution": _convolution,
    "native_batch_norm": _per_channel,
    "native_group_norm": _per_channel,
}
# Their `meta` kernels check too little, and they are seldom large.
LEFT_TO_THE_REAL_KERNEL = frozenset(
    "diagonal_scatter select_scatter slice_scatter soft_margin_loss".split()
)


def _grouped_product(left: Any, right: Any, *rest: Any, **options: Any) -> Any:
    product = torch.ops.aten._grouped_mm(left.bfloat16(), right.bfloat16(), *rest, **options)
    return product.to(left.dtype)


# Their `meta` kernels refuse dtypes that the real ones take.
ON_META: dict[str, Callable[..., Any]] = {"_grouped_mm": _grouped_product}


def as_positions(tensor: Any, indices: Sequence[Any]) -> list[Any] | None:
    """Indices with each mask replaced by the positions that it selects; None if one misfits."""
    positions: list[Any] = []
    for index in indices:
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            positions.append(index)
        elif index.ndim and index.shape == tensor.shape[len(positions) :][: index.ndim]:
            marks.fill(index)
            positions += index.nonzero().unbind(1)
        else:
            return None
    return positions
