"""Make a Keras model's declared input and its data agree."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.fixing.change import Change
from dryfit.fixing.writers.code import Code
from dryfit.fixing.writers.sites import KERAS_CALLS, value_of
from dryfit.source.project import argument, called_name

_USUAL_BATCH = 32  # what `fit` takes for arrays


def declare_input(repair: repairs.DeclareInput, code: Code) -> Iterator[Change]:
    """The sizes that stay keep their names."""
    for call in code.calls_at(next(iter(repair.layer.built_at), None)):
        is_input = called_name(call) in ("Input", "InputLayer")
        given = argument(call, "shape", 0) if is_input else None
        if (given := given or argument(call, "input_shape")) is None:
            continue
        shape = value_of(code, given)
        if isinstance(shape, (ast.Tuple, ast.List)) and len(shape.elts) == len(repair.old):
            unused = list(zip(repair.old, map(code.text, shape.elts), strict=True))
        else:
            shape, unused = given, []
        texts = []
        for size in repair.new:
            kept = next((pair for pair in unused if pair[0] == size), None)
            texts.append(unused.pop(unused.index(kept))[1] if kept else str(size))
        yield code.replace(shape, f"({', '.join(texts)}{',' * (len(texts) == 1)})")


def batch_dataset(_: repairs.BatchDataset, code: Code) -> Iterator[Change]:
    for call in code.calls_at(code.case.lines.entry, *KERAS_CALLS):
        is_validation = code.case.failure.moment.phase == "validation"
        fed = argument(call, "validation_data") if is_validation else None
        if (fed := fed or argument(call, "x", 0)) is not None:
            dataset = value_of(code, fed)
            yield code.replace(dataset, f"{code.atom(dataset)}.batch({_USUAL_BATCH})")
