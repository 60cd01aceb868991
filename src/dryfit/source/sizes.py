"""Find where the user's code sets a size."""

from __future__ import annotations

import ast
from typing import NamedTuple

from dryfit.evidence.graph import Layer, Op, Place, Stack
from dryfit.source import flow
from dryfit.source.flow import Constant, Reached
from dryfit.source.project import Project, argument, called_name

# What libraries call these sizes, for layers that the user's code does not build itself.
_KEYWORDS = {
    "makes": ("num_labels", "num_classes", "n_classes", "classes", "out_features", "output_dim"),
    "limit": ("vocab_size", "num_embeddings", "max_position_embeddings", "n_positions"),
    "stride": (),
    "takes": ("num_channels", "in_channels", "in_chans", "input_size", "input_shape"),
}


class Setting(NamedTuple):
    """Where a size is set. `used_at` is the line of the layer that takes it."""

    name: str  # what to call it in advice; empty if the code gives it no name
    place: Place | None = None
    used_at: Place | None = None

    def or_called(self, name: str) -> Setting:
        return self._replace(name=self.name or name)


def of_constant(constant: Constant, used_at: Place | None = None) -> Setting:
    item = f"the {constant.value} in " if constant.in_list else ""
    return Setting(constant.name and f"{item}`{constant.name}`", constant.place, used_at)


def of_layer(project: Project, layer: Layer, role: str, value: int) -> Setting:
    """Where a layer's input width, output width or table size is set."""
    keyword, position = layer.arguments.get(role, ("", None))
    calls = project.calls_at(layer.built_at[0]) if layer.built_at else []
    own = [call for call in calls if layer.kind.startswith(called_name(call) or "?")]
    given = [node for call in own if (node := argument(call, keyword, position)) is not None]
    return find(project, layer.built_at, value, given, () if given else _KEYWORDS[role])


def of_op(project: Project, op: Op, role: str, value: int) -> Setting:
    """Where a size that was given to a function is set."""
    if op.library is not None:
        stack = (op.layer.built_at if op.layer else ()) or op.at
        return find(project, stack, value, [], _KEYWORDS[role])
    calls = project.calls_at(op.at[0]) if op.at else []
    return find(project, op.at, value, [call for call in calls if called_name(call) == op.name])


def find(
    project: Project, stack: Stack, value: int, nodes: list[ast.expr], hints: tuple[str, ...] = ()
) -> Setting:
    """Search back from `nodes`, or else from the stack's line. Names in `hints` are preferred."""
    if not stack:
        return Setting("")
    reached = list(flow.flow(project, nodes or project.expressions_at(stack[0]), stack[1:]))
    hinted = [item for item in reached if item.name in hints]
    searched = flow.flow(project, [item.node for item in hinted]) if hinted else reached
    hint, hint_at = (hinted[0].name, hinted[0].place) if hinted else ("", stack[0])
    if constant := flow.constant_equal_to(searched, value):
        if length := _length_call(project, reached, constant):
            return Setting(f"`{ast.unparse(length.node)}`", length.place, stack[0])
        return of_constant(constant._replace(name=constant.name or hint), hint_at)
    if hinted:
        return Setting(f"`{hint}`", hint_at, stack[0])
    computed = next((item.place for item in reached if item.place != stack[0]), None)
    return Setting("", stack[0], computed if nodes else None)


def _length_call(project: Project, reached: list[Reached], constant: Constant) -> Reached | None:
    """The `len(...)` through which a number was reached. That number sizes the data instead."""
    calls = (item for item in reached if called_name(item.node) == "len" and not constant.name)
    return next(
        (c for c in calls if constant in flow.constants(flow.flow(project, [c.node]))), None
    )


def division_by(project: Project, divisor: int) -> tuple[Constant, Place] | None:
    """The constant by which the user's code divides something, and the line of the division."""
    found = []
    for node in project.nodes() if divisor > 1 else ():
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.FloorDiv, ast.Div)):
            if constant := flow.constant_equal_to(flow.flow(project, [node.right]), divisor):
                found.append((isinstance(node.op, ast.FloorDiv), constant, project.place(node)))
    best = max(found, key=lambda item: (bool(item[1].name), item[0]), default=None)
    return best[1:] if best else None
