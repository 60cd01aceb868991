"""Every private part of JAX that dryfit relies on."""

from __future__ import annotations

from typing import Any

from jax._src import traceback_util
from jax._src.core import DebugInfo, Jaxpr, Primitive, Tracer, Var, eval_jaxpr

__all__ = ["Primitive", "Tracer", "traceback_util"]

TRACEBACK_FILTER = "filter_traceback"


def primal_of(value: Any) -> Any:
    """The value under the tracers that differentiation has put around it."""
    while isinstance(value, Tracer) and type(value).__name__ in ("JVPTracer", "LinearizeTracer"):
        value = value.primal
    return value


def inner_program(params: dict[str, Any]) -> Any:
    """The jaxpr of a call-like primitive, or None."""
    closed = params.get("jaxpr") or params.get("call_jaxpr")
    return getattr(closed, "jaxpr", closed)


def run_equation(equation: Any, inputs: list[Any]) -> list[Any]:
    """Evaluate one equation of a jaxpr, as a program of its own."""
    variables = [Var(atom.aval) for atom in equation.invars]
    alone = equation.replace(invars=variables)
    debug = DebugInfo("dryfit", "one equation", None, None)
    return list(
        eval_jaxpr(Jaxpr((), variables, alone.outvars, [alone], debug_info=debug), (), *inputs)
    )


def lines_behind(equation: Any) -> list[tuple[str, int]]:
    """The files and lines that were running when it was traced, innermost first."""
    traceback = equation.source_info.traceback
    return [(frame.file_name, frame.line_num) for frame in traceback.frames] if traceback else []
