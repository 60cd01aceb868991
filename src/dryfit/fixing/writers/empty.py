"""Let an empty sample through. None of these drops it, or catches its error."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from dryfit.diagnosis import repairs
from dryfit.fixing.change import Change
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.source.project import argument, called_name

_FROM_LISTS = ("tensor", "as_tensor", "array", "asarray", "FloatTensor", "LongTensor", "Tensor")
_ONE_TOKEN = "an empty sequence may be read as one padding token; if not, leave those samples out"
_ZEROS = "the target of an empty sample is all zeros; if not, leave those samples out"


def allow_empty(repair: repairs.AllowEmpty, code: Code) -> Iterator[Change]:
    for call in code.calls_at(code.case.raised_at, "pack_padded_sequence"):
        if (lengths := argument(call, "lengths", 1)) is not None:
            yield replace(
                Array(code, lengths, "torch").applied("clamp", "min=1"), assumes=_ONE_TOKEN
            )
    yield from list(_with_its_columns(repair, code)) or _early_return(repair, code)


def _with_its_columns(repair: repairs.AllowEmpty, code: Code) -> Iterator[Change]:
    """An empty list of boxes becomes an array of [0], where the others are [n, 4]."""
    case = code.case
    empty = [tensor for tensor in case.inputs if 0 in tensor.shape]
    if case.inputs and (not empty or any(tensor.ndim > 1 for tensor in empty)):
        return
    widths = [field.shape[1] for field in repair.fields if len(field.shape) == 2]
    for node in (item.node for item in case.lines.flow_of()):
        if not isinstance(node, ast.Call) or called_name(node) not in _FROM_LISTS:
            continue
        is_of_a_list = node.args and not isinstance(node.args[0], ast.Call)
        if is_of_a_list and getattr(code.project.parent(node), "attr", "") != "reshape":
            # A wrong width would scramble the values, so it must be one that the samples have.
            yield from (code.after(node, f".reshape(-1, {width})") for width in set(widths))


def _early_return(repair: repairs.AllowEmpty, code: Code) -> Iterator[Change]:
    """A function that makes a target from a sample's objects gives an empty target for none."""
    case = code.case
    if case.failure.stage != "sample" or len(repair.fields) < 2:
        return
    target = repair.fields[-1]
    for place in case.failure.at[:2]:
        function = next((code.scope_of(node) for node in code.nodes_at(place)), None)
        if not isinstance(function, ast.FunctionDef) or function.name.startswith("__"):
            continue
        if any(isinstance(node, ast.Yield) for node in ast.walk(function)):
            continue
        first = function.body[ast.get_docstring(function) is not None]
        np, imported = code.module(first, "numpy")
        zeros = f'\treturn {np}.zeros({target.shape}, "{target.dtype}")'
        for name in [a.arg for a in function.args.args if a.arg != "self"][:2]:
            guard = code.above(first, f"if len({name}) == 0:", zeros) + imported
            yield replace(guard, assumes=_ZEROS)
