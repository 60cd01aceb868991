"""Make the loss and the encoding of the labels agree."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.evidence.graph import Place
from dryfit.fixing.change import Change
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.axes import at_each_site
from dryfit.fixing.writers.code import Code
from dryfit.fixing.writers.sites import name_for, sites_of
from dryfit.source import flow
from dryfit.source.project import argument, text_of

# Each form for one-hot rows, with its twin for class ids.
_FOR_IDS = {
    "categorical_crossentropy": "sparse_categorical_crossentropy",
    "CategoricalCrossentropy": "SparseCategoricalCrossentropy",
    "categorical_accuracy": "sparse_categorical_accuracy",
    "CategoricalAccuracy": "SparseCategoricalAccuracy",
    "top_k_categorical_accuracy": "sparse_top_k_categorical_accuracy",
    "TopKCategoricalAccuracy": "SparseTopKCategoricalAccuracy",
    "softmax_cross_entropy_with_logits": "sparse_softmax_cross_entropy_with_logits",
    "softmax_cross_entropy": "softmax_cross_entropy_with_integer_labels",
}
_FOR_TWO_CLASSES = {
    "binary_crossentropy": "sparse_categorical_crossentropy",
    "BinaryCrossentropy": "SparseCategoricalCrossentropy",
    "binary_accuracy": "sparse_categorical_accuracy",
    "BinaryAccuracy": "SparseCategoricalAccuracy",
}
_FOR_ROWS = {ids: rows for rows, ids in _FOR_IDS.items()}


def swap_loss(repair: repairs.SwapLoss, code: Code) -> Iterator[Change]:
    """The metrics beside a loss must change with it. One of several outputs changes alone."""
    twins, failure = _FOR_IDS if repair.to_ids else _FOR_ROWS, code.case.failure
    if repair.to_ids and code.case.op is not None and "binary" in code.case.op.name:
        twins = _FOR_TWO_CLASSES
    compiling = code.calls_at(next(iter(failure.chosen_at), None), "compile")[:1]
    given = [argument(call, *at) for call in compiling for at in (("loss", 1), ("metrics", 3))]
    start = list(filter(None, given)) or code.nodes_at(code.case.raised_at)[:1]
    changes = []
    for node in dict.fromkeys(item.node for item in flow.flow(code.project, start)):
        if isinstance(node, ast.Constant) and (name := text_of(node) or "") in twins:
            changes.append(code.replace(node, code.text(node).replace(name, twins[name])))
        elif isinstance(node, (ast.Name, ast.Attribute)) and (origin := code.origin(node)):
            if twin := twins.get(origin.rpartition(".")[2]):
                changes.append(code.rename(node, twin))
    yield sum(changes, Change())
    yield from changes if len(changes) > 1 else ()


def encode_targets(repair: repairs.EncodeTargets, code: Code) -> Iterator[Change]:
    def edit(array: Array, _: int) -> Change:
        if repair.classes is None:
            return array.applied("argmax", -1)
        return _one_hot(array, name_for(code, repair.classes, _head_place(code), array.node))

    return at_each_site(sites_of(code, repair.target), edit)


def scale_mask(repair: repairs.ScaleMask, code: Code) -> Iterator[Change]:
    def edit(array: Array, _: int) -> Change:
        return array.suffixed(f" // {repair.white}")

    return at_each_site(sites_of(code, repair.mask), edit)


def _one_hot(array: Array, classes: str) -> Change:
    code = array.code
    packages = {name.partition(".")[0] for name in code.imports(array.node).values()}
    if array.library == "torch":
        name, imported = code.module(array.node, "torch.nn.functional")
        text = f"{name}.one_hot({code.atom(array.node)}.long(), {classes}).float()"
        return code.replace(array.node, text) + imported
    if array.library != "numpy":
        return array.applied("one_hot", classes)
    if "jax" in packages:
        return array.passed_to("jax.nn", "one_hot", classes)
    keras = "keras" if "keras" in packages else "tensorflow.keras"
    return array.passed_to(f"{keras}.utils", "to_categorical", classes)


def _head_place(code: Code) -> Place | None:
    head = code.case.scored[0] if code.case.scored else None
    while head is not None and head.op is not None and head.op.attrs.makes is None:
        head = next(iter(head.op.inputs), None)
    return head.op.place if head and head.op else None
