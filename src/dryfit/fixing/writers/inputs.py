"""Make a model's declared input and its data agree."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.evidence.graph import ANY, Shape
from dryfit.fixing.change import Change
from dryfit.fixing.writers.code import Code
from dryfit.fixing.writers.sites import fed_to, keras_calls, name_for, value_of
from dryfit.source import flow
from dryfit.source.project import argument, called_name

_USUAL_BATCH = 32  # what `fit` takes for arrays
_BATCH_NAME = re.compile(r"batch(_?size)?", re.IGNORECASE)
# Calls that choose a size themselves unless they are told it, with the keyword and its position.
_SIZERS = {
    "length": {"pad_sequences": ("maxlen", 1), "TextVectorization": ("output_sequence_length", 5)},
    "classes": {"to_categorical": ("num_classes", 1), "one_hot": ("num_classes", 1)},
    "grid": {
        "image_dataset_from_directory": ("image_size", 6),
        "flow_from_directory": ("target_size", 1),
        "flow_from_dataframe": ("target_size", 5),
        "load_img": ("target_size", 2),
    },
}


def declare_input(repair: repairs.DeclareInput, code: Code) -> Iterator[Change]:
    for call in code.calls_at(next(iter(repair.layer.built_at), None)):
        if (given := _declared_by(call)) is not None:
            yield _with_sizes(code, given, repair.old, repair.new)


def initialise_on(repair: repairs.InitialiseOn, code: Code) -> Iterator[Change]:
    inits = code.calls_at(code.case.lines.init, "init")
    for item in flow.flow(code.project, [node for call in inits for node in call.args[1:2]]):
        if isinstance(item.node, ast.Call) and called_name(item.node) in ("ones", "zeros", "empty"):
            given = value_of(code, item.node.args[0])
            old = tuple(
                getattr(value_of(code, n), "value", ANY) for n in getattr(given, "elts", ())
            )
            yield _with_sizes(code, given, old, (*(old[:1] or [1]), *repair.sample))


def declared_grid(code: Code, node: ast.expr) -> str | None:
    """The height and width that a Keras `Input` states, as they can be written at a node."""
    named = code.project.calls.items()
    for call in (c for name, calls in named if name[:1].isupper() for c in calls):
        written = getattr((given := _declared_by(call)) and value_of(code, given), "elts", [])
        sizes = [getattr(value_of(code, size), "value", None) for size in written]
        if len(sizes) == 3 and all(type(size) is int for size in sizes[:2]):
            at = code.project.place(written[0])
            return f"({', '.join(name_for(code, size or 0, at, node) for size in sizes[:2])})"
    return None


def batch_dataset(_: repairs.BatchDataset, code: Code) -> Iterator[Change]:
    for call in keras_calls(code):
        if (fed := fed_to(code, call)) is not None:
            dataset = value_of(code, fed)
            size = next(_batch_sizes(code, dataset), _USUAL_BATCH)
            yield code.replace(dataset, f"{code.atom(dataset)}.batch({size})")


def state_size(repair: repairs.StateSize, code: Code) -> Iterator[Change]:
    lines = code.case.lines
    fed = [node for call in keras_calls(code) if (node := fed_to(code, call))]
    reached = (*flow.flow(code.project, fed), *lines.flow_of(), *lines.data_flow)
    for call in dict.fromkeys(item.node for item in reached):
        option = _SIZERS[repair.kind].get(called_name(call))
        if isinstance(call, ast.Call) and option and argument(call, *option) is None:
            sizes = [name_for(code, size, repair.declared_at, call) for size in repair.size]
            text = f"({', '.join(sizes)})" if sizes[1:] else sizes[0]
            yield code.add_argument(call, f"{option[0]}={text}")


def _declared_by(call: ast.Call) -> ast.expr | None:
    is_input = called_name(call) in ("Input", "InputLayer")
    return (argument(call, "shape", 0) if is_input else None) or argument(call, "input_shape")


def _with_sizes(code: Code, given: ast.expr, old: Shape, new: Shape) -> Change:
    """A size that stays keeps its name, and one that changes is changed where it is set."""
    shape = value_of(code, given)
    if not isinstance(shape, (ast.Tuple, ast.List)) or len(shape.elts) != len(old):
        return code.replace(given, str(new))
    if len(old) == len(new) and sorted(old) != sorted(new):
        rows = zip(shape.elts, old, new, strict=True)
        wanted = {value_of(code, node): size for node, was, size in rows if was not in (size, ANY)}
        return sum((code.replace(node, str(size)) for node, size in wanted.items()), Change())
    unused, texts = list(zip(old, map(code.text, shape.elts), strict=True)), []
    for size in new:
        kept = next((pair for pair in unused if pair[0] == size), None)
        texts.append(unused.pop(unused.index(kept))[1] if kept else str(size))
    return code.replace(shape, f"({', '.join(texts)}{',' * (len(texts) == 1)})")


def _batch_sizes(code: Code, node: ast.expr) -> Iterator[str]:
    """The file's own names for it, above a node."""
    for statement in code.project.modules[code.span(node).file].body:
        if isinstance(statement, ast.Assign) and statement.lineno < node.lineno:
            yield from filter(_BATCH_NAME.fullmatch, map(code.text, statement.targets))
