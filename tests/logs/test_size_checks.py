"""Size checks in words that no template has, and errors that only sound like them."""

import traceback as tracebacks

import numpy as np
import pytest
from logged import only, traceback

import dryfit
from dryfit.findings import Location


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("spectrogram must be a 3D tensor, got 4 dims", "input-mismatch"),
        (
            "The number of features in the data (12) is not the same as in training (13)",
            "input-mismatch",
        ),
        ("image height 250 has to be a multiple of 32", "input-mismatch"),
        ("hidden size 100 is not divisible by 12 heads", "reshape-size"),
        ("every clip needs as many captions as frames", "unpaired-data"),
        ("the tiles in a batch should have the same size", "ragged-batch"),
        ("sequence length 700 exceeds the maximum of 512", "label-range"),
        ("expected logits and targets of one shape, got [8, 5] and [8]", "label-encoding"),
        ("saved weights have the wrong shape", "checkpoint-shape"),
        ("Check failed: rows == info.rows (5 vs. 4) : wrong label size", "shape-mismatch"),
    ],
)
def test_a_size_check_of_any_wording(message, cause):
    finding = only(traceback(message, "ValueError", code="verify(x)"))
    assert finding.cause == cause
    assert finding.message == f"ValueError: {message}"  # its sides are not known for sure


@pytest.mark.parametrize(
    "error",
    [
        'ValueError: Tensor("a:0", shape=(1,), dtype=float32) must be from the same graph as '
        'Tensor("b:0", shape=(?, 1), dtype=float32).',
        "TypeError: expected a path, got <tf.Tensor 'x:0' shape=(2, 3) dtype=string>",
        "ValueError: `batch_size` must be at least 1, got 0.",
        "ValueError: `image_size` must be an int or a tuple, got 2.5 and 3",
        "ValueError: numpy.dtype size changed, may indicate binary incompatibility. Expected 96 "
        "from C header, got 88 from PyObject",
        "OSError: the image's size should be 4096 but is 1200",
        "RuntimeError: world size 4 does not match the batch of 2 hosts",
        "RuntimeError: expected rank 0 to bind port 29500 for the input queue",
        "ValueError: the two passwords must have the same length",
    ],
)
def test_what_only_sounds_like_a_size_check(error):
    name, message = error.split(": ", 1)
    assert dryfit.explain(traceback(message, name)).findings == ()


@pytest.mark.parametrize(
    ("error", "message", "code"),
    [
        ("IndexError", "index 4 is out of bounds for axis 0 with size 4", "panels[n].plot(row)"),
        ("IndexError", "index 0 is out of bounds for axis 0 with size 0", "cost = found[0]"),
        ("ValueError", "attempt to get argmax of an empty sequence", "best = costs.argmax()"),
        ("AssertionError", "", "assert len(names) == len(costs)"),
    ],
)
def test_an_everyday_error_counts_only_where_a_model_shows(error, message, code):
    log = traceback(message, error, "report.py", code)
    assert dryfit.explain(log).findings == ()
    assert only(log.replace("report.py", "train.py"))
    assert only(f"epoch 3 step 40\n{log}")


