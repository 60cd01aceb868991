"""Free the code from one batch size, or keep the short batch away from it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.fixing.change import Change
from dryfit.fixing.writers import calls
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.source.bindings import bindings_of, own_nodes
from dryfit.source.project import called_name

_DROPPING = {"DataLoader": "drop_last", "batch": "drop_remainder", "padded_batch": "drop_remainder"}
_JOINS = {"torch": "cat", "tensorflow": "concat"}
_MOST_SOURCES = 2


def drop_last_batch(repair: repairs.DropLastBatch, code: Code) -> Iterator[Change]:
    for call in code.calls_at(next(iter(repair.loader), None), *_DROPPING):
        yield code.set_keyword(call, _DROPPING[called_name(call)], "True")


def keep_last_batch(repair: repairs.KeepLastBatch, code: Code) -> Iterator[Change]:
    for node in code.nodes_at(repair.at):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):
            name, imported = code.module(node, "math")
            quotient = f"{code.atom(node.left)} / {code.atom(node.right)}"
            yield code.replace(node, f"{name}.ceil({quotient})") + imported
        for word in node.keywords if isinstance(node, ast.Call) else ():
            if word.arg in _DROPPING.values():
                yield code.replace(word.value, "False")


def concatenate(repair: repairs.Concatenate, code: Code) -> Iterator[Change]:
    for call in calls.calls_of(code, repair.op):
        if len(call.args) == 1 and not call.keywords and (origin := code.origin(call.func)):
            name = _JOINS.get(origin.partition(".")[0], "concatenate")
            axis = code.add_argument(call, "0") if name == "concat" else Change()
            yield code.rename(call.func, name) + axis


def fold_into_batch(_: repairs.FoldIntoBatch, code: Code) -> Iterator[Change]:
    """At the top of the loop over a PyTorch loader, so that inputs and targets stay paired."""
    entry = code.nodes_at(code.case.lines.entry)[:1]
    loops = (n for node in entry for n in code.project.ancestors(node) if isinstance(n, ast.For))
    if (loop := next(loops, None)) is None:
        return
    target = loop.target
    if called_name(loop.iter) == "enumerate" and isinstance(target, ast.Tuple):
        target = target.elts[-1]
    names = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
    if len(names) == len(code.case.batch.fields):
        folded = ", ".join(f"{name}.flatten(0, 1)" for name in names)
        yield code.above(loop.body[0], f"{', '.join(names)} = {folded}")


def read_batch_size(repair: repairs.ReadBatchSize, code: Code) -> Iterator[Change]:
    op, batch = repair.op, code.case.batch.size
    for call in calls.calls_of(code, op) or code.calls_at(op.at[0] if op.at else None)[-1:]:
        given = calls.inputs_of(code, call) if op.kind == "reshape" else call.args
        written = [*given[op.kind == "reshape" :], *(word.value for word in call.keywords)]
        listed = next((n.elts for n in written if isinstance(n, (ast.Tuple, ast.List))), written)
        if repair.axis >= len(listed):
            continue
        stated = listed[repair.axis]
        if op.kind == "reshape" and not any(ast.unparse(node) == "-1" for node in listed):
            yield code.replace(stated, "-1")
            continue
        if op.kind == "reshape" and batch in op.inputs[0].shape and isinstance(given[0], ast.Name):
            size, imported = Array.in_model(code, given[0]).size(op.inputs[0].shape.index(batch))
            yield code.replace(stated, size) + imported
            continue
        for node in (stated, *_passed_for(code, stated, repair)):
            for source in _tensors_before(code, node)[:_MOST_SOURCES]:
                size, imported = Array.in_model(code, source).size(0)
                yield code.replace(node, size) + imported


def _passed_for(code: Code, node: ast.expr, repair: repairs.ReadBatchSize) -> Iterator[ast.expr]:
    """A helper that makes a state is told the size by its caller."""
    callers = repair.op.at[1:]
    for value, _, pick in (
        bindings_of(code.project, node, callers) if isinstance(node, ast.Name) else ()
    ):
        is_argument = isinstance(code.project.parent(value), (ast.Call, ast.keyword))
        if is_argument and pick is None and isinstance(value, ast.expr):
            yield value


def _tensors_before(code: Code, node: ast.expr) -> list[ast.Name]:
    """The names that may hold the batch there: a loop's targets, or a function's parameters."""
    scope, line = code.scope_of(node), node.lineno
    loops = [n for n in code.project.ancestors(node) if isinstance(n, ast.For)]
    names = []
    for loop in loops[:1]:
        targets = [n.id for n in ast.walk(loop.target) if isinstance(n, ast.Name)]
        names += targets[called_name(loop.iter) in ("enumerate", "range") :]
    if isinstance(scope, ast.FunctionDef):
        names += [a.arg for a in scope.args.args if a.arg not in ("self", "training", "params")]
    # A batch that is a tuple or a dictionary is taken apart first.
    parts = [
        part.id
        for step in own_nodes(loops[0] if loops else scope)
        if isinstance(step, ast.Assign) and step.lineno < line
        if any(getattr(n, "id", None) in names for n in ast.walk(step.value))
        if isinstance(step.targets[0], ast.Tuple) or isinstance(step.value, ast.Subscript)
        for part in ast.walk(step.targets[0])
        if isinstance(part, ast.Name)
    ]
    uses = {n.id: n for n in own_nodes(scope) if isinstance(n, ast.Name)}
    stated = {getattr(n, "id", None) for n in ast.walk(node)} | {"_"}
    return [uses[n] for n in dict.fromkeys((*parts[:1], *names)) if n in uses and n not in stated]
