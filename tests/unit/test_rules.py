"""Each rule on evidence alone, with no framework and no script."""

import dataclasses

import pytest

from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.runs import diagnose
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.datasets import Dataset
from dryfit.evidence import attributes, run
from dryfit.evidence.data import Batch, Feed, Field, Row, Stain
from dryfit.evidence.graph import Ids, Op, Place, Tensor
from dryfit.evidence.run import Failure, Moment, Trace

HERE = (Place("/project/train.py", 3),)
# The operations before the failing one stand on a line for each kind, and the loader on another.
LINES = {1: "loader", 3: "failure", 5: "layer", 6: "window", 7: "reshape", 8: "create"}
AT = {name: (Place("/project/train.py", line),) for line, name in LINES.items()}
FEED = Feed(0, 0, "DataLoader", AT["loader"], length=70, batch_size=16)
RECORDS = {
    "layer": attributes.LayerCall,
    "loss": attributes.Loss,
    "reduce": attributes.Reduce,
    "reshape": attributes.Reshape,
    "signature": attributes.Signature,
    "window": attributes.Spatial,
}


def data(*shape, key="batch[0]", ids=None):
    return Tensor(
        shape, "int64" if ids else "float32", role="data", name=key, source=key, fed=True, ids=ids
    )


def op(kind, *inputs, name="op", **attrs):
    return Op(name, kind, inputs, RECORDS.get(kind, attributes.Attrs)(**attrs), HERE)


def out(made, *shape):
    made = dataclasses.replace(made, at=AT.get(made.kind, HERE))
    learned = made.attrs.makes is not None or any(tensor.learned for tensor in made.inputs)
    return Tensor(shape, op=made, fed=any(t.fed for t in made.inputs), learned=learned)


def dense(tensor, width):
    return out(op("layer", tensor, makes=-1), *tensor.shape[:-1], width)


