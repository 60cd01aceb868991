"""Choose the line to change."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Layer, Op, Place, Stack, Tensor
from dryfit.lineage.axes import Trail, ancestors
from dryfit.source import flow
from dryfit.source.bindings import called
from dryfit.source.project import argument, called_name

# What libraries call these sizes, for layers that the user's code does not build itself.
_KEYWORDS = {
    "makes": ("num_labels", "num_classes", "n_classes", "classes", "out_features", "output_dim"),
    "limit": ("vocab_size", "num_embeddings", "max_position_embeddings", "n_positions"),
    "stride": (),
    "takes": ("num_channels", "in_channels", "in_chans", "input_size", "input_shape"),
}


class Setting(NamedTuple):
    """Where a size is set. `name` is what to call it in advice; `used_at` is the layer's line."""

    name: str
    place: Place | None
    used_at: Place | None

    @property
    def places(self) -> list[Place | None]:
        return [self.place, self.used_at]

    def advice(self, case: Case, value: object) -> str:
        at = f" ({case.where(self.place)})" if self.place else ""
        return f"set {self.name}{at} to {value}"


def stack_of(op: Op) -> Stack:
    """Where to change an operation: for a built-in layer, where it was constructed."""
    return (op.layer.built_at if op.layer and words.is_layers_own(op) else ()) or op.at


def place_of(op: Op) -> Place | None:
    return next(iter(stack_of(op)), None)


def layer_setting(case: Case, layer: Layer, role: str, value: int) -> Setting:
    """Where a layer's input width, output width or table size is set."""
    keyword, position = layer.arguments.get(role, ("", None))
    stack = layer.built_at
    calls = case.project.calls_at(stack[0]) if stack else []
    own = [call for call in calls if layer.kind.startswith(called_name(call) or "?")]
    given = [node for call in own if (node := argument(call, keyword, position)) is not None]
    fallback = f"{f'`{keyword}`' if keyword else 'the size'} of {words.layer(layer)}"
    return _setting(case, stack, given, value, fallback, () if given else _KEYWORDS[role])


def op_setting(case: Case, op: Op, role: str, value: int) -> Setting:
    """Where a size that an operation was given is set."""
    if op.layer is not None and op.layer.built_at and words.is_layers_own(op):
        return layer_setting(case, op.layer, role, value)
    stack = op.layer.built_at if op.library and op.layer and op.layer.built_at else op.at
    hints = _KEYWORDS[role] if op.library else ()
    calls = case.project.calls_at(stack[0]) if stack and not op.library else []
    own: list[ast.expr] = [call for call in calls if called_name(call) == op.name]
    return _setting(case, stack, own, value, f"the {value} given to {words.operation(op)}", hints)


def origin_setting(case: Case, trail: Trail) -> Setting:
    """Where the size at the far end of a trail is set."""
    size, tensor = trail.origin.size, trail.origin.tensor
    if trail.last is not None:
        return op_setting(case, trail.last.op, "makes", size)
    if tensor.layer is not None and tensor.role == "declared":
        return layer_setting(case, tensor.layer, "takes", size)
    stack = (trail.steps[-1].op.at if trail.steps else ()) or case.failure.at
    return _setting(case, stack, [], size, f"the size {size}", ())


def _setting(
    case: Case, stack: Stack, nodes: list[ast.expr], value: int, name: str, hints: tuple[str, ...]
) -> Setting:
    if not stack:
        return Setting(name, None, None)
    reached = list(
        flow.flow(case.project, nodes or case.project.expressions_at(stack[0]), stack[1:])
    )
    hinted = [item for item in reached if item.name in hints]
    constant = flow.constant_equal_to(
        flow.flow(case.project, [item.node for item in hinted]), value
    )
    if constant is None and not hinted:
        constant = flow.constant_equal_to(reached, value)
    if constant is not None and (counting := _counting(case, reached, constant)):
        return Setting(f"`{ast.unparse(counting.node)}`", counting.place, stack[0])
    if constant is not None:
        constant = constant._replace(name=constant.name or (hinted[0].name if hinted else ""))
        return constant_setting(constant, name)._replace(
            used_at=hinted[0].place if hinted else stack[0]
        )
    if hinted:
        return Setting(f"`{hinted[0].name}`", hinted[0].place, stack[0])
    computed = next((item.place for item in reached if item.place != stack[0]), None)
    return Setting(name, stack[0], computed if nodes else None)


