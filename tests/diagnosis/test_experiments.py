"""Samples that are found by trying them, and NaN that does no harm."""

import textwrap

HEADER = """
import torch
import torch.nn.functional as F
from torch.utils.data import *

X, Y = torch.rand(400, 6), torch.rand(400, 1)
net = torch.nn.Sequential(torch.nn.Linear(6, 2000), torch.nn.Linear(2000, 1))
optimizer = torch.optim.SGD(net.parameters(), 1e-4)
"""


def test_each_kind_of_offender_gets_its_own_finding(check):
    result = check(
        HEADER
        + textwrap.dedent("""
        class Rows(Dataset):
            store = None
            def __len__(self):
                return 400
            def __getitem__(self, i):
                x = torch.full((6,), 7.0) if i in (90, 250, 380) else self.store[i]
                return x, None if i == 200 else Y[i] * {True: 1}[i != 300]

        def connect(_):
            get_worker_info().dataset.dataset.store = X

        rows = Rows()
        loaders = [
            DataLoader(Subset(rows, part), 16, num_workers=1, worker_init_fn=connect)
            for part in (range(350), range(350, 400))
        ]
        for x, y in loaders[0]:
            assert x.max() <= 1, "the readings are not scaled"
            F.mse_loss(net(x), y).backward()
        """)
    )
    found = [
        (f["cause"], f["severity"], {s["index"]: s["detail"] for s in f["samples"]})
        for f in result.report["findings"]
    ]
    assert found == [
        ("sample-error", "error", dict.fromkeys((90, 250, 380), "`batch[0]` holds 7")),
        ("sample-error", "warning", {200: "`batch[1]` is None"}),
        ("sample-error", "warning", {300: "KeyError: False"}),
    ]
    assert result.coverage["steps"] == 5  # trials are not steps of the script


def test_trials_do_not_load_the_data_again_and_again(check):
    result = check(
        HEADER
        + textwrap.dedent("""
        loads = iter(range(99))
        def load():
            assert next(loads) < 2
            return [(x + 7 * (i in (90, 250)), y) for i, (x, y) in enumerate(zip(X, Y))]

        for step, (x, y) in enumerate(DataLoader(load(), 16)):
            assert x.max() <= 1, "the readings are not scaled"
            F.mse_loss(net(x), y).backward()
        """)
    )
    assert [sample["index"] for sample in result.finding["samples"]] == [90, 250]


def test_only_the_nan_that_is_not_masked_is_reported(check):
    result = check(
        HEADER
        + textwrap.dedent("""
        Y[::5] = torch.nan
        X[[203, 391], 4] = torch.nan
        for step, (x, y) in enumerate(DataLoader(TensorDataset(X, Y), 16)):
            known = ~y.isnan()
            F.mse_loss(net(x)[known], y[known]).backward()
            if step % 4 == 3:
                optimizer.step()
                optimizer.zero_grad()
        """)
    )
    assert (result.finding["cause"], result.status) == ("non-finite-sample", 0)
    assert result.indices == [203, 391]
    assert result.finding["samples"][0]["detail"] == "NaN in `batch[0]`, column 4"


def test_rows_are_tried_where_a_loop_cuts_its_own_batches(check):
    result = check(
        HEADER
        + textwrap.dedent("""
        Y[[37, 305]] = 2.0
        for epoch in range(2):
            order = torch.randperm(400)
            inputs, targets = X[order], Y[order]
            for start in range(0, 400, 16):
                scores = net(inputs[start : start + 16]).sigmoid()
                wanted = targets[start : start + 16]
                assert wanted.max() <= 1, "not a probability"
                F.binary_cross_entropy(scores, wanted).backward()
        """)
    )
    assert (result.finding["cause"], result.indices) == ("sample-error", [37, 305])
    assert result.finding["samples"][0]["detail"] == "`Y` holds 2"
    assert result.finding["samples_complete"]


def test_no_row_is_blamed_for_an_error_that_comes_of_the_step_count(check):
    result = check(
        HEADER
        + textwrap.dedent("""
        for start in range(0, 400, 16):
            F.mse_loss(net(X[start : start + 16]), Y[start : start + 16]).backward()
            assert start < 200, "out of patience"
        """)
    )
    assert (result.report["verdict"], result.report["findings"]) == ("inconclusive", [])


def test_rows_are_tried_in_a_jax_loop_over_a_generator(check):
    result = check("""
        import jax, jax.numpy as jnp, numpy as np

        rng = np.random.default_rng(0)
        features, counts = rng.random((320, 5)), rng.integers(1, 9, 320)
        counts[[91, 260]] = -4

        def batches():
            for rows in rng.permutation(320).reshape(-1, 16):
                yield {"x": jnp.asarray(features[rows]), "y": jnp.asarray(counts[rows])}

        @jax.jit
        def step(weight, batch):
            loss = lambda w: ((batch["x"] @ w - batch["y"]) ** 2).mean()
            return weight - 0.01 * jax.grad(loss)(weight)

        weight = jnp.zeros(5)
        for batch in batches():
            if batch["y"].min() < 0:
                raise ValueError("a count is negative")
            weight = step(weight, batch)
    """)
    assert (result.finding["cause"], result.indices) == ("sample-error", [91, 260])
    assert result.finding["samples"][0]["detail"] == "`counts` is -4"
