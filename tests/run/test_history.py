"""What is still known of a crash when nothing may be run again. One process meets many faults."""

import json
import textwrap

import pytest
from running import python, write

pytestmark = pytest.mark.framework

EACH = """
    import pathlib, runpy, dryfit
    for path in sorted(pathlib.Path().glob("fault_*.py")):
        try:
            with dryfit.watch(report=path.with_suffix(".json")):
                runpy.run_path(str(path.absolute()))
        except Exception:
            pass
"""
TORCH = """
import torch
from torch import nn
from torch.nn import functional as F

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        {}

    def forward(self, x):
        {}

model = Net()
{}
"""


def net(layers, forward, call):
    return TORCH.format(*("\n        ".join(part.split("; ")) for part in (layers, forward)), call)


CONV = "self.conv = nn.Conv2d(3, 16, 3); self.head = nn.Linear(400, 2)"
POOL = "x = F.max_pool2d(F.relu(self.conv(x)), 2); x = x.view({}); return self.head(x)"
FLAT, IMAGES = POOL.format("x.size(0), -1"), "torch.rand(4, 3, 10, 10)"

# The program, its cause, a part of the first line to change, and the offenders.
IN_TORCH = [
    (net(CONV, FLAT, f"model({IMAGES})"), "feature-size", "Linear(400", []),
    (net(CONV, FLAT, f"torch.no_grad()(model)({IMAGES})"), "feature-size", "Linear(400", []),
    (
        net(CONV, FLAT, f"torch.compile(model, backend='eager')({IMAGES})"),
        *("feature-size", "Linear(400", []),
    ),
    (
        net(
            CONV,
            POOL.format("-1, 400"),
            "F.cross_entropy(model(torch.rand(4, 3, 22, 22)), torch.ones(4).long())",
        ),
        *("merged-axes", "x.view(-1, 400)", []),
    ),
    (
        net(
            "self.conv = nn.Conv2d(3, 4, 3, padding=1); self.down = nn.MaxPool2d(2); "
            "self.up = nn.ConvTranspose2d(4, 4, 2, 2)",
            "skip = self.conv(x).relu(); return torch.cat([self.up(self.down(skip)), skip], 1)",
            "model(torch.rand(2, 3, 15, 15))",
        ),
        *("stride-rounding", "MaxPool2d", []),
    ),
    (
        net(
            "self.rnn = nn.LSTM(8, 6, batch_first=True, bidirectional=True); "
            "self.head = nn.Linear(6, 2)",
            "return self.head(self.rnn(x)[0][:, -1])",
            "model(torch.rand(4, 5, 8))",
        ),
        *("feature-size", "Linear(6", []),
    ),
    (
        net(
            "self.table = nn.Embedding(20, 8)",
            "return self.table(x)",
            "ids = torch.utils.data.TensorDataset(torch.arange(21).view(21, 1))\n"
            "part = torch.utils.data.Subset(ids, torch.tensor([3, 1, 4, 1, 5, 20, 2, 6]))\n"
            "[model(x) for (x,) in torch.utils.data.DataLoader(part, 4)]",
        ),
        *("label-range", "Embedding(20", [20]),
    ),
]
IN_TENSORFLOW = [
    (
        """
        import numpy as np, tensorflow as tf
        def samples():
            for i in range(40):
                yield np.ones((4, 1 if i == 22 else 3), "float32")
        data = tf.data.Dataset.from_generator(samples, output_signature=tf.TensorSpec((4, None)))
        list(data.batch(4))
        """,
        *("odd-sample", "", [22]),
    ),
    (
        """
        import numpy as np, tensorflow as tf
        for i in range(40):
            np.save(f"{i:02}.npy", np.ones((4, 1 if i == 22 else 3), "float32"))
        def read(name):
            return np.load(name.decode())
        names = tf.data.Dataset.from_tensor_slices([f"{i:02}.npy" for i in range(40)])
        list(names.map(lambda name: tf.numpy_function(read, [name], tf.float32)).batch(4))
        """,
        *("odd-sample", "np.load", ["22.npy"]),
    ),
    (
        """
        import keras, numpy as np
        labels = np.arange(64) % 4
        labels[37] = 4
        head = keras.layers.Dense(4, "softmax")
        model = keras.Sequential([keras.Input((2, 4)), keras.layers.LSTM(3), head])
        model.compile("sgd", "sparse_categorical_crossentropy")
        model.fit(np.ones((64, 2, 4)), labels, 8, verbose=0)
        """,
        *("label-range", "Dense(4", [37]),
    ),
    (
        """
        import keras, tensorflow as tf
        model = keras.Sequential([keras.layers.Dense(6)])
        with tf.GradientTape():
            keras.losses.MeanSquaredError()(tf.ones((4, 10)), model(tf.ones((4, 8))))
        """,
        *("head-size", "Dense(6", []),
    ),
]


@pytest.mark.parametrize("faults", [IN_TORCH, IN_TENSORFLOW], ids=["torch", "tensorflow"])
def test_the_cause_its_line_and_its_samples(faults, tmp_path):
    for n, (program, *_) in enumerate(faults):
        (tmp_path / f"fault_{n}.py").write_text(textwrap.dedent(program))
    write(tmp_path, EACH)
    said = python(tmp_path, "train.py").stderr
    assert "dryfit failed" not in said
    found = []
    for n, (program, _, part, _) in enumerate(faults):
        (finding,) = json.loads((tmp_path / f"fault_{n}.json").read_text())["findings"]
        lines = [program.splitlines()[place["line"] - 1] for place in finding["change_at"][:1]]
        named = [s["files"][0] if s["files"] else s["index"] for s in finding["samples"]]
        found.append((finding["certain"], finding["cause"], part in "".join(lines), named))
    assert found == [(True, cause, True, samples) for _, cause, _, samples in faults], said
