"""The small changes to axes and windows with which the failing operation would pass.

They are found with no regard to the cause. Each is replayed on the shapes of the failing batch, so
that one which cannot help costs no trial.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dryfit.diagnosis import repairs, words
from dryfit.diagnosis.repairs import Repair
from dryfit.diagnosis.runs import passed_steps
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Join, LayerCall, Loss, Permute, Reduce, Reshape, Spatial
from dryfit.evidence.graph import Op, Place, Shape, Tensor
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, Trail, follow
from dryfit.lineage.history import ancestors, is_displaced
from dryfit.lineage.replay import Replay, broadcast, giving, is_repeat, product, with_shapes
from dryfit.wording import shape_text

_MOST_OPERATIONS = 40
_MOST_AXES = 5
_MOST_OF_A_KIND = 3

_Edit = Callable[[Op], Op]
_Insertion = repairs.Permute | repairs.AddAxis | repairs.DropAxis | repairs.ReshapeSamples


class Variant(NamedTuple):
    op: Op  # whose argument changes, or whose input does
    at: Place | None
    repair: Repair
    advice: str
    is_strong: bool = False  # it is unlikely to fit by chance, whereas some size always does


def of(case: Case) -> list[Variant]:
    """Best first, and without those that the steps which passed rule out."""
    mismatch = case.mismatch
    if case.op is None or mismatch is None or mismatch.kind == "range":
        return []
    replay = Replay(case.op)
    kinds = (find(case, replay) for find in (_unbatched, _other_axes, _insertions, _other_windows))
    kept = ((v for v in kind if not passed_steps.rule_out(case, v.repair, v.op)) for kind in kinds)
    found = [variant for kind in kept for variant in itertools.islice(kind, _MOST_OF_A_KIND)]
    return sorted(found, key=lambda variant: not variant.is_strong)


def _operations(replay: Replay) -> Iterator[tuple[Op, Tensor | None]]:
    """Nearest first, each with its result, which the failing one lacks."""
    made = {op: tensor for tensor, op in reversed(replay.results.items())}
    own: list[Op] = []
    for op in dict.fromkeys((replay.failing, *replay.results.values())):
        if op.at and op.inputs and not any(is_repeat(op, other) for other in own):
            own.append(op)
    return ((op, made.get(op)) for op in own[:_MOST_OPERATIONS])


def _unbatched(_: Case, replay: Replay) -> Iterator[Variant]:
    """PyTorch's convolutions take a single sample, so the missing batch axis shows only later."""
    for op in replay.results.values():
        is_single = op.kind == "window" and op.get(Spatial).channel_axis == 0
        if is_single and op.at and not op.inputs[0].learned:
            repair = repairs.AddAxis(op.inputs[0], 0, op, assumes="the model is given one sample")
            yield Variant(op, op.at[-1], repair, "give the sample a batch axis", is_strong=True)


def _other_axes(case: Case, replay: Replay) -> Iterator[Variant]:
    for op, result in _operations(replay):
        name, rank = words.operation(op), op.inputs[0].ndim
        if op is case.op and any(_is_a_grid(side) for side, _ in case.sides()):
            continue  # two grids that differ can always be joined end to end
        for axis, edit in _along_each_axis(op, result) if op.library is None else ():
            operands = replay.operands(op, edit)
            if _is_sound(case, operands, may_spread=op.kind == "reshape") and _keeps_batch(
                case, operands
            ):
                to = -1 if axis == rank - 1 > 1 and op.kind != "reshape" else axis
                guess = f"{name} was given the wrong axis"
                for at in op.written_at[:1]:
                    repair = repairs.ChangeAxis(at, to, op, assumes=guess)
                    yield Variant(op, at, repair, f"give {name} the axis {to}", is_strong=True)
        if result and len(axes := op.get(Reduce).axes) == 1 and replay.failing.kind != "loss":
            kept = _with_size(op.inputs[0].shape, axes[0] % rank, 1)
            if _is_sound(case, replay.operands(op, partial(giving, result=kept))):
                keeping = repairs.SetKeyword(
                    op, "keepdims", "True", assumes=f"{name} should keep its axis"
                )
                yield Variant(op, op.place, keeping, f"have {name} keep its axis", is_strong=True)


def _is_a_grid(trail: Trail) -> bool:
    """Unless a slice has since given it a size that the code states."""
    latest = next((step for step in trail.steps if step.changes_size), None)
    return bool(trail.having("windowed")) and not (latest and latest.op.kind == "index")


