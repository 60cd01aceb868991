"""Cut out of a jitted step the part that depends on no weight. Its shapes are all fixed."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import jax

from dryfit.evidence.attributes import Lookup
from dryfit.evidence.graph import Op, Tensor
from dryfit.frameworks.jax import private, translate
from dryfit.frameworks.jax.replay import is_key
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.batch_tests import TracedCall
from dryfit.tracing.policy.data_graph import DataGraph, IdUse, Value

Known = list[Value | None]  # None for an array that depends on weights or on chance

_CALLS = ("jit", "pjit", "closed_call", "core_call", "checkpoint", "remat2")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def traced_call(
    jitted: Any, args: Any, kwargs: Any, data: Any, *, has_statics: bool = False
) -> TracedCall:
    """JAX keeps what it has traced, so a step that is also computed is traced only once."""

    def leaves() -> list[Any]:
        return _with_axes(jax.tree_util.tree_leaves((args, kwargs)))

    def cut() -> DataGraph | None:
        try:
            program = jitted.trace(*args, **kwargs).jaxpr
        except Exception:  # the step is then computed, and raises it again
            return None
        return _cut(program, leaves(), {id(leaf) for leaf in jax.tree_util.tree_leaves(data)})

    def options() -> Hashable:
        """One function may train several models."""
        flat, layout = jax.tree_util.tree_flatten((args, kwargs))
        numbers = (float,) if has_statics else (float, int)
        return layout, *(() if type(a) in numbers else getattr(a, "shape", a) for a in flat)

    return TracedCall(data, leaves, cut, options)


def _with_axes(leaves: Sequence[Any]) -> list[Any]:
    """Unlike a scalar, these cannot be static, so each has its variable in the program."""
    return [leaf for leaf in leaves if arrays.is_array(leaf) and leaf.shape]


def _cut(program: Any, leaves: Sequence[Any], batch: Collection[int]) -> DataGraph | None:
    graph = DataGraph(compile=jax.jit)
    variables = [v for v in program.jaxpr.invars if getattr(v.aval, "shape", ())]
    if [variable.aval.shape for variable in variables] != [leaf.shape for leaf in leaves]:
        return None
    given = {
        variable: graph.argument(position)
        for position, (variable, leaf) in enumerate(zip(variables, leaves, strict=True))
        if id(leaf) in batch or ("int" in arrays.dtype_of(leaf) and not is_key(leaf))
    }
    _add_all(graph, program, [given.get(variable) for variable in program.jaxpr.invars])
    return graph


def _add_all(graph: DataGraph, closed: Any, given: Known, *, notes: bool = True) -> Known:
    program = getattr(closed, "jaxpr", closed)
    values = dict(zip(program.invars, given, strict=True))
    for variable, constant in zip(program.constvars, getattr(closed, "consts", ()), strict=False):
        values[variable] = _constant(graph, constant)

    def value_of(atom: Any) -> Value | None:
        return _constant(graph, atom.val) if hasattr(atom, "val") else values.get(atom)

    for equation in program.eqns:
        graph.size += 1
        made = _add(graph, equation, [*map(value_of, equation.invars)], notes=notes)
        values.update(zip(equation.outvars, made, strict=False))
    return [*map(value_of, program.outvars)]


def _add(graph: DataGraph, equation: Any, given: Known, *, notes: bool) -> Sequence[Value | None]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS or name.startswith(("custom_jvp_call", "custom_vjp_call")):
        is_lookup = params.get("name", "").strip("_") in translate.LOOKUPS
        if is_lookup and notes:
            _note_function(graph, equation, given)
        inner = params.get("jaxpr") or params.get("call_jaxpr")
        return _add_all(graph, inner, given, notes=notes and not is_lookup) if inner else []
    known = [value for value in given if value is not None]
    if notes and name == "gather":
        _note_indexing(graph, equation, given)
    if notes and name in _COMPARISONS and not any(map(_is_zero, equation.invars)):
        graph.compared.update(value.node for value in known)
    if len(known) < len(given) or equation.effects or "callback" in name:
        return []
    return graph.add(
        functools.partial(private.run_equation, equation), known, len(equation.outvars)
    )


def _note_function(graph: DataGraph, equation: Any, given: Known) -> None:
    """`take`, `take_along_axis` or `one_hot`. To clip is to allow any id on purpose."""
    name = equation.params["name"].strip("_")
    inputs, outputs = ([a.aval for a in atoms] for atoms in (equation.invars, equation.outvars))
    at = int(name != "one_hot")
    inner = private.inner_program(equation.params).eqns
    modes = [e.params["mode"].name for e in inner if e.primitive.name == "gather"]
    if len(given) <= at or (ids := given[at]) is None or (at and modes in ([], ["CLIP"])):
        return
    call = translate.function_call(name, inputs, outputs)
    if call is not None and call.attrs.has_limit:
        graph.id_uses.append(_use(equation, name, ids, inputs[at].shape, call.attrs))


def _note_indexing(graph: DataGraph, equation: Any, given: Known) -> None:
    """`table[ids]`. Any other mode says what is to become of ids that are out of range."""
    table, shape = (atom.aval.shape for atom in equation.invars)
    params, ids = equation.params, given[1]
    if ids is None or params["mode"].name != "PROMISE_IN_BOUNDS":
        return
    for column, axis in enumerate(params["dimension_numbers"].start_index_map):
        if params["slice_sizes"][axis] == 1:
            own = graph.add(functools.partial(_column, column), [ids], 1)[0]
            attrs = Lookup(limit=table[axis], table_axis=axis, makes=None if axis else -1)
            graph.id_uses.append(_use(equation, "indexing", own, shape[:-1], attrs))


def _use(equation: Any, name: str, ids: Value, shape: Any, attrs: Any) -> IdUse:
    at = frames.users_places(private.lines_behind(equation))
    op = Op(name, "lookup", (Tensor(tuple(shape), "int32", fed=True),), attrs, at)
    return IdUse(ids, tuple(shape), attrs.limit, op if at else None)


def _constant(graph: DataGraph, value: Any) -> Value:
    return graph.constant(lambda: value)


def _is_zero(atom: Any) -> bool:
    return hasattr(atom, "val") and not atom.aval.shape and bool(atom.val == 0)


def _column(column: int, given: list[Any]) -> list[Any]:
    return [given[0][..., column]]
