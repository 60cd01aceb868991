"""Parsers and shape arithmetic, against NumPy and on generated input."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dryfit.evidence import codec, messages
from dryfit.evidence.attributes import NO_ATTRS, Join, Reshape
from dryfit.evidence.columns import RowBlock, joined
from dryfit.evidence.data import Field, Row, Rows
from dryfit.evidence.graph import Ids, Op, Tensor
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, follow
from dryfit.lineage.mismatch import find_mismatch
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.graph import arrays, operator_kinds

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
SHAPES = st.lists(st.integers(1, 4), max_size=4).map(tuple)


def numpy_refuses(action):
    try:
        action()
    except ValueError:
        return True
    return False


def mismatches(kind, *given, attrs=NO_ATTRS):
    return find_mismatch(Op("op", kind, tuple(map(Tensor, given)), attrs)) is not None


@quick
@given(SHAPES, SHAPES)
def test_clashes_are_found_where_numpy_refuses(a, b):
    x, y = np.ones(a), np.ones(b)
    assert mismatches("elementwise", a, b) == numpy_refuses(lambda: x + y)
    assert mismatches("join", a, b, attrs=Join(stacks=True)) == numpy_refuses(
        lambda: np.stack([x, y])
    )
    assert mismatches("reshape", a, attrs=Reshape(target=(*b, -1))) == numpy_refuses(
        lambda: x.reshape(*b, -1)
    )
    if a and b:
        assert mismatches("contract", a, b) == numpy_refuses(lambda: x @ y)
        assert mismatches("join", a, b, attrs=Join(axis=-1)) == numpy_refuses(
            lambda: np.concatenate([x, y], -1)
        )


@quick
@given(SHAPES, st.randoms(use_true_random=False))
def test_regrouped_axes_hold_the_same_elements(before, random):
    after = tuple(random.sample(before, len(before)))
    groups = shapes.regroup(before, after)
    assert [axis for old, _ in groups for axis in old] == [
        n for n, s in enumerate(before) if s != 1
    ]
    for old, new in groups:
        assert math.prod(before[n] for n in old) == math.prod(after[n] for n in new)
    assert tuple(before[n] for n in shapes.order_between(before, after)) == after


@quick
@given(st.lists(st.sampled_from([None, 0, slice(None), slice(1, None)]), max_size=3), st.booleans())
def test_indexing_maps_each_axis_to_its_source(items, from_the_end):
    source, index = np.ones((3, 5, 7, 9)), (..., *items) if from_the_end else tuple(items)
    call = operator_kinds.index_call("indexing", source, index)
    result = Tensor(
        source[index].shape, op=Op("indexing", call.kind, (Tensor(source.shape),), call.attrs)
    )
    for axis, size in enumerate(result.shape):
        trail = follow(Axis(result, axis))
        assert trail.ending == "inserted" if size == 1 else trail.origin.size in (size, size + 1)


@quick
@given(st.lists(st.sampled_from([-100, -1, 0, 3, 9, 255, 300]), min_size=1), st.integers(1, 400))
def test_an_id_range_never_misses_an_offender(values, limit):
    for described in (arrays.ids_of(np.array(values)), Describer().fields(values)[0].ids):
        offenders = {value for value in values if not 0 <= value < limit and value != -100}
        assert set(described.outside(limit, (-100,))) <= offenders
        assert bool(described.outside(limit, (-100,))) == bool(offenders)


@quick
@given(SHAPES.filter(bool), st.text(max_size=40))
def test_shapes_are_read_from_any_message(shape, noise):
    assert shape in messages.shapes_in(f"{noise} got {shape}")
    assert shape in messages.shapes_in(f"{noise} got {list(shape)}")
    assert "\n" not in messages.gist(noise)


@quick
@given(st.text(), SHAPES, st.none() | st.integers(0, 99))
def test_samples_survive_the_journal(file, shape, position):
    record = Rows(0, (Row(position, (file,), (Field(file, shape, "int64", Ids(0, 5, (255,))),)),))
    line = codec.encode(record)
    assert "\n" not in line
    assert codec.decode(line) == record


def test_a_deep_graph_with_shared_nodes_survives_the_journal():
    tensor = Tensor((2,))
    for _ in range(5000):
        tensor = Tensor((2,), op=Op("add", "elementwise", (tensor, tensor)))
    copy = codec.decode(codec.encode(tensor))
    assert copy.op.inputs[0] is copy.op.inputs[1]
    assert len(follow(Axis(copy, 0)).steps) == 5000


IDS = st.lists(st.integers(0, 300), min_size=1, max_size=200)
KINDS = {
    "label": lambda ids: ids[0],
    "scalar": lambda ids: np.array(ids[0]),
    "list": list,
    "array": np.array,
    "padded": lambda ids: np.array([*ids, -100]),
    "grid": lambda ids: np.array([ids, ids], "float32"),
    "text": str,
}


@quick
@given(st.lists(IDS, min_size=1, max_size=5), st.sets(st.sampled_from(sorted(KINDS))))
def test_samples_are_described_alike_by_column_and_one_by_one(batch, kinds):
    samples = [({kind: KINDS[kind](ids) for kind in sorted(kinds)}, 0.5) for ids in batch]
    block = RowBlock([*range(len(batch))], [()] * len(batch), Describer().columns(samples))
    rows = codec.decode(codec.encode(Rows(0, joined([block, block])))).rows
    expected = [Describer().fields(sample) for sample in samples] * 2
    for row, fields in zip(rows, expected, strict=True):
        for field, other in zip(row.fields, fields, strict=True):
            assert field[:3] == other[:3]
            assert (field.ids and field.ids.outside(0)) == (other.ids and other.ids.outside(0))


def test_samples_that_are_built_differently_have_no_columns():
    for odd in ({"b": 1}, {"a": 1.0}, {"a": np.ones(2)}, (1,)):
        assert Describer().columns([{"a": 1}, odd]) is None
