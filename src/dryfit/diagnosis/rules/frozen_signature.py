"""A declared or inferred signature fixes an axis that the data varies.

Keras on TensorFlow infers a loader's signature from its first two batches, and takes any axis on
which those agree to be fixed. A `TensorSpec` or an `Input` can state a size too firmly as well.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import ODD_SHARE, Diagnosis
from dryfit.diagnosis.runs import offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Other, Signature
from dryfit.evidence.graph import ANY, Op, Place, Shape
from dryfit.source import flow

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
    op, mismatch = case.op, case.mismatch
    if op is not None and op.get(Other).declares:
        return _in_parser(case, op)
    if op is None or op.kind != "signature" or mismatch is None or mismatch.kind != "axes":
        return None
    inferred, (axis, _) = op.get(Signature).inferred_from, mismatch.pairs[0]
    given, frozen = mismatch.left, op.attrs.expects[0] or ()
    if inferred and not op.get(Signature).model_accepts:
        return None
    if not inferred and axis > 0 and offenders.in_model(case) is not None:
        return None
    sizes = _sizes(case, given.name, axis - len(given.shape))
    if not inferred and len(sizes) == 1 and axis > 0:
        return None  # it fits none of the data, so nothing varies
    fitting = tuple(ANY if n in dict(mismatch.pairs) else size for n, size in enumerate(frozen))
    source = (
        f"Keras inferred {words.shape(frozen)} from the first {inferred} batches, "
        f"which both had {frozen[axis]} there"
        if inferred
        else f"the signature declares {words.shape(frozen)}"
    )
    spread = words.listed(
        [f"{size} ({words.counted(n, 'sample')})" for size, n in sorted(sizes.items())]
    )
    return Diagnosis(
        f"axis {axis} of {words.data_key(given.name)} is fixed at {frozen[axis]}, "
        f"but a later {'batch' if inferred else 'element'} has {given.shape[axis]}",
        _advice(op, given.name, fitting),
        [places.place_of(op), _loader_place(case, op)]
        if inferred
        else _spec_places(case, op, frozen[axis]),
        [source, f"the data has sizes {spread}" if len(sizes) > 1 else None],
    )


def _in_parser(case: Case, op: Op) -> Diagnosis | None:
    """A record parser states a feature's length, and many records have another."""
    dataset, message = case.dataset, case.failure.message
    named = [
        (key, shape)
        for key, shape in (op.get(Other).declares or {}).items()
        if f"Key: {key}" in message
    ]
    if not named or len(dataset.failed) <= (1 - ODD_SHARE) * len(dataset.rows):
        return None
    key, shape = named[0]
    declared = [case.project.place(value) for value in case.project.keyed.get(key, ())]
    return Diagnosis(
        f"the feature `{key}` is declared as {words.shape(shape)}, which "
        f"{len(dataset.failed):,} of {words.counted(len(dataset.rows), 'record')} are not",
        "declare the length that was written, or parse it with `FixedLenSequenceFeature` and pad",
        [min(declared, key=lambda p: abs(p.line - op.at[0].line)) if declared and op.at else None],
    )


def _sizes(case: Case, key: str, axis_from_end: int) -> Counter[int]:
    dataset = case.dataset
    if not dataset.rows:
        dataset = next((d for d in case.datasets().values() if d.rows), dataset)
    shapes = (field.shape for _, field in dataset.fields(key))
    return Counter(shape[axis_from_end] for shape in shapes if len(shape) >= -axis_from_end)


def _advice(op: Op, key: str, fitting: Shape) -> str:
    if not op.get(Signature).inferred_from:
        return (
            f"declare it as `tf.TensorSpec({words.as_tuple(fitting)})`, or pad the data to one size"
        )
    specs = {**(op.get(Signature).specs or {}), key: fitting}
    signature = ", ".join(f"tf.TensorSpec({words.as_tuple(shape)})" for shape in specs.values())
    return (
        "wrap the batches in `tf.data.Dataset.from_generator` with "
        f"`output_signature=({signature})`, or pad every batch to one size"
    )


def _loader_place(case: Case, op: Op) -> Place | None:
    made = flow.first_call(flow.flow_from(case.project, op.at), "DataLoader")
    return made.place if made else places.data_place(case)


def _spec_places(case: Case, op: Op, size: int) -> list[Place | None]:
    reached = list(flow.flow_from(case.project, op.at))
    specs = [item for item in reached if flow.first_call([item], "TensorSpec", "TensorShape")]
    stating = [
        s.place for s in specs if flow.constant_equal_to(flow.flow(case.project, [s.node]), size)
    ]
    return [*stating[:1], places.place_of(op)]
