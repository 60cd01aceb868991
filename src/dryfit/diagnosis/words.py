"""The phrases that rules share, so that one thing is always said one way."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dryfit.evidence.graph import ANY, Layer, Op, Shape
from dryfit.lineage import grids
from dryfit.lineage.axes import Axis, AxisStep, Trail, follow, is_batch
from dryfit.wording import counted, shape_text

COLOURS = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}  # by the number of channels
BYTE_DECODERS = ("decode_raw", "frombuffer", "fromfile", "fromstring", "memmap")
_MOST_LISTED = 6
_LONGEST_QUOTE = 240


def public_shape(sizes: Shape) -> tuple[int | None, ...]:
    return tuple(None if size == ANY else size for size in sizes)


def grid(sizes: Iterable[int]) -> str:
    return " x ".join(map(str, sizes))


def both_grids(pairs: Sequence[tuple[Trail, Trail]]) -> tuple[str, str]:
    return grid(left.size for left, _ in pairs), grid(right.size for _, right in pairs)


def progression(sizes: Iterable[int]) -> str:
    return f"the size goes {' -> '.join(map(str, sizes))}"


def is_or_are(number: int) -> str:
    return "is" if number == 1 else "are"


def axes(number: int) -> str:
    return counted(number, "axis", "axes")


def listed(items: Sequence[object], joint: str = "and") -> str:
    words = [str(item) for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        return f"{', '.join(words)} {joint} {len(items) - _MOST_LISTED} more"
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


def is_jpeg(file: str) -> bool:
    return file.lower().endswith((".jpg", ".jpeg"))


def layer(found: Layer) -> str:
    if found.kind == "InputLayer":
        return "the model's Input"
    named = found.name and not found.name.isdigit()
    return f"{found.kind} `{found.name}`" if named else found.kind


def operation(op: Op) -> str:
    if op.layer is not None and op.is_built_in:
        return layer(op.layer)
    return op.name if " " in op.name else f"`{op.name}`"


def origin(trail: Trail) -> str:
    """Where an axis's size comes from, as a phrase that can follow "is"."""
    if is_batch(trail):
        return "the batch size"
    text = _set_by(trail.last) if trail.last else _given(trail.origin)
    if trail.origin.size not in (trail.size, ANY):
        names = dict.fromkeys(step.op.name for step in grids.resizing(trail) if step.changes_size)
        return f"what {listed(list(names))} made of {trail.origin.size}, {text}"
    return text


def size_note(trail: Trail) -> str:
    return f"{trail.size} is {origin(trail)}"


def _given(axis: Axis) -> str:
    tensor = axis.tensor
    if tensor.role == "data":
        return f"axis {axis.index} of {data_key(tensor.name)}"
    if tensor.role == "declared":
        return f"declared by {layer(tensor.layer)}" if tensor.layer else "stated in the code"
    if tensor.role == "parameter":
        name = f"`{tensor.name}`" if tensor.name else shape_text(tensor.shape)
        return f"axis {axis.index} of the weight {name}"
    return (
        f"axis {axis.index} of a tensor of {shape_text(tensor.shape)} whose making was not traced"
    )


def data_key(key: str) -> str:
    if not key or key == "batch":
        return "the data"
    return "the model's input" if key.startswith("input") else f"`{key}`"


def _set_by(step: AxisStep) -> str:
    name = operation(step.op)
    if step.relation == "merged":
        return f"{product(step.parts)}, merged by {name}"
    return {
        "joined": f"{_sum(step.parts)}, joined by {name}",
        "made": f"the width of {name}",
        "created": f"a size given to {name}",
        "fixed": f"the output size of {name}",
        "inserted": f"an axis added by {name}",
        "regrouped": f"what {name} made of {grid(part.size for part in step.parts)}",
        "stacked": f"the number of tensors given to {name}",
        "selected": f"the number of rows that {name} keeps",
    }.get(step.relation, f"set by {name}, beyond which it cannot be followed")


def _sum(parts: Sequence[Axis]) -> str:
    return " + ".join(str(part.size) for part in parts[:_MOST_LISTED])


def product(parts: Sequence[Axis]) -> str:
    """Such as "16 channels x 4 x 4"."""

    def term(part: Axis) -> str:
        trail = follow(part)
        if is_batch(trail):
            return f"the batch of {part.size}"
        convolved = trail.last and trail.last.relation == "made" and trail.last.op.kind == "window"
        return f"{part.size} channels" if convolved else str(part.size)

    return " x ".join(map(term, parts))


def step_note(step: AxisStep) -> str:
    """One line of an operand's trail."""
    if step.before is not None:
        return f"{step.before.size} becomes {step.after.size}"
    size = step.after.size
    if step.relation in ("merged", "regrouped"):
        return f"{product(step.parts)} becomes {size}"
    return {
        "made": f"gives {size}",
        "selected": f"keeps {counted(size, 'row')}",
        "joined": f"{_sum(step.parts)} = {size}",
        "unknown": f"gives {size}; it cannot be followed further",
    }.get(step.relation, f"sets it to {size}")


def leftover(total: int, size: int) -> str:
    return f"{counted(total, 'sample')} in batches of {size} leave {total % size}"


def tensor_spec(sizes: Shape) -> str:
    return f"tf.TensorSpec({as_tuple(sizes)})"


def as_tuple(sizes: Shape) -> str:
    return f"({', '.join('None' if n == ANY else str(n) for n in sizes)}{',' * (len(sizes) == 1)})"
