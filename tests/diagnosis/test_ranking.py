"""Which answer wins, and which line comes first, where several changes would stop the error."""

import textwrap

import pytest

HEADER = """
import numpy as np, torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
"""
# The cause, some of the report, and a program in which `# here` marks the line to change.
PROGRAMS = {
    "a join along the wrong axis beats a guessed width": (
        "feature-size",
        "give `cat` the axis 1",
        """
        critic = nn.Linear(12, 1)
        state, action = torch.rand(5, 6), nn.Linear(6, 6)(torch.rand(5, 6))
        both = torch.cat([state, action], 0)  # here
        critic(both)
        """,
    ),
    "heads that are split and never moved": (
        "axis-order",
        "transpose [2, 7, 3, 4] to [2, 3, 7, 4]",
        """
        x = nn.Linear(5, 12)(torch.rand(2, 7, 5))
        q = x.view(2, 7, 3, 4).transpose(1, 2)
        k = x.view(2, 7, 3, 4).transpose(1, 2)
        v = x.view(2, 7, 3, 4)  # here
        F.scaled_dot_product_attention(q, k, v)
        """,
    ),
    "steps that passed on equal sizes rule no transposition out": (
        "axis-order",
        "transpose [4, 5, 3, 2] to [4, 3, 5, 2]",
        """
        project = nn.Linear(6, 6)
        for length in (3, 3, 5):
            x = project(torch.rand(4, length, 6))
            q = x.view(4, length, 3, 2).transpose(1, 2)
            k = x.view(4, length, 3, 2)  # here
            (q @ k.transpose(2, 3)).sum().backward()
        """,
    ),
    "steps that passed rule another width out": (
        "input-mismatch",
        "keep the data at the size of the earlier steps",
        """
        net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(72, 1))
        for side in (8, 8, 10):
            images = torch.rand(4, 3, side, side)  # here
            net(images).sum().backward()
        """,
    ),
    "an axis is followed through NumPy": (
        "shape-mismatch",
        "3 is the width of Linear",
        """
        net, labels, results = nn.Linear(6, 3), np.arange(64) % 3, []
        with torch.no_grad():
            for x in DataLoader(torch.rand(64, 6), 16):
                results.append(net(x).cpu().numpy())
        scores = np.concatenate(results)
        guesses = np.exp(scores).argmax(0)  # here
        print((guesses == labels).mean())
        """,
    ),
    "a split into more parts than names": (
        "shape-mismatch",
        "`split` does not cut [4, 32] into 3 parts",
        """
        both = nn.Linear(8, 32)
        q, k, v = both(torch.rand(4, 8)).split(8, dim=1)  # here
        """,
    ),
    "a guess about rows must involve the size of the batch": (
        "shape-mismatch",
        "make a new `Parameter`",
        """
        table = nn.Embedding(10, 4)
        optimizer = torch.optim.Adam(table.parameters())
        for epoch in range(2):
            if epoch:
                table.weight.data = torch.cat([table.weight.data, torch.zeros(2, 4)])  # here
            for ids in DataLoader(torch.arange(32) % 8, 8):
                loss = table(ids).sum()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    ),
    "of two data sets the one that ran": (
        "odd-sample",
        "1 of 40 samples",
        """
        class Unused(torch.utils.data.Dataset):
            def __getitem__(self, i):
                return torch.rand(5)
        class Used(torch.utils.data.Dataset):
            def __len__(self):
                return 40
            def __getitem__(self, i):
                return torch.rand(4 if i == 9 else 5)  # here
        kinds = {"a": Unused, "b": Used}
        list(DataLoader(kinds["b"](), 8))
        """,
    ),
    "a downloaded setting is never to be edited": (
        "feature-size",
        "is built for 9 features",
        """
        import json, pathlib
        cached = pathlib.Path("cache/models--acme--tiny/snapshots/0a/config.json")
        cached.parent.mkdir(parents=True)
        cached.write_text('{"width": 9}')
        head = nn.Linear(json.loads(cached.read_text())["width"], 2)  # here
        head(nn.Linear(3, 7)(torch.rand(4, 3)))
        """,
    ),
    "ids that the model computes are not looked for in another field": (
        "label-range",
        "1 offending sample index 70 ",
        """
        BUCKETS = 8  # here
        items, seconds = torch.arange(96) % 30, torch.full((96,), 9.0)
        seconds[70] = 2000
        first, second = nn.Embedding(30, 4), nn.Embedding(BUCKETS, 4)
        for item, gap in DataLoader([*zip(items, seconds)], 32):
            (first(item) + second(gap.log2().long())).sum().backward()
        """,
    ),
    "a reshape that has passed is not blamed for one sample": (
        "shape-mismatch",
        "1 offending sample index 50 ",
        """
        slots, net = torch.arange(6).repeat(64, 1) < 2, nn.Linear(3, 5)
        slots[50, 4] = True
        for patches, mask in DataLoader([*zip(torch.rand(64, 2, 3), slots)], 8):
            text = torch.zeros(8, 6, 5)
            text[mask] = net(patches).flatten(0, 1)  # here
            text.sum().backward()
        """,
    ),
    "a running position is no long sequence": (
        "label-range",
        "a slice of 6 from position 36 outruns the table of 40",
        """
        table, net = torch.rand(40, 3), nn.Linear(3, 3)  # here
        for start in range(0, 60, 6):
            (net(torch.rand(2, 6, 3)) + table[start : start + 6]).sum().backward()
        """,
    ),
    "a buffer that batches do not fill exactly": (
        "fixed-batch-size",
        "to 36, which batches of 6 fill exactly",
        """
        ROWS = 40  # here
        queue, net = torch.zeros(ROWS, 3), nn.Linear(3, 3)
        for step, x in enumerate(DataLoader(torch.rand(60, 3), 6)):
            keys = net(x)
            keys.sum().backward()
            queue[6 * step : 6 * step + 6] = keys.detach()
        """,
    ),
    "a failure after rollouts is one of training": (
        "reshape-size",
        ", in training",
        """
        net, seen = nn.Linear(3, 2), torch.zeros(16, 4, 3)
        for step in range(16):
            with torch.no_grad():
                net(seen[step])
        flat = seen.reshape(16, -1)  # here
        net(flat[np.arange(48, 64)])
        """,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_first_place(name, check):
    cause, said, source = PROGRAMS[name]
    result = check(HEADER + textwrap.dedent(source))
    assert result.finding["cause"] == cause, result.out
    assert result.lines_to_change[0].endswith("# here"), result.out
    assert said in " ".join(result.out.split())
    assert {place["file"] for place in result.finding["change_at"]} == {"train.py"}
