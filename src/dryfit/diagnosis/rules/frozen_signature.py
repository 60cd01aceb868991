"""A declared or inferred signature fixes an axis that the data varies.

Keras on TensorFlow infers a loader's signature from its first two batches, and takes any axis on
which those agree to be fixed. A `TensorSpec` or an `Input` can also fix a size that should be None.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from dryfit.diagnosis import repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import offenders
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Other, Signature
from dryfit.evidence.graph import ANY, Op, Place, Shape
from dryfit.lineage.axes import Trail
from dryfit.source import flow, search
from dryfit.source.project import called_name
from dryfit.wording import counted, shape_text

EXAMPLE = """
    import tensorflow as tf

    def sentences():
        for length in [4] * 10 + [5] * 10:
            yield tf.ones([length, 2])

    spec = tf.TensorSpec([4, 2])
    for words in tf.data.Dataset.from_generator(sentences, output_signature=spec):
        tf.reduce_max(words, axis=0)
"""
FIX = ("[4, 2]", "[None, 2]")
NEEDS_ALL_SAMPLES = True


def explain(case: Case) -> Diagnosis | None:
    op = case.op
    if op is not None and (features := op.get(Other).declares):
        return _in_parser(case, op, features)
    if op is None or op.kind != "signature" or not case.pairs:
        return None
    (given, frozen), signature = case.pairs[0], op.get(Signature)
    axis, key, inferred = given.axis.index, given.tensor.name, signature.inferred_from
    sizes = _sizes(case, key, axis - given.tensor.ndim)
    if inferred and not signature.model_accepts:
        return None
    if not inferred and axis > 0 and (len(sizes) == 1 or offenders.in_model(case)):
        return None  # it fits none of the data, or all but a few odd samples
    varying = {trail.axis.index for trail, _ in case.pairs}
    fitting = tuple(ANY if n in varying else size for n, size in enumerate(frozen.tensor.shape))
    proposed: list[repairs.Repair]
    if inferred:
        specs = {**(signature.specs or {}), key: fitting}
        proposed = [repairs.DeclareSignature(op, specs)]
        source, help, change_at = _inferred(case, op, frozen, {key: fitting})
    else:
        source = f"the signature declares {shape_text(frozen.tensor.shape)}"
        help = f"declare it as `{words.tensor_spec(fitting)}`, or pad the data to one size"
        change_at = [_spec_place(case, op, frozen.size), op.place]
        axes = tuple(sorted(varying))
        proposed = [repairs.FreeAxes(at, frozen.tensor.shape, axes) for at in change_at[:1] if at]
    counts = [f"{size} ({counted(n, 'sample')})" for size, n in sorted(sizes.items())]
    return Diagnosis(
        f"axis {axis} of {words.data_key(key)} is fixed at {frozen.size}, "
        f"but a later {'batch' if inferred else 'element'} has {given.size}",
        help,
        change_at,
        [source, f"the data has sizes {words.listed(counts)}" if len(sizes) > 1 else None],
        repairs=proposed,
    )


def _inferred(
    case: Case, op: Op, frozen: Trail, fitting: dict[str, Shape]
) -> tuple[str, str, list[Place | None]]:
    """The note, the advice and the lines to change, for a signature that Keras inferred."""
    signature = op.get(Signature)
    specs = ", ".join(map(words.tensor_spec, {**(signature.specs or {}), **fitting}.values()))
    loader = flow.place_of_call(flow.flow_from(case.project, op.at), "DataLoader")
    return (
        f"Keras inferred {shape_text(frozen.tensor.shape)} from the first "
        f"{signature.inferred_from} batches, which both had {frozen.size} there",
        "wrap the batches in `tf.data.Dataset.from_generator` with "
        f"`output_signature=({specs})`, or pad every batch to one size",
        [op.place, loader or case.lines.data],
    )


def _spec_place(case: Case, op: Op, size: int) -> Place | None:
    for item in flow.flow_from(case.project, op.at):
        is_spec = called_name(item.node) in ("TensorSpec", "TensorShape")
        if is_spec and search.behind(case.project, [item.node], (), size):
            return item.place
    return None


def _in_parser(case: Case, op: Op, features: Mapping[str, Shape]) -> Diagnosis | None:
    """A record parser states a feature's length, and many records have another."""
    dataset = case.dataset
    key = next((key for key in features if f"Key: {key}" in case.failure.message), None)
    if key is None or dataset.are_few(dataset.failed):
        return None
    declared = case.project.places_of_key(key)
    return Diagnosis(
        f"the feature `{key}` is declared as {shape_text(features[key])}, which "
        f"{len(dataset.failed):,} of {counted(len(dataset.rows), 'record')} are not",
        "declare the length that was written, or parse it with `FixedLenSequenceFeature` and pad",
        [min(declared, key=lambda p: abs(p.line - op.at[0].line)) if declared and op.at else None],
        repairs=[repairs.FreeFeature(key, assumes="the records hold what they should")],
    )


def _sizes(case: Case, key: str, axis_from_end: int) -> Counter[int]:
    dataset = case.dataset
    if not dataset.rows:
        dataset = next((d for d in case.datasets().values() if d.rows), dataset)
    shapes = (field.shape for _, field in dataset.fields(key))
    return Counter(shape[axis_from_end] for shape in shapes if len(shape) >= -axis_from_end)
