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
