"""Faults that only the model's own code shows, late, in a model whose arithmetic is skipped."""

import textwrap

import pytest

PROGRAM = """
import random
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0), random.seed(0)
x, y = torch.rand(1200, 6), torch.arange(1200) % 3

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.kinds, self.wide = nn.Embedding(7, 6), False
        self.body = nn.Sequential(nn.Linear(6, 600), nn.ReLU(), nn.Linear(600, 600))
        self.head = nn.Linear(600, 3)

    def forward(self, x):
        {forward}
        return self.head(self.body(x))

model = Net()
optimizer = torch.optim.Adam(model.parameters())
loader = DataLoader(TensorDataset(x, y), 40)
{before}
for epoch in range(3):
    {each_epoch}
    for inputs, labels in loader:
        loss = F.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""
# What the program differs in; the causes that fit, the samples, and the epoch of the crash.
FAULTS = {
    "an id in a float column": (
        {"forward": "x = x + self.kinds((x[:, 0] * 7).long())", "before": "x[[700, 1190], 0] = 1"},
        ({"label-range"}, [700, 1190], 0),
    ),
    "rows dropped without their labels": (
        {"forward": "x = x[x.isfinite().all(1)]", "before": "x[[505, 990], 2] = torch.nan"},
        ({"unpaired-data", "shape-mismatch"}, [505, 990], 0),
    ),
    "a flag that is set late": (
        {
            "forward": "x = x.repeat(1, 2) if self.wide else x",
            "each_epoch": "model.wide = epoch == 2",
        },
        ({"feature-size", "input-mismatch"}, [], 2),
    ),
    "a random branch": (
        {"forward": "if random.random() > 0.98: return self.head(x)"},
        ({"feature-size", "input-mismatch"}, [], 0),
    ),
    "a swapped head": (
        {"each_epoch": "if epoch == 1: model.head = nn.Linear(300, 3)"},
        ({"feature-size"}, [], 1),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_it_is_met_in_a_hollow_step(name, check):
    parts, (causes, samples, epoch) = FAULTS[name]
    result = check(PROGRAM.format(**{"forward": "", "before": "", "each_epoch": ""} | parts))
    assert result.finding["cause"] in causes
    assert (result.indices, result.finding["when"]["epoch"]) == (samples, epoch)
    assert result.coverage["steps_computed"] == 1 + ("torch.nan" in result.source)  # NaN is tested


def test_an_edge_beyond_its_own_graph(check):
    source = """
        import torch
        graphs = [(torch.rand(n, 600), torch.arange(n), torch.arange(n)) for n in [30, 40, 50] * 20]
        graphs[51][2][0] = 30
        class Net(torch.nn.Linear):
            def forward(self, nodes, sources, targets):
                return torch.zeros_like(nodes).index_add(0, targets, super().forward(nodes)[sources])
        model = Net(600, 600)
        for graph in torch.utils.data.DataLoader(graphs, batch_size=None):
            model(*graph).mean().backward()
    """
    result = check(textwrap.dedent(source))
    assert (result.finding["cause"], result.indices) == ("label-range", [51])