@pytest.mark.parametrize(
    ("message", "cause", "advice"),
    [
        (
            "Cannot feed value of shape (32,) for Tensor 'y:0', which has shape '(?, 7)'",
            "label-encoding",
            "one-hot",
        ),
        (
            "Cannot feed value of shape (7,) for Tensor 'x:0', which has shape '(?, 7)'",
            "input-mismatch",
            "axis",
        ),
        (
            "You are passing a target array of shape (9, 1) while using as loss "
            "`categorical_crossentropy`",
            "label-encoding",
            "one-hot",
        ),
        (
            "Can not squeeze dim[1], expected a dimension of 1, got 6\n [[{{node "
            "metrics/acc/Squeeze}}]]",
            "label-encoding",
            "argmax",
        ),
        (
            "A target array with shape (9, 3) was passed for an output of shape (None, 5, 5, 3)",
            "target-shape",
            "flatten",
        ),
        (
            "logits and labels must have the same first dimension, got logits shape [800,3] and "
            "labels shape [32]",
            "target-shape",
            "flatten",
        ),
        ("Shapes (None, 4) and (None, 9, 9, 4) are incompatible", "target-shape", "flatten"),
        (
            "mat1 and mat2 shapes cannot be multiplied (896x28 and 784x10)",
            "input-mismatch",
            "flatten",
        ),
        (
            "A target array with shape (9, 8, 8, 3) was passed for an output of shape (None, 16, "
            "16, 1)",
            "stride-mismatch",
            "strides",
        ),
        (
            "Image features and image tokens do not match, tokens: 60, features: 64",
            "unpaired-data",
            "same rows",
        ),
    ],
)
def test_the_first_cause_and_its_advice(message, cause, advice):
    finding = only(f"ValueError: {message}")
    assert finding.cause == cause
    assert advice in finding.help


def test_a_clash_inside_an_optimizer_points_to_its_saved_state():
    message = "The size of tensor a (91) must match the size of tensor b (7) at non-singleton"
    log = traceback(f"{message} dimension 0", file="site-packages/torch/optim/adam.py")
    assert only(log).cause == "checkpoint-shape"


@pytest.mark.parametrize(
    "source", ["except TypeError:", "raise KeyError('Error: no rows')", "# ValueError: rare"]
)
def test_an_errors_name_in_quoted_source_is_no_error(source):
    log = (
        "Cell In[3], line 2\n----> 2 grid = fold(rows)\n\n"
        "File env/site-packages/numpy/core/fromnumeric.py:57, in helper(obj)\n"
        f"---> 57     return work(obj)\n     58 {source}\n     59     pass\n\n"
        "ValueError: cannot reshape array of size 21 into shape (4,5)\n"
    )
    report = dryfit.explain(log)
    assert [finding.raised_at for finding in report.findings] == [Location("Cell In[3]", 2)]
    assert len(report.coverage.not_covered) == 1


@pytest.mark.parametrize(
    ("frame", "file"),
    [
        (
            "[/work/net.py](https://localhost:8080/#) in forward(self)\n----> 7 fold(x)",
            "/work/net.py",
        ),
        (
            "Cell In[2], [line 7](vscode-notebook-cell:?line=7)\n----> "
            "[7](vscode-notebook-cell:?line=7) fold(x)",
            "Cell In[2]",
        ),
    ],
)
def test_frames_that_were_copied_as_links(frame, file):
    log = f"{frame}\n\nValueError: cannot reshape array of size 21 into shape (4,5)\n"
    assert only(log).raised_at == Location(file, 7)


@pytest.mark.slow
def test_the_checks_of_the_installed_pandas_and_scikit_learn():
    import pandas as pd
    from sklearn import linear_model, metrics

    x, y = np.eye(4), np.array([0, 1, 0, 1])
    model = linear_model.LogisticRegression()
    for cause, fault in [
        ("unpaired-data", lambda: pd.DataFrame(x, columns=["a"])),
        ("unpaired-data", lambda: pd.DataFrame(x).set_axis(["a"], axis=1)),
        ("unpaired-data", lambda: pd.DataFrame(x)[np.array([True, False])]),
        ("input-mismatch", lambda: pd.DataFrame(np.ones((2, 3, 4)))),
        ("label-encoding", lambda: model.fit(x, np.eye(2)[y])),
        ("label-encoding", lambda: metrics.accuracy_score(y, np.eye(2)[y])),
        ("empty-sample", lambda: model.fit(x[:0], y[:0])),
        ("input-mismatch", lambda: model.fit(x, y).predict(x[:, :3])),
        ("head-size", lambda: metrics.mean_squared_error(x, x[:, :2])),
    ]:
        with pytest.raises(ValueError) as caught:
            fault()
        log = "".join(tracebacks.format_exception(caught.value))
        assert only(log).cause == cause, log