def pool(tensor, kernel=2):
    made = op("window", tensor, channel_axis=1, kernel=(kernel,), stride=(kernel,), makes=1)
    return out(made, *tensor.shape[:2], tensor.shape[2] // kernel)


def rows(shapes, file="{}.npy"):
    return [
        Row(n, (file.format(n),), (Field("batch[0]", s, "float32"),)) for n, s in enumerate(shapes)
    ]


def case(failed, samples=(), batch=None, error="RuntimeError", message="size mismatch", **fields):
    batch = batch or Batch((), feed=FEED, rows=tuple(samples[-4:]))
    failure = Failure(
        error, message, at=HERE, op=failed, batch=batch, **{"stage": "step", **fields}
    )
    return Case(failure, datasets=lambda: {0: Dataset(list(samples), complete=True)})


def ids_loss(scores, target):
    return op("loss", scores, target, wants="ids", class_axis=1, limit=scores.shape[1])


def masks(file):
    fields = (
        Field("batch[0]", (3, 8, 8), "float32"),
        Field("batch[1]", (8, 8), "int64", Ids(0, 9)),
    )
    scores = out(op("window", data(1, 3, 8, 8), makes=1, channel_axis=1), 1, 4, 8, 8)
    target = data(1, 8, 8, key="batch[1]", ids=Ids(0, 9))
    return case(ids_loss(scores, target), [Row(0, ("a.png", file), fields)])


GOOD = rows([(3, 8)] * 20)
SHORT_BATCH = Batch((), size=6, feed=FEED, usual_size=16, short_size=6)
TARGET = {"key": "batch[1]"}

CASES = {
    "odd-sample": case(op("batch"), rows([(3, 8)] * 20 + [(1, 8)]), stage="batching"),
    "ragged-batch": case(op("batch"), rows([(n % 5 + 1,) for n in range(20)]), stage="batching"),
    "frozen-signature": case(op("signature", data(3, 5), expects=((-1, 4),), inferred_from=2)),
    "label-range": masks("a_mask.png"),
    "lossy-mask": masks("a_mask.jpg"),
    "unpaired-data": case(op("pairing", Tensor((96, 4)), Tensor((107,)))),
    "empty-sample": case(op("reduce", data(1, 0, 4), axes=(1,)), rows([(0, 4)])),
    "unreadable-sample": case(
        None, [*GOOD, Row(20, ("20.npy",), (), None, "EOFError")], error="EOFError"
    ),
    "input-mismatch": case(op("layer", data(8, 12), expects=((-1, 10),))),
    "axis-order": case(
        op("window", data(8, 24, 24, 3), expects=((-1, 3, -1, -1),), channel_axis=1)
    ),
    "feature-size": case(op("layer", dense(data(8, 4), 20), expects=((-1, 16),))),
    "stride-mismatch": case(
        op("elementwise", pool(pool(data(2, 3, 64))), data(2, 3, 32, **TARGET))
    ),
    "stride-rounding": case(op("elementwise", pool(data(2, 3, 31)), data(2, 3, 16, **TARGET))),
    "input-too-small": case(op("window", pool(data(2, 3, 4)), channel_axis=1, kernel=(3,))),
    "merged-axes": case(
        op("elementwise", out(op("reshape", data(8, 5)), 40), data(8, 5, **TARGET))
    ),
    "reshape-size": case(op("reshape", Tensor((1440,)), target=(10, 12, 6))),
    "fixed-batch-size": case(
        op("elementwise", data(6, 4), out(op("create"), 16, 4)), batch=SHORT_BATCH
    ),
    "batch-of-one": case(op("layer", data(1, 4), batch_statistics=True)),
    "label-encoding": case(ids_loss(dense(data(8, 4), 5), data(8, 5, **TARGET))),
    "head-size": case(op("loss", dense(data(8, 4), 6), data(8, 15, **TARGET), wants="same")),
    "target-shape": case(op("loss", dense(data(8, 4), 1), data(8, **TARGET), wants="same")),
    "checkpoint-shape": case(
        op("checkpoint", Tensor((16, 8), role="parameter"), Tensor((48, 8), role="saved"))
    ),
    "shape-mismatch": case(op("elementwise", Tensor((7,)), Tensor((5,)))),
    "non-finite-sample": dataclasses.replace(
        case(None, GOOD, message="the loss is nan"),
        non_finite=run.NonFinite(
            (Stain("batch[0]", "NaN"),), GOOD[-1:], True, run.Moment(), Batch(()), False
        ),
    ),
    "sample-error": dataclasses.replace(
        case(None, GOOD, error="KeyError", message="'Dog'"), tested=run.Tested(GOOD[-1:], True)
    ),
}
# Where the first line to change is not the one that failed.
FIRST_LINE = {
    "odd-sample": "loader",
    "ragged-batch": "loader",
    "non-finite-sample": "loader",
    "batch-of-one": "loader",
    "label-range": "window",
    "stride-mismatch": "window",
    "stride-rounding": "window",
    "merged-axes": "reshape",
    "fixed-batch-size": "create",
    "head-size": "layer",
}


def test_every_cause_is_tested():
    assert {*CASES, "silent-broadcast", "out-of-memory"} == set(CAUSES)


@pytest.mark.parametrize("name", CASES)
def test_the_evidence_gets_its_cause(name):
    finding = diagnose.finding_of(diagnose.explain(CASES[name]), "error")
    assert (finding.cause, CASES[name].troubles) == (name, [])
    assert finding.message and finding.help
    assert LINES[finding.change_at[0].line] == FIRST_LINE.get(name, "failure")


@pytest.mark.parametrize(("odd", "cause"), [(4, "odd-sample"), (5, "ragged-batch")])
def test_data_is_odd_up_to_one_fifth(odd, cause):
    samples = rows([(3, 8)] * (20 - odd - 1) + [(1, 8)] * odd + [(3, 8)])
    assert diagnose.explain(case(op("batch"), samples, stage="batching")).cause.name == cause


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("RuntimeError", "mat1 and mat2 must have the same dtype, but got Double and Float"),
        ("OutOfMemoryError", "CUDA out of memory. Tried to allocate 20 MiB"),
        ("IndexError", "list index out of range"),
        ("AttributeError", "'list' object has no attribute 'shape'"),
    ],
)
def test_other_errors_get_no_cause_even_beside_a_clash(error, message):
    failed = op("elementwise", Tensor((7,)), Tensor((5,)))
    assert diagnose.explain(case(failed, error=error, message=message)) is None


def test_an_unknown_operator_ends_the_trail():
    hidden = out(op("other", dense(data(8, 4), 20), name="mystery"), 8, 20)
    notes = diagnose.explain(case(op("layer", hidden, expects=((-1, 16),)))).diagnosis.notes
    assert "20 is set by `mystery`, beyond which it cannot be followed" in notes


def test_a_rule_that_fails_is_reported_and_the_others_go_on(monkeypatch):
    broken = dataclasses.replace(CAUSES["label-range"], explain=lambda _: 1 / 0)
    monkeypatch.setitem(CAUSES, "label-range", broken)
    given = dataclasses.replace(CASES["head-size"], troubles=[])
    assert diagnose.explain(given).cause.name == "head-size"
    assert "label-range" in given.troubles[0]


def silent(column, row):
    table = out(op("elementwise", column, row, name="sub"), 30, 30)
    trace = Trace((table, out(op("reduce", table))), Moment(), Batch((), size=30))
    return [candidate.cause.name for candidate in diagnose.suspicious(Case(Failure("", "")), trace)]


def test_a_table_of_outputs_against_targets_is_suspect_and_a_pairwise_one_is_not():
    scores = dense(data(30, 4), 1)
    assert silent(scores, data(30, **TARGET)) == ["silent-broadcast"]
    assert silent(scores, out(op("reshape", scores), 30)) == []
    assert silent(dataclasses.replace(scores, learned=False), data(30, **TARGET)) == []