def _along_each_axis(op: Op, result: Tensor | None) -> Iterator[tuple[int, _Edit]]:
    shape, name = op.inputs[0].shape, op.name.lower().replace("_", "")
    axes, results = range(len(shape)), dict[int, Shape]()
    if isinstance(op.attrs, Join):
        yield from ((n, _setting(axis=n)) for n in range(len(shape) + op.attrs.stacks))
    elif len(op.get(Reduce).axes) == 1:
        yield from ((n, _setting(axes=(n,))) for n in reversed(axes))
    elif result is None:
        return
    elif name in ("unsqueeze", "expanddims"):
        results = {n: (*shape[:n], 1, *shape[n:]) for n in range(len(shape) + 1)}
    elif name == "squeeze" and not op.get(Reshape).squeezes_all:
        results = {n: shapes.without(shape, n) for n in axes if shape[n] == 1}
    elif name == "flatten":
        results = {n: (*shape[:n], product(shape[n:])) for n in axes}
    elif name in ("topk", "chunk", "split") and result.ndim == len(shape):
        for was, now in ((a, b) for a, b in zip(shape, result.shape, strict=True) if a != b):
            sizes = (size * now // was if name == "chunk" else now for size in shape)
            results = {n: _with_size(shape, n, size) for n, size in enumerate(sizes)}
    yield from ((axis, partial(giving, result=new)) for axis, new in results.items())


def _other_windows(case: Case, replay: Replay) -> Iterator[Variant]:
    """Only the usual values are tried."""
    found = []
    for op, _ in _operations(replay):
        window, name = op.get(Spatial), words.operation(op)
        if op.kind != "window" or window.transposed or op.library or len(set(window.kernel)) != 1:
            continue
        usual = [("stride", "stride", 1), ("stride", "stride", 2)]
        if not isinstance(window.padding, str) and window.padding:
            usual += [("padding", "padding", window.kernel[0] // 2), ("padding", "padding", 0)]
            usual += [("kernel", "kernel_size", 2 * window.padding[0] + 1)] * ("conv" in op.name)
        if window.stride and window.kernel[0] not in (1, 3, 5, 7, window.stride[0]):
            usual += [("kernel", "kernel_size", 3 if "conv" in op.name else window.stride[0])]
        for field, keyword, value in dict.fromkeys(usual):
            edit = _setting(**{field: (value,) * len(window.kernel)})
            if _is_sound(case, replay.operands(op, edit)):
                keyword += "s" * (keyword == "stride" and isinstance(window.padding, str))
                guess = f"{name} should have a {keyword.rstrip('s').replace('_', ' ')} of {value}"
                repair = repairs.SetKeyword(op, keyword, str(value), assumes=guess)
                variant = Variant(op, op.place, repair, f"give {name} `{keyword}={value}`")
                found.append((field == "stride" and value == 1, variant))  # shrinking was meant
    return (variant for _, variant in sorted(found, key=lambda pair: pair[0]))


def _insertions(case: Case, replay: Replay) -> Iterator[Variant]:
    """A transposition, or an axis of one more or less, before some operation."""
    users = Counter(t for op in {replay.failing, *replay.results.values()} for t in set(op.inputs))
    found = []
    for op, _ in _operations(replay) if case.mismatch and case.mismatch.kind != "window" else ():
        if op.kind in ("copy", "elementwise") and len(op.inputs) == 1 and op is not case.op:
            continue  # an edit after it does the same
        for index, tensor in enumerate(op.inputs):
            for repair, shape in _rearranged(tensor, op, is_shared=users[tensor] > 1):
                operands = replay.operands(op, _feeding(index, shape))
                if _puts_batch_second(case, repair, op):
                    continue
                keeps_batch = op.kind == "loss" or _keeps_batch(case, operands)
                if _is_sound(case, operands) and keeps_batch:
                    found.append((_oddness(case, repair, op), op, repair, shape))
    for _, op, repair, shape in sorted(found, key=lambda row: row[0]):
        old, new, name = shape_text(repair.tensor.shape), shape_text(shape), words.operation(op)
        verb = "transpose" if isinstance(repair, repairs.Permute) else "bring"
        guess = replace(repair, assumes=f"{name} is meant to get {new}, and not {old}")
        is_strong = verb == "transpose" and replay.failing.kind in ("contract", "window")
        yield Variant(op, op.at[0], guess, f"{verb} {old} to {new} before {name}", is_strong)


def _rearranged(tensor: Tensor, user: Op, *, is_shared: bool) -> Iterator[tuple[_Insertion, Shape]]:
    shape, rank = tensor.shape, tensor.ndim
    if tensor.role in ("declared", "saved") or not 0 < rank <= _MOST_AXES:
        return
    swaps = [shapes.swapping(rank, n, n + 1) for n in range(rank - 1)]
    ends = [pair for n in (0, 1) if n < rank - 2 for pair in ((rank - 1, n), (n, rank - 1))]
    # A reshape would scramble what is transposed, and two transpositions could cancel.
    undone = [op.get(Permute).order for op in (user, None if is_shared else tensor.op) if op]
    for order in (*swaps, *(shapes.moving(rank, *pair) for pair in ends if user.kind != "permute")):
        new = tuple(shape[axis] for axis in order)
        if new != shape and order not in undone and user.get(Reshape).target is None:
            yield repairs.Permute(tensor, order, user), new
    if user.get(Loss).wants == "ids" and tensor is user.inputs[1] and rank > 1:
        yield repairs.ReshapeSamples(tensor, ()), (product(shape),)  # as the scores were
    for axis in range(rank + 1):
        if shape[axis : axis + 1] != (1,):
            yield repairs.AddAxis(tensor, axis, user), (*shape[:axis], 1, *shape[axis:])
        elif rank > 1 and not (tensor.op and tensor.op.name in ("unsqueeze", "expand_dims")):
            yield repairs.DropAxis(tensor, axis, user), shapes.without(shape, axis)


def _is_sound(case: Case, operands: tuple[Shape, ...] | None, *, may_spread: bool = False) -> bool:
    """Any two shapes can be made to broadcast, and any axis can be read as the classes."""
    op = case.op
    if op is None or operands is None:
        return False
    if op.get(Loss).wants == "ids":
        trails = (follow(Axis(op.inputs[0], n)) for n in range(op.inputs[0].ndim))
        widths = [trail.size for trail in trails if trail.ending == "made"]
        return not widths or operands[0][op.get(Loss).class_axis % len(operands[0])] in widths
    if op.kind != "elementwise":
        return True
    if case.scored is not None and not op.name.startswith(("mul", "masked_fill", "where")):
        return len(set(operands)) == 1
    return may_spread or broadcast(*operands) in operands


def _keeps_batch(case: Case, operands: tuple[Shape, ...] | None) -> bool:
    batched = (t.ndim and case.counts_samples(follow(Axis(t, 0))) for t in case.inputs)
    rows = zip(case.inputs, operands or (), batched, strict=False)
    return all(old.shape[0] in new[:2] for old, new, is_batched in rows if is_batched)


def _puts_batch_second(case: Case, repair: _Insertion, user: Op) -> bool:
    """An axis of one in front of the batch fits most indexing, and reads the first row alone."""
    is_in_front = isinstance(repair, repairs.AddAxis) and repair.axis == 0
    is_plain = is_in_front and user.get(LayerCall).batch_axis is None
    return is_plain and case.counts_samples(follow(Axis(repair.tensor, 0)))


def _oddness(case: Case, repair: _Insertion, user: Op) -> tuple[bool, ...]:
    """The likeliest place is just after a reshape, and on a branch rather than on its source."""
    tensor = repair.tensor
    made_by = tensor.op.kind if tensor.op else ""
    order = repair.order if isinstance(repair, repairs.Permute) else ()
    moves_batch = bool(order and order[0]) and case.counts_samples(follow(Axis(tensor, 0)))
    return (
        moves_batch and user.get(LayerCall).batch_axis is None,
        tensor in ancestors(*(other for other in user.inputs if other is not tensor)),
        bool(order) and made_by == "permute",
        isinstance(repair, repairs.AddAxis),
        not (order and made_by == "reshape"),
        not (order and is_displaced(tensor)),
    )


def _setting(**attributes: object) -> _Edit:
    return lambda op: replace(op, attrs=replace(op.attrs, **attributes))  # type: ignore[arg-type]


def _feeding(index: int, shape: Shape) -> _Edit:
    def edit(op: Op) -> Op:
        return with_shapes(op, [shape if n == index else t.shape for n, t in enumerate(op.inputs)])

    return edit


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
