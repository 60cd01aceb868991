"""Every offender is named, however the data is fed."""

import textwrap

import pytest

TORCH = """
import numpy as np, torch
from torch.utils.data import *

BAD = (7, 52, 93)

class Files(Dataset):
    def __len__(self):
        return 100
    def __getitem__(self, i):
        return {"x": np.load(f"{i:03d}.npy"), "y": 0}

def fit(loader, model=torch.nn.Linear(4, 3)):
    for batch in loader:
        x, y = batch.values() if isinstance(batch, dict) else batch
        torch.nn.functional.cross_entropy(model(x), y).backward()

def save():
    for i in range(100):
        np.save(f"{i:03d}.npy", np.ones(5 if i in BAD else 4, "float32"))
"""
FILES = ["007.npy", "052.npy", "093.npy"]


@pytest.mark.parametrize(
    "loader",
    [
        "DataLoader(Files(), 8, shuffle=True)",
        "DataLoader(Files(), 8, num_workers=2)",
        "DataLoader(Files(), 8, num_workers=1, multiprocessing_context='spawn')",
        "DataLoader(Subset(Subset(Files(), range(99, -1, -1)), range(100)), 8)",
        "DataLoader(ConcatDataset([Subset(Files(), range(50)), Subset(Files(), range(50, 100))]), 8)",
        "DataLoader(Files(), 1)",  # they are batched well, and fail in the model
    ],
    ids=["shuffled", "forked-workers", "spawned-worker", "subsets", "concatenated", "batch-of-one"],
)
def test_map_style_data_sets(loader, check):
    result = check(f"{TORCH}\nif __name__ == '__main__':\n    save()\n    fit({loader})")
    assert result.finding["cause"] == "odd-sample"
    assert (result.files, result.indices) == (FILES, [7, 52, 93])
    assert result.finding["samples_complete"]


@pytest.mark.parametrize(
    "program",
    [
        """
        class Stream(IterableDataset):
            def __iter__(self):
                return ((torch.ones(4), 3 if i in BAD else 0) for i in range(100))
        fit(DataLoader(Stream(), 8))
        """,
        """
        import datasets
        table = {"x": [[1.0] * 4] * 100, "y": [3 if i in BAD else 0 for i in range(100)]}
        fit(DataLoader(datasets.Dataset.from_dict(table).with_format("torch"), 8, shuffle=True))
        """,
        """
        x, y = torch.ones(100, 4), torch.tensor([3 if i in BAD else 0 for i in range(100)])
        fit((x[rows], y[rows]) for rows in torch.randperm(100).split(10))
        """,
    ],
    ids=["iterable", "hugging-face", "plain-tensors"],
)
def test_bad_ids_are_named_by_position(program, check):
    result = check(TORCH + textwrap.dedent(program))
    assert (result.finding["cause"], result.indices) == ("label-range", [7, 52, 93])


def test_a_text_that_outruns_the_position_table(check):
    result = check(
        """
        import torch
        from torch.nn.utils.rnn import pad_sequence
        POSITIONS = 16
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.words = torch.nn.Embedding(9, 4)
                self.places = torch.nn.Parameter(torch.zeros(POSITIONS, 4))
            def forward(self, ids):
                return (self.words(ids) + self.places[: ids.size(1)]).mean()
        texts = [torch.ones(21 if i == 70 else 3 + i % 13).long() for i in range(90)]
        model = Model()
        for ids in torch.utils.data.DataLoader(texts, 4, collate_fn=lambda b: pad_sequence(b, True)):
            model(ids).backward()
        """,
    )
    assert (result.finding["cause"], result.indices) == ("label-range", [70])
    assert result.lines_to_change[0] == "POSITIONS = 16"


KERAS = """
import os
os.environ["KERAS_BACKEND"] = "{}"
import keras, numpy as np

BAD = (7, 52, 93)
labels = np.array([3 if i in BAD else 0 for i in range(100)])
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
model.compile("sgd", "sparse_categorical_crossentropy")
"""


@pytest.mark.parametrize(
    ("backend", "severity", "program"),
    [
        ("tensorflow", "error", "model.fit(np.ones((100, 4)), labels, batch_size=10, verbose=0)"),
        ("jax", "warning", "model.fit(np.ones((100, 4)), labels, batch_size=10, verbose=0)"),
        (
            "torch",
            "error",
            """
            class Batches(keras.utils.PyDataset):
                def __len__(self):
                    return 10
                def __getitem__(self, n):
                    return np.ones((10, 4)), labels[10 * n : 10 * n + 10]
            model.fit(Batches(), verbose=0)
            """,
        ),
        (
            "tensorflow",
            "error",
            """
            batches = ((np.ones((10, 4)), labels[n : n + 10]) for n in range(0, 100, 10))
            model.fit(batches, verbose=0)
            """,
        ),
    ],
    ids=["arrays", "arrays-where-nothing-raises", "py-dataset", "generator"],
)
def test_keras_feeds(backend, severity, program, check):
    result = check(KERAS.format(backend) + textwrap.dedent(program))
    assert (result.finding["cause"], result.finding["severity"]) == ("label-range", severity)
    assert result.indices == [7, 52, 93]


def test_tfrecords_give_the_file_and_the_record(check):
    result = check(
        """
        import tensorflow as tf
        for shard in range(2):
            with tf.io.TFRecordWriter(f"{shard}.tfrecord") as out:
                for n in range(20):
                    out.write(bytes(6 if (shard, n) in ((0, 3), (1, 17)) else 4))
        records = tf.data.Dataset.list_files("*.tfrecord").interleave(tf.data.TFRecordDataset)
        for batch in records.map(lambda r: tf.io.decode_raw(r, tf.uint8)).shuffle(9).batch(5):
            pass
        """,
    )
    named = [(sample["files"], sample["record"]) for sample in result.finding["samples"]]
    assert named == [(["0.tfrecord"], "3"), (["1.tfrecord"], "17")]


def test_a_librarys_line_is_named_with_its_version_and_who_chose_it(check, tmp_path):
    site = tmp_path / "site"
    (site / "oldmetrics-2.2.3.dist-info").mkdir(parents=True)
    (site / "oldmetrics.py").write_text(
        "from keras import ops\n"
        "def accuracy(y_true, y_pred):\n"
        "    guess = ops.cast(ops.argmax(y_pred, -1), 'float32')\n"
        "    return ops.equal(ops.cast(ops.reshape(y_true, (-1,)), 'float32'), guess)\n"
    )
    result = check(
        """
        import keras, numpy as np, oldmetrics
        model = keras.Sequential([keras.Input((50, 2)), keras.layers.Dense(3, "softmax")])
        model.compile(
            "sgd",
            "sparse_categorical_crossentropy",
            metrics=[oldmetrics.accuracy],
        )
        model.fit(np.ones((16, 50, 2)), np.zeros((16, 50, 1)), batch_size=8, verbose=0)
        """,
        env={"PYTHONPATH": str(site), "KERAS_BACKEND": "tensorflow"},
    )
    assert result.finding["cause"] == "merged-axes"
    assert "`accuracy` of oldmetrics 2.2.3" in result.text
    assert "metrics=" in result.lines_to_change[0]
