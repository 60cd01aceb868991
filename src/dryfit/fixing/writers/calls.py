"""Find the expression that carried out a traced operation, and its operands."""

from __future__ import annotations

import ast
import re

from dryfit.evidence.graph import Layer, Op
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.source.project import called_name

_OPERATORS: dict[type, str] = {
    ast.Add: "add radd iadd addv2",
    ast.Sub: "sub subtract rsub isub",
    ast.Mult: "mul multiply rmul imul",
    ast.Div: "div divide truediv truedivide realdiv",
    ast.MatMult: "matmul dotgeneral",
    ast.Eq: "eq equal",
}
_SYNONYMS = (
    {"view", "reshape"},
    {"stack", "pack", "array", "asarray"},
    {"concat", "concatv2", "concatenate"},
)
_SCORES = re.compile(r"loss|crit|entropy|cost|objective|mse|bce|nll", re.IGNORECASE)
_KERAS_NAMES = (("pooling", "pool"), ("average", "avg"), ("convolution", "conv"))


def calls_of(code: Code, op: Op) -> list[ast.Call]:
    """The calls on its line that bear its name."""
    names = {_plain(op.name)}
    names = names.union(*(same for same in _SYNONYMS if names & same))
    calls = code.calls_at(op.at[0]) if op.at else []
    return [call for call in calls if _plain(called_name(call)) in names]


def constructors_of(code: Code, layer: Layer) -> list[ast.Call]:
    calls = code.calls_at(layer.built_at[0]) if layer.built_at else []
    return [call for call in calls if _plain(called_name(call)) == _plain(layer.kind)]


def inputs_of(code: Code, call: ast.Call) -> list[ast.expr]:
    """Its positional arguments, after the array whose method it is."""
    function = call.func
    if isinstance(function, ast.Attribute) and not code.origin(function):
        return [function.value, *call.args]
    return call.args


def operands_of(code: Code, op: Op, index: int, text: str | None = None) -> list[ast.expr]:
    """What may be one input of an operation. Several are left where its line is unclear."""
    lists = _operand_lists(code, op)
    found = [nodes[index] for nodes in lists if index < len(nodes)]
    found = [node for node in found if not isinstance(node, (ast.Constant, ast.Starred))]
    if not text:
        return found
    nodes = (*found, *code.nodes_at(op.at[0] if op.at else None))
    return [node for node in nodes if text in (ast.unparse(node), code.text(node))][:1]


def _operand_lists(code: Code, op: Op) -> list[list[ast.expr]]:
    nodes = code.nodes_at(op.at[0] if op.at else None)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    if op.kind == "loss":
        scoring = (c for c in calls if _SCORES.search(ast.unparse(c.func)) and len(c.args) > 1)
        return [_prediction_first(code, call) for call in scoring]
    if op.layer is not None and op.is_built_in:
        return _layer_inputs(code, op.layer, calls)
    if op.kind == "index":
        return [[node.value] for node in nodes if isinstance(node, ast.Subscript)][:1]
    named = [inputs_of(code, call) for call in calls_of(code, op)]
    if op.kind == "join":
        return [
            given[0].elts
            for given in named
            if given and isinstance(given[0], (ast.List, ast.Tuple))
        ]
    return named + [pair for node in nodes if (pair := _sides(node, _plain(op.name)))]


def _layer_inputs(code: Code, layer: Layer, calls: list[ast.Call]) -> list[list[ast.expr]]:
    built, name = constructors_of(code, layer), layer.name.rpartition(".")[2]
    own = [call for call in calls if call.func in built or called_name(call) == name]
    return [call.args for call in own]


def _prediction_first(code: Code, call: ast.Call) -> list[ast.expr]:
    is_reversed = Array.in_model(code, call).library in ("keras", "tensorflow")
    return call.args[1::-1] if is_reversed else call.args[:2]


def _sides(node: ast.expr, name: str) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        operator: ast.AST = node.op
        sides = [node.left, node.right]
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        operator, sides = node.ops[0], [node.left, *node.comparators]
    else:
        return []
    is_plain = not any(isinstance(side, ast.Constant) for side in sides)
    return sides if is_plain and name in _OPERATORS.get(type(operator), "").split() else []


def _plain(name: str) -> str:
    name = name.lower().replace("_", "").removeprefix("reduce")
    for long, short in _KERAS_NAMES:
        name = name.replace(long, short)
    return name
