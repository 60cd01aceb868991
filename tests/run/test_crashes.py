"""What `dryfit run` says of a crash."""

import pytest
from running import run

pytestmark = pytest.mark.framework


def test_torch_names_the_cause_the_offender_and_its_batch(tmp_path):
    result = run(
        tmp_path,
        """
        import numpy as np, torch
        CLASSES = 5
        for i in range(80):
            np.save(f"{i}.npy", 7 if i in (41, 70) else i % 5)

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 80

            def __getitem__(self, i):
                return torch.rand(8), int(np.load(f"{i}.npy"))

        model = torch.nn.Linear(8, CLASSES)
        for x, y in torch.utils.data.DataLoader(Data(), batch_size=4, num_workers=1):
            torch.nn.functional.cross_entropy(model(x), y).backward()
        """,
    )
    finding = result.finding
    assert (finding["cause"], result.files, result.status) == ("label-range", ["41.npy"], 1)
    assert (finding["when"]["step"], finding["samples_complete"]) == (10, False)
    assert "40.npy (index 40), 41.npy (index 41), 42.npy (index 42), 43.npy" in result.text
    assert result.lines_to_change[0] == "CLASSES = 5"
    traceback, _, report = result.err.partition("- dryfit -")
    assert "IndexError: Target 7" in traceback
    assert "/dryfit/" not in traceback
    assert "`dryfit check train.py`" in report


def test_a_batch_that_was_fetched_ahead_is_not_blamed(tmp_path):
    result = run(
        tmp_path,
        """
        import itertools, torch
        data = [torch.rand(5 if 8 <= n < 12 else 4) for n in range(20)]
        model = torch.nn.Linear(4, 2)
        for batch, _ahead in itertools.pairwise(torch.utils.data.DataLoader(data, 4)):
            model(batch.double().float()).sum().backward()
        """,
    )
    assert "held index 8, index 9, index 10, index 11" in result.text


def test_a_compiled_model_is_explained_as_it_was_written(tmp_path):
    result = run(
        tmp_path,
        """
        import torch
        from torch import nn
        first = nn.Conv2d(3, 16, 3)
        head = nn.Linear(400, 2)
        model = torch.compile(nn.Sequential(first, nn.Flatten(), head), backend="eager")
        model(torch.rand(4, 3, 6, 6)).sum().backward()
        """,
    )
    assert result.finding["cause"] == "feature-size"
    assert "256" in result.finding["help"]
    assert result.lines_to_change[0] == "head = nn.Linear(400, 2)"


def test_tensorflow_reads_the_failed_graph_and_assigns_nothing(tmp_path):
    result = run(
        tmp_path,
        """
        import atexit, numpy as np, tensorflow as tf
        CLASSES = 4
        labels = np.arange(64) % 4
        labels[37] = 6
        kernel, calls = tf.Variable(tf.ones((8, CLASSES))), tf.Variable(0)
        data = tf.data.Dataset.from_tensor_slices((np.ones((64, 8), "float32"), labels)).batch(8)

        @tf.function
        def step(x, y):
            calls.assign_add(1)
            with tf.GradientTape() as tape:
                loss = tf.nn.sparse_softmax_cross_entropy_with_logits(y, x @ kernel)
            kernel.assign_sub(tape.gradient(loss, kernel))

        try:
            for batch in data:
                step(*batch)
        finally:
            atexit.register(lambda before=int(calls): print(int(calls) - before))
        """,
    )
    assert (result.finding["cause"], result.indices) == ("label-range", [37])
    assert (result.finding["when"]["step"], result.out) == (4, "0\n")


def test_jax_follows_the_axis_that_was_traced(tmp_path):
    result = run(
        tmp_path,
        """
        import jax, numpy as np
        BATCH = 8
        data = np.ones((20, 6), "float32")

        @jax.jit
        def step(weights, x):
            return weights - jax.grad(lambda w: (x.reshape(BATCH, 6) @ w).sum())(weights)

        weights = np.ones((6, 1), "float32")
        for start in range(0, 20, BATCH):
            weights = step(weights, data[start : start + BATCH])
        """,
    )
    assert (result.finding["cause"], result.finding["when"]["step"]) == ("fixed-batch-size", 2)


def test_operands_that_are_gone_give_a_guess_that_says_so(tmp_path):
    result = run(tmp_path, "import torch\ntorch.rand(4, 3, 18, 30) + torch.rand(4, 3, 9, 15)")
    assert "stride-mismatch" in (result.finding["cause"], *result.finding["alternatives"])
    assert "error[likely " in result.err
