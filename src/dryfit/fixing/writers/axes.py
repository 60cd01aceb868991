"""Add, drop, move and merge axes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from dryfit.diagnosis import repairs
from dryfit.fixing.change import Change
from dryfit.fixing.writers import calls, layers
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.fixing.writers.sites import Site, sites_of, uses_of
from dryfit.source.project import argument, called_name

# Where a call takes its axis, counting the array as its first argument.
_AXIS_POSITIONS = {
    **dict.fromkeys("argmax argmin max min mean sum std norm all any squeeze unsqueeze".split(), 1),
    **dict.fromkeys("cat concat concatenate stack expand_dims flatten".split(), 1),
    **dict.fromkeys("reduce_max reduce_mean reduce_sum".split(), 1),
    **dict.fromkeys("chunk split topk".split(), 2),
}


def at_each_site(
    sites: list[Site], edit: Callable[[Array, int], Change], *, moves_batch: bool = False
) -> Iterator[Change]:
    """`edit` is also told how many leading axes its array lacks."""
    for array, is_sample, twins in sites:
        if not (is_sample and moves_batch):
            yield sum((edit(one, int(is_sample)) for one in (array, *twins)), Change())


def permute(repair: repairs.Permute, code: Code) -> Iterator[Change]:
    def edit(array: Array, lacking: int) -> Change:
        return array.permuted(tuple(axis - lacking for axis in repair.order[lacking:]))

    return at_each_site(
        sites_of(code, repair.tensor, repair.before), edit, moves_batch=repair.order[0] != 0
    )


def add_axis(repair: repairs.AddAxis, code: Code) -> Iterator[Change]:
    def edit(array: Array, lacking: int) -> Change:
        return array.with_axis(repair.axis - lacking, repair.tensor.ndim - lacking)

    return at_each_site(
        sites_of(code, repair.tensor, repair.before), edit, moves_batch=repair.axis == 0
    )


def drop_axis(repair: repairs.DropAxis, code: Code) -> Iterator[Change]:
    """Always by `squeeze`, which unlike an index can never lose values."""

    def edit(array: Array, lacking: int) -> Change:
        return array.applied("squeeze", repair.axis - lacking)

    return at_each_site(
        sites_of(code, repair.tensor, repair.before), edit, moves_batch=repair.axis == 0
    )


def flatten(repair: repairs.Flatten, code: Code) -> Iterator[Change]:
    op = repair.before
    if op.layer is not None and op.is_built_in:
        yield from layers.inserted_before(code, op.layer, "Flatten")
    for node in uses_of(code, repair.tensor, op):
        array = Array.in_model(code, node)
        if array.library == "torch":
            yield array.applied("flatten", 1)
        elif array.library == "numpy" and isinstance(node, ast.Name):
            yield array.applied("reshape", array.size(0)[0], -1)


def average(repair: repairs.Average, code: Code) -> Iterator[Change]:
    for node in uses_of(code, repair.tensor, repair.before):
        array = Array.in_model(code, node)
        if array.library in ("torch", "numpy"):
            yield array.applied(
                "mean", f"{'dim' if array.library == 'torch' else 'axis'}={repair.axis}"
            )


def reshape_samples(repair: repairs.ReshapeSamples, code: Code) -> Iterator[Change]:
    def edit(array: Array, lacking: int) -> Change:
        shape = (-1, *repair.shape)[lacking:]
        has_method = array.library in ("numpy", "torch")
        return array.applied("reshape", *(shape if has_method else [shape]))

    return at_each_site(sites_of(code, repair.tensor), edit)


def resize_grid(repair: repairs.ResizeGrid, code: Code) -> Iterator[Change]:
    case = code.case
    if case.op is None:
        return
    nodes, models = (
        calls.operands_of(code, case.op, case.inputs.index(tensor), case.text(tensor))
        for tensor in (repair.tensor, repair.like)
    )
    for node, like in zip(nodes, models, strict=False):
        array = Array.in_model(code, node)
        # The other operand is read twice, so it must be no call, such as `skips.pop()`.
        is_plain = not any(isinstance(part, ast.Call) for part in ast.walk(like))
        if array.library == "torch" and is_plain:
            start = 2 if repair.like.ndim == repair.tensor.ndim else 1  # ids have no channels
            options = [f"size={code.atom(like)}.shape[{start}:]"]
            options += ['mode="bilinear"'] * (case.scored is not None and repair.tensor.ndim == 4)
            yield array.passed_to("torch.nn.functional", "interpolate", *options)


def change_axis(repair: repairs.ChangeAxis, code: Code) -> Iterator[Change]:
    op = repair.op
    built = calls.constructors_of(code, op.layer) if op and op.layer and op.is_built_in else []
    for call in (built or calls.calls_of(code, op)) if op else code.calls_at(repair.at):
        name = called_name(call)
        position = _AXIS_POSITIONS.get(name)
        placed = calls.inputs_of(code, call)[position:][:1] if position else []
        named = (argument(call, keyword) for keyword in ("dim", "axis", "start_dim"))
        node = next(filter(None, (*named, *placed)), None)
        text = ast.unparse(node) if node else ""
        if node is None and op is not None and name.lower() != "flatten":
            keyword = "dim" if Array.in_model(code, call).library == "torch" else "axis"
            yield code.add_argument(call, f"{keyword}={repair.to}")
        elif node is None and op is not None and position:
            yield code.add_argument(call, str(repair.to))
        elif node is not None and text.lstrip("-").isdigit() and "softmax" not in name.lower():
            near = [n for n in (int(text) + 1, int(text) - 1, 1) if n not in (-1, int(text))]
            others = near[:2] if repair.to is None else [repair.to]
            yield from (code.replace(node, str(axis)) for axis in others)


def remove_operation(repair: repairs.RemoveOperation, code: Code) -> Iterator[Change]:
    for call in calls.calls_of(code, repair.op):
        yield from (code.replace(call, code.atom(n)) for n in calls.inputs_of(code, call)[:1])


def keep_batch_axis(repair: repairs.KeepBatchAxis, code: Code) -> Iterator[Change]:
    shape = repair.op.inputs[0].shape
    for call in calls.calls_of(code, repair.op):
        source, *sizes = calls.inputs_of(code, call)
        array = Array.in_model(code, source)
        size, imported = array.size(0)
        if called_name(call) == "flatten" and sizes:
            yield code.replace(sizes[0], "1")
        elif len(shape) == 3 and shape[-1] == 1:
            yield _in_place_of(call, array, array.applied("squeeze", -1))
        elif array.library == "torch" and not (sizes and isinstance(source, ast.Name)):
            yield _in_place_of(call, array, array.applied("flatten", 1))
        elif sizes:
            rows = f"{size}, -1" if call.args == sizes else f"{code.text(source)}, ({size}, -1)"
            yield code.replace(call, f"{code.text(call.func)}({rows})") + imported


def permute_before_reshape(repair: repairs.PermuteBeforeReshape, code: Code) -> Iterator[Change]:
    for call in calls.calls_of(code, repair.op):
        array = Array.in_model(code, calls.inputs_of(code, call)[0])
        moved = array.permuted(repair.order)
        if isinstance(call.func, ast.Attribute) and call.func.attr == "view":
            # A view of a permuted tensor fails.
            yield code.replace(call.func, f"{moved.replacements[0].text}.reshape")
        else:
            yield moved


def name_squeezed_axes(repair: repairs.NameSqueezedAxes, code: Code) -> Iterator[Change]:
    axes = repair.axes
    for call in code.calls_at(repair.at, "squeeze"):
        given = calls.inputs_of(code, call)
        if len(given) != 1 or call.keywords:
            continue
        if not axes:
            yield code.replace(call, code.atom(given[0]))
        else:
            is_numpy = (code.origin(call.func) or "").startswith(("numpy", "jax"))
            yield code.add_argument(call, "axis=" * is_numpy + str(axes if axes[1:] else axes[0]))


def _in_place_of(call: ast.Call, array: Array, change: Change) -> Change:
    """Move an edit of a call's input so that it replaces the whole call."""
    first, *imports = change.replacements
    return array.code.replace(call, first.text) + Change(tuple(imports))
