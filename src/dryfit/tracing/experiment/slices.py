"""Give a loop that cuts its own batches out of arrays the rows of dryfit's choosing."""

from __future__ import annotations

import ast
import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dryfit.evidence.data import Row
from dryfit.tracing import frames
from dryfit.tracing.data.sources import Item, Source, mapped
from dryfit.tracing.experiment.loops import Loop, copy_of, loops_around, names_in
from dryfit.tracing.failure import frame_values
from dryfit.tracing.failure.error_notes import chain, joined_frames
from dryfit.tracing.graph import arrays

_FEWEST_ROWS = 16
_MOST_VALUES = 200_000_000


class SlicedLoop(NamedTuple):
    source: Source
    length: int
    failing: list[int]  # the rows of the batch that failed
    rerun: Callable[[Any], object]


def sliced_loop(error: BaseException) -> SlicedLoop | None:
    """The innermost loop whose batch is found, by its values, in the arrays of the script."""
    stack = joined_frames(list(chain(error)))
    own = [(f, line) for f, line, _ in stack if frames.owner_of(f.f_code.co_filename) == "user"]
    around = [loop for frame, line in own for loop in loops_around(frame, line)]
    # An array that a loop makes, as by shuffling, does not have the rows in the owner's order.
    made = names_in((n for loop in around for n in (loop.target, *loop.body)), ast.Store)
    named = frame_values.named_arrays(frame for frame, _ in own[::-1])
    wholes = {name: array for name, array in named[::-1] if name.partition("[")[0] not in made}
    for loop in around:
        with suppress(Exception):  # the script's values may be anything
            if found := _with_rows(loop, dict(_cuts(loop)), wholes):
                return found
    return None


def _cuts(loop: Loop) -> Iterator[tuple[str, Any]]:
    """What the loop's own variables hold, and each selection of rows in its body."""
    for name in sorted(names_in([loop.target], ast.Store)):
        yield name, loop.frame.f_locals.get(name)
    for node in (node for statement in loop.body for node in ast.walk(statement)):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            if arrays.is_array(frame_values.peek(node.value, loop.frame)):
                with suppress(Exception):
                    yield ast.unparse(node), loop.value_of(node)


def _with_rows(loop: Loop, cuts: dict[str, Any], wholes: dict[str, Any]) -> SlicedLoop | None:
    parts = [part for part in arrays.arrays_in(cuts) if arrays.shape_of(part)]
    for widest in sorted(parts, key=lambda part: -math.prod(part.shape[1:])):
        for whole in _like(widest, wholes).values():
            places = {hash(row.tobytes()): n for n, row in enumerate(whole)}
            rows = [places.get(hash(row.tobytes()), -1) for row in _as_numpy(widest)]
            if min(rows) >= 0:
                homes = {id(p): home for p in parts if (home := _home(p, wholes, rows, len(whole)))}
                return _sliced(loop, cuts, homes, rows)
    return None


def _like(part: Any, wholes: dict[str, Any]) -> dict[str, Any]:
    """The arrays that a batch may be a part of."""
    shape, found = arrays.shape_of(part), {}
    for name, whole in wholes.items():
        own = arrays.shape_of(whole)
        if own and own[1:] == shape[1:] and own[0] >= max(2 * shape[0], _FEWEST_ROWS):
            if math.prod(own) <= _MOST_VALUES:
                with suppress(Exception):
                    found[name] = _as_numpy(whole).astype(_as_numpy(part).dtype, copy=False)
    return found


def _home(
    part: Any, wholes: dict[str, Any], rows: list[int], length: int
) -> tuple[str, Any] | None:
    alike = (pair for pair in _like(part, wholes).items() if len(pair[1]) == length)
    return next((p for p in alike if p[1][rows].tobytes() == _as_numpy(part).tobytes()), None)


def _sliced(
    loop: Loop, cuts: dict[str, Any], homes: dict[int, tuple[str, Any]], rows: list[int]
) -> SlicedLoop:
    columns, numpy = dict(homes.values()), sys.modules["numpy"]
    cuts = {
        text: cut for text, cut in cuts.items() if homes.keys() & {*map(id, arrays.arrays_in(cut))}
    }
    names = {text: text if text.isidentifier() else f"_cut{n}" for n, text in enumerate(cuts)}
    target = ast.Tuple([ast.Name(name, ast.Store()) for name in names.values()], ast.Store())
    body = [_Renaming(names).visit(copy_of(statement)) for statement in loop.body]
    given: list[Any] = []
    turn = dataclasses.replace(loop, target=target, body=body).on(given)
    length = len(next(iter(columns.values())))

    def read(positions: Sequence[int]) -> Iterator[Item]:
        for at in positions:
            yield Item(Row(at, (), ()), {name: whole[at] for name, whole in columns.items()})

    def collate(samples: list[Any]) -> Any:
        def refilled(part: Any) -> Any:
            if id(part) not in homes:
                return part
            return _as_kind_of(part, numpy.stack([row[homes[id(part)][0]] for row in samples]))

        return mapped(refilled, [*cuts.values()])

    def rerun(batch: Any) -> object:
        given[:] = [batch]
        return turn()

    return SlicedLoop(Source(read, collate, lambda: [*range(length)]), length, rows, rerun)


class _Renaming(ast.NodeTransformer):
    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        name = self._names.get(ast.unparse(node)) if isinstance(node.ctx, ast.Load) else None
        renamed = ast.Name(name, ast.Load()) if name else self.generic_visit(node)
        return ast.copy_location(renamed, node)


def _as_numpy(array: Any) -> Any:
    return sys.modules["numpy"].asarray(array.detach().cpu() if hasattr(array, "cpu") else array)


def _as_kind_of(model: Any, values: Any) -> Any:
    library = type(model).__module__.partition(".")[0]
    if library == "torch":
        return sys.modules["torch"].as_tensor(values).to(model.device)
    if library == "tensorflow":
        return sys.modules["tensorflow"].convert_to_tensor(values)
    return sys.modules["jax"].numpy.asarray(values) if library.startswith("jax") else values