def _counting(
    case: Case, reached: list[flow.Reached], constant: flow.Constant
) -> flow.Reached | None:
    """The `len(...)` through which a number was reached. That number sizes the data instead."""
    calls = (item for item in reached if called(item.node) == "len" and not constant.name)
    return next(
        (c for c in calls if constant in flow.constants(flow.flow(case.project, [c.node]))), None
    )


def constant_setting(constant: flow.Constant, unnamed: str = "") -> Setting:
    name = f"`{constant.name}`" if constant.name else unnamed or f"the {constant.value}"
    return Setting(
        f"the {constant.value} in {name}" if constant.in_list and constant.name else name,
        constant.place,
        None,
    )


def constant_places(case: Case, op: Op) -> set[Place]:
    """Where the numbers that an operation's line depends on are set."""
    reached = flow.flow_from(case.project, stack_of(op))
    return {constant.place for constant in flow.constants(reached) if constant.name}


def named_number(case: Case, value: int) -> flow.Constant | None:
    """A constant, option or setting of that value which the failing code depends on."""
    stacks = [case.failure.at[depth:] for depth in range(len(case.failure.at))]
    stacks += [case.batch.feed.built_at] if case.batch.feed else []
    reached = itertools.chain.from_iterable(flow.flow_from(case.project, s) for s in stacks)
    return next((k for k in flow.constants(reached) if k.value == value and k.name), None)


def data_flow(case: Case) -> Iterator[flow.Reached]:
    """What the batch is computed from."""
    feed = case.batch.feed
    if feed is not None and feed.built_at:
        return flow.flow_from(case.project, feed.built_at)
    return flow.flow_from(case.project, entry_stack(case))


def entry_stack(case: Case) -> Stack:
    """The stack from the line that hands the data to the model."""
    if case.batch.given_at:
        return case.batch.given_at
    stack = case.failure.at
    for depth, place in enumerate(stack):
        around = (
            a for top in case.project.expressions_at(place) for a in case.project.ancestors(top)
        )
        names = [node.name for node in around if isinstance(node, ast.FunctionDef)]
        if not {"forward", "call", "__call__"} & set(names):
            return stack[depth:]
    return stack


def data_place(case: Case) -> Place | None:
    """The line that gives samples their shape: a data set's return, or a generator's yield."""
    project = case.project

    def ends_a_sample(node: ast.AST) -> bool:
        parent = project.parent(node)
        function = next(
            (a for a in project.ancestors(node) if isinstance(a, ast.FunctionDef)), None
        )
        returned = isinstance(parent, ast.Return) and getattr(function, "name", "") == "__getitem__"
        return returned or isinstance(parent, ast.Yield)

    reached = list(data_flow(case))
    reshaping = [item for item in reached if called(item.node) in _SHAPERS]
    reshaping = [
        item for item in reshaping if "perm" not in ast.unparse(item.node).replace("permute", "")
    ]
    found = flow.first(reached, ends_a_sample) or next(iter(reshaping), None)
    return found.place if found else None


_SHAPERS = ("reshape", "expand_dims", "squeeze", "unsqueeze", "resize", "transpose", "permute")
_ENCODERS = ("to_categorical", "one_hot", "get_dummies", "eye", "LabelBinarizer", "OneHotEncoder")
_DECODERS = ("imread", "decode_image", "decode_png", "decode_jpeg", "load_img", "read_image")


def data_origin(case: Case, tensor: Tensor) -> Place | None:
    """The best line at which to change the shape of the data."""
    feed = case.batch.feed
    fed = batching_place(case) if feed and feed.kind != "arrays" else None
    entry = entry_stack(case)
    made = (item.place for item in data_flow(case) if item.name and item.place not in entry)
    return (
        data_place(case)
        or key_place(case, tensor)
        or fed
        or next(made, None)
        or definition_of(case, tensor)
    )


