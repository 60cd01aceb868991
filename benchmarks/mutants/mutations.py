"""The small mistakes that are planted in a correct program. None of them looks at dryfit."""

import ast
import itertools
import re
from typing import NamedTuple

COMMAND_LINE = "<command line>"
SETTINGS = (".yaml", ".yml", ".json", ".toml")
AXIS_KEYWORDS = {"dim", "axis", "start_dim"}
TAKE_AXES = set("mean sum max cat concat concatenate stack squeeze unsqueeze flatten".split())
MOVE_AXES = set("transpose permute swapaxes t".split())
CHANGE_AXES = MOVE_AXES | set("squeeze unsqueeze flatten".split())
# Changing these crashes nothing, so trying them only takes time.
HARMLESS = re.compile(
    r"epoch|seed|interval|worker|patience|iter|steps|print|range\(|shuffle|inplace|bias|exist_ok"
    r"|download|train=|required|pin_memory|verbos|plt\.|nrow|normalize|store_true",
    re.IGNORECASE,
)


class Mutation(NamedTuple):
    kind: str
    file: str
    start: int  # in characters; on the command line, the argument's position
    end: int
    text: str
    lines: list[int]  # its own line, and the first of the call that it stands in


def other_size(size, rng):
    return rng.choice([size + 1, size * 2, size + max(size // 4, 1), max(size // 2, 1)])


def in_arguments(arguments, rng):
    for at, word in enumerate(arguments):
        if word.isdecimal() and int(word) > 1 and not HARMLESS.search(arguments[at - 1]):
            yield Mutation("setting", COMMAND_LINE, at, at, str(other_size(int(word), rng)), [])


def in_settings(file, text, rng):
    for match in re.finditer(r"(?<=[\s\[])\d+(?=[\s,\]}]|$)", text):
        if int(match[0]) > 1 and not HARMLESS.search(text[: match.start()].rpartition("\n")[2]):
            line, new = text.count("\n", 0, match.start()) + 1, other_size(int(match[0]), rng)
            yield Mutation("setting", file, *match.span(), str(new), [line])


def in_python(file, text, ran, rng):
    """Only statements that ran are changed."""
    tree, lines = ast.parse(text), text.split("\n")
    starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def around(node):
        while node in parents:
            yield (node := parents[node])

    def offset(line, byte):
        return starts[line - 1] + len(lines[line - 1].encode()[:byte].decode())

    for node in (node for node in ast.walk(tree) if isinstance(node, ast.expr)):
        outer = list(around(node))
        statement = next(found for found in outer if isinstance(found, ast.stmt))
        is_text = any(isinstance(found, ast.JoinedStr) for found in outer)
        if is_text or not {node.lineno, statement.lineno} & ran:
            continue
        if HARMLESS.search(_role(node, outer)):
            continue
        call = next((found for found in outer if isinstance(found, ast.Call)), node)
        span = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
        own = sorted({node.lineno, node.end_lineno, call.lineno})
        for kind, new in _changes(node, outer, text, rng):
            yield Mutation(kind, file, *span, new, own)


def _role(node, outer):
    """The keyword, function, option or variable that a constant is given to."""
    if not isinstance(node, ast.Constant):
        return ""
    call = next((found for found in outer if isinstance(found, ast.Call)), None)
    option = call.args[:1] if _called(call) == "add_argument" else []
    given_to = [*getattr(outer[0], "targets", ()), *option, *([call.func] if call else [])]
    return f"{getattr(outer[0], 'arg', '')}= " + " ".join(f"{ast.unparse(n)}(" for n in given_to)


def _changes(node, outer, text, rng):
    parent, name = outer[0], _called(node)
    if isinstance(node, ast.Constant) and isinstance(parent, ast.UnaryOp):
        return
    value = _number(node)
    is_axis = getattr(parent, "arg", "") in AXIS_KEYWORDS or _called(parent) in TAKE_AXES
    if value is not None and is_axis:
        yield "axis", str(rng.choice([axis for axis in (0, 1, -1) if axis != value]))
    elif value is not None and value > 1 and _called(parent) not in MOVE_AXES:
        if not isinstance(parent, (ast.Subscript, ast.Compare)) and _called(parent) != "size":
            is_named = isinstance(parent, (ast.Assign, ast.AnnAssign, ast.arguments, ast.Dict))
            is_named |= getattr(parent, "arg", "") == "default"
            yield "setting" if is_named else "size", str(other_size(value, rng))
    elif isinstance(parent, ast.keyword) and type(getattr(node, "value", None)) is bool:
        yield "flag", str(not node.value)
    elif getattr(node, "attr", "") == "T":
        yield "dropped", ast.get_source_segment(text, node.value)
    elif name in CHANGE_AXES and isinstance(node.func, ast.Attribute):
        is_function = ast.unparse(node.func.value) in ("torch", "np", "jnp", "tf", "ops")
        yield "dropped", f"({ast.unparse(node.args[0] if is_function else node.func.value)})"
    elif _is_first_of_a_sample(node, outer):
        method = next(found for found in outer if isinstance(found, ast.FunctionDef))
        own, index = ast.unparse(node), method.args.args[1].arg
        yield "odd sample", f"({own})[..., 1:] if {index} == 5 else {own}"


def _is_first_of_a_sample(node, outer):
    is_first = isinstance(outer[0], ast.Tuple) and outer[0].elts[0] is node
    method = next((found.name for found in outer if isinstance(found, ast.FunctionDef)), "")
    return is_first and isinstance(outer[1], ast.Return) and method == "__getitem__"


def _called(node):
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _number(node):
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (value := _number(node.operand)) is None else -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def by_turns(mutations, rng):
    """In random order, but one of each kind in turn, since most numbers are sizes."""
    rng.shuffle(mutations)
    kinds = sorted({mutation.kind for mutation in mutations})
    queues = [[mutation for mutation in mutations if mutation.kind == kind] for kind in kinds]
    return [mutation for row in itertools.zip_longest(*queues) for mutation in row if mutation]
