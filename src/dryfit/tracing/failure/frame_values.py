"""Look at what the user's frames hold, without evaluating their expressions again."""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FrameType
from typing import Any

from dryfit.evidence.graph import Ids, Op
from dryfit.evidence.plan import timer
from dryfit.evidence.run import Variable
from dryfit.tracing import frames
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.graph import arrays

MISSING = object()
# Given a node and a way to look at its parts, the value that a framework knows it to have had.
Lookup = Callable[[ast.AST, Callable[[ast.AST], Any]], Any]

_MOST_VARIABLES = 200
_MOST_BAD_ROWS = 10_000
_MOST_ENTRIES = 16
_MOST_VALUES = 200_000_000  # a memory-mapped corpus would take minutes


def peek(node: ast.AST, frame: FrameType, otherwise: Lookup | None = None) -> Any:
    """The value of a name, plain attribute or constant subscript; `MISSING` for anything else."""
    look = functools.partial(peek, frame=frame, otherwise=otherwise)
    value = _plain_value(node, frame, look)
    return otherwise(node, look) if value is MISSING and otherwise else value


def _plain_value(node: ast.AST, frame: FrameType, look: Callable[[ast.AST], Any]) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, MISSING))
    if isinstance(node, (ast.List, ast.Tuple)):
        items = [*map(look, node.elts)]
        return MISSING if any(item is MISSING for item in items) else items
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = look(node.operand)
        return -value if type(value) is int else MISSING
    if isinstance(node, ast.Attribute):
        value = inspect.getattr_static(look(node.value), node.attr, MISSING)
        return MISSING if hasattr(type(value), "__get__") else value
    if isinstance(node, ast.Subscript):
        return _item(look(node.value), look(node.slice))
    return MISSING


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, dict) and type(key) in (str, int):
        return dict.get(container, key, MISSING)
    if type(container) in (list, tuple) and type(key) is int and abs(key) < len(container):
        return container[key]
    return MISSING


def running_frames() -> list[FrameType]:
    return [frame for frame, _ in frames.callers()]


def arrays_in_scope() -> list[Any]:
    return [array for _, array in named_arrays()]


def named_arrays(stack: Iterable[FrameType] | None = None) -> list[tuple[str, Any]]:
    """Those that the user's frames can see, among the running ones unless others are given."""
    stack = running_frames() if stack is None else stack
    own = (f for f in stack if frames.owner_of(f.f_code.co_filename) == "user")
    return [found for f in own for found in _arrays(dict(f.f_globals) | dict(f.f_locals))]


def variables(stack: Iterable[FrameType], op: Op | None, seconds: float) -> tuple[Variable, ...]:
    """The arrays in the user's frames, with their rows that break the limit of `op`.

    Each list and indexable data set is read too, as a loader would, for up to `seconds`.
    """
    found: dict[int, Variable] = {}
    for frame in stack:
        if frames.owner_of(frame.f_code.co_filename) == "user":
            names = dict(frame.f_globals) | dict(frame.f_locals)
            for name, array in _arrays(names):
                if id(array) not in found and len(found) < _MOST_VARIABLES:
                    found[id(array)] = describe(name, array, op)
            for name, value in names.items() if op and op.attrs.has_limit and seconds else ():
                if op and id(value) not in found and _is_data_set(value):
                    found[id(value)] = _search(name, value, op, timer(seconds))
    return tuple(found.values())


def describe(name: str, array: Any, op: Op | None) -> Variable:
    shape, dtype = arrays.shape_of(array), arrays.dtype_of(array)
    if (
        op is None
        or not op.attrs.has_limit
        or not 0 < len(shape) <= 4
        or math.prod(shape) > _MOST_VALUES
    ):
        return Variable(name, shape, dtype)
    limit, allowed = op.attrs.limit, op.attrs.allowed
    ids = arrays.ids_of(array)
    if ids is None or not ids.outside(limit, allowed):
        return Variable(name, shape, dtype)
    values = arrays.values_of(array)
    rows = arrays.bad_rows(array, limit, allowed)[:_MOST_BAD_ROWS]
    ranges: list[tuple[int, Ids]] = [(row, arrays.ids_of(values[row]) or ids) for row in rows]
    return Variable(name, shape, dtype, tuple(ranges), len(rows) < _MOST_BAD_ROWS)


def _is_data_set(value: Any) -> bool:
    if type(value) is list:
        return len(value) > _MOST_ENTRIES
    getter = getattr(type(value), "__getitem__", None)
    own = frames.is_users(getter) or type(value).__module__ == "datasets.arrow_dataset"
    return own and hasattr(type(value), "__len__")


def _search(name: str, samples: Any, op: Op, is_late: Callable[[], bool]) -> Variable:
    limit, allowed = op.attrs.limit, op.attrs.allowed
    rank = len(op.id_input.shape) - 1
    describer, bad = Describer(), []
    try:
        count = len(samples)
        for index in range(count):
            fields = [f for f in describer.fields(samples[index]) if len(f.shape) == rank]
            bad += [(index, f.ids) for f in fields if f.ids and f.ids.outside(limit, allowed)][:1]
            if is_late() or len(bad) >= _MOST_BAD_ROWS:
                return Variable(name, (count,), "", tuple(bad), complete=False)
    except Exception:  # it was no data set after all
        return Variable(name, (), "")
    return Variable(name, (count,), "", tuple(bad))


def _arrays(names: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in names.items():
        is_small = type(value) in (dict, tuple) and len(value) <= _MOST_ENTRIES
        if arrays.is_array(value) or (is_small and name[:2] != "__"):
            for key, leaf in arrays.leaves(value, name, _is_closed):
                if arrays.is_array(leaf) and not frames.is_of_users_class(leaf):
                    yield key, leaf


def _is_closed(value: Any) -> bool:
    """To read any other container runs its code, which may raise, as a lazy configuration does."""
    return type(value) not in (dict, tuple, list)