def reading_place(case: Case, key: str = "") -> Place | None:
    """The line that reads a sample's file. Inputs are read before the keys that follow them."""
    failure, dataset = case.failure, case.dataset
    readers = {item.place for item in data_flow(case) if _reads_a_file(item.node)}
    ordered = sorted(readers, key=lambda place: place.line)
    if len(ordered) > 1 and key in dataset.keys[1:]:
        return ordered[-1]
    decoder = flow.first_call(data_flow(case), *_DECODERS)
    if dataset.read_at is not None and not (decoder and len(ordered) == 1):
        return dataset.read_at
    if ordered:
        return ordered[0]
    images = [call for call in case.project.calls.get("open", []) if _reads_a_file(call)]
    has_files = failure.files or case.batch.files or any(row.files for row in case.batch.rows)
    opened = next(iter(failure.read_at if has_files else ()), None)
    return opened or (case.project.place(images[0]) if images else None)


def _reads_a_file(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return called(node) in _DECODERS or ast.unparse(node.func).endswith(("Image.open", "np.load"))


def encoder_place(case: Case) -> Place | None:
    """Where the targets are made into one-hot rows."""
    reached = [*case.flow_of(), *data_flow(case)]
    found = flow.first_call(reached, *_ENCODERS)
    found = found or next((item for item in reached if item.name == "label_mode"), None)
    return found.place if found else None


def key_place(case: Case, tensor: Tensor) -> Place | None:
    """Where the user's code fills in a batch's key, such as "labels"."""
    key = re.search(r"'(\w+)'\]$", tensor.source)
    values = case.project.keyed.get(key[1], []) if key else []
    return case.project.place(values[0]) if values else None


def init_place(case: Case) -> Place | None:
    """Where a Flax model is given the example input that sizes its weights."""
    calls = [call for call in case.project.calls.get("init", []) if len(call.args) > 1]
    return case.project.place(calls[0]) if calls else None


def batching_place(case: Case) -> Place | None:
    feed = case.batch.feed
    return next(iter(feed.built_at), None) if feed else None


def collator_place(case: Case) -> Place | None:
    """Where the script chooses its own function for making batches."""
    found = next((i for i in data_flow(case) if i.name in ("collate_fn", "data_collator")), None)
    return found.place if found else None


def chosen_place(case: Case) -> Place | None:
    """The argument of `compile` that chose the failing loss or metric."""
    stack = case.failure.chosen_at
    if not stack or not case.failure.scoring:
        return None
    position = {"loss": 1, "metrics": 3}[case.failure.scoring]
    given = (
        argument(call, case.failure.scoring, position) for call in case.project.calls_at(stack[0])
    )
    return next((case.project.place(node) for node in given if node is not None), stack[0])


def users_line(case: Case, op: Op) -> Place | None:
    """Where the user can change an operation, or choose another, if it is a library's."""
    borrowed = op.library is not None and not words.is_layers_own(op)
    return (chosen_place(case) if borrowed else None) or place_of(op)


def library_note(case: Case, op: Op) -> str | None:
    library = op.library
    if library is None or words.is_layers_own(op):
        return None
    chosen = chosen_place(case) or next(iter(op.at), None)
    by = f"; it was chosen at {case.where(chosen)}" if chosen else ""
    name = f"{library.name} {library.version}".strip()
    return (
        f"{words.operation(op)} is in `{library.function}` of {name} "
        f"({library.at.file}:{library.at.line}){by}"
    )


def definition_of(case: Case, tensor: Tensor) -> Place | None:
    """The nearest other line that an operand is made on."""
    traced = (place_of(t.op) for t in ancestors(tensor) if t.op is not None)
    written = (item.place for item in case.flow_of(tensor))
    return next((p for p in itertools.chain(traced, written) if p and p != case.raised_at), None)
