"""Hollow steps disturb no correct program, and run what only a backward pass would meet."""

from pathlib import Path

import pytest
from running import check

pytestmark = pytest.mark.framework


def test_loops_of_many_kinds_fit_at_the_first_attempt(tmp_path):
    result = check(tmp_path, Path(__file__).with_name("hollow_kinds.py").read_text())
    result.assert_clean()
    assert result.err.count("done:") == 11 and "again" not in result.err
    assert "a model failed on stand-in values" in result.err
    assert result.coverage["steps_computed"] <= 14 < 100 < result.coverage["steps"]


@pytest.mark.parametrize(
    "derivative",
    ["y = Cut.apply(y)", "y.register_hook(lambda g: g + torch.zeros_like(g[:, :20]))"],
    ids=["function", "hook"],
)
def test_the_users_own_derivatives_run_in_every_step(derivative, tmp_path):
    source = f"""
        import torch

        class Cut(torch.autograd.Function):
            forward = staticmethod(lambda context, x: 2 * x)
            backward = staticmethod(lambda context, slope: 2 * slope[:, :20])

        class Net(torch.nn.Linear):
            def forward(self, x):
                y = super().forward(x)
                {derivative}
                return y.mean(1)

        model = Net(600, 600)
        for length in range(10, 22):
            model(torch.rand(3, length, 600)).sum().backward()
    """
    result = check(tmp_path, source)
    assert (result.report["verdict"], result.finding["when"]["step"]) == ("faulty", 11)


def test_a_weight_that_outgrows_its_optimizer(tmp_path):
    source = """
        import torch
        table = torch.nn.Embedding(100, 600)
        optimizer = torch.optim.Adam(table.parameters())
        for step in range(20):
            if step == 15:
                table.weight.data = torch.cat([table.weight.data, torch.zeros(2, 600)])
            optimizer.zero_grad()
            table(torch.arange(50)).sum().backward()
            optimizer.step()
    """
    assert check(tmp_path, source).report["verdict"] == "faulty"


def test_a_label_that_only_real_values_would_pick_is_met(tmp_path):
    source = """
        import torch
        head = torch.nn.Linear(600, 600)
        labels = [torch.tensor([0, 600 if step == 20 else 599]) for step in range(30)]
        for x, y in torch.utils.data.DataLoader([(torch.rand(40, 600), y) for y in labels]):
            scores = head(x[0])
            matched = ((scores + 50).mean(1) > 10).long()
            torch.nn.functional.cross_entropy(scores, y[0][matched]).backward()
    """
    found = check(tmp_path, source).finding
    assert (found["cause"], found["when"]["step"]) == ("label-range", 20)


BLOCK = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(6, 600), nn.ReLU(), nn.Linear(600, 600))
            self.head = nn.Linear(600, 3)

        def forward(self, x, is_late):
            y = self.body(x)
            return self.head(y.T if is_late and {transposes} else y)

    model = Net()
    for step in range(30):
        if step == 20:
            {change}
        model(torch.rand(40, 6), step >= 20).sum().backward()
"""


@pytest.mark.parametrize(
    "change",
    [
        "model.body[2] = nn.Linear(300, 600)",
        "model.body[2].weight.data = torch.rand(600, 300)",
        "model.body[1].register_forward_hook(lambda *call: call[2][:, :300])",
        "model.body[1].forward = lambda x: x[:, :300]",
    ],
)
def test_a_late_change_inside_a_skipped_block_is_met(tmp_path, change):
    result = check(tmp_path, BLOCK.format(change=change, transposes=False))
    assert (result.report["verdict"], result.finding["when"]["step"]) == ("faulty", 20)


def test_a_fault_after_a_skipped_block_is_explained_as_if_it_had_run(tmp_path):
    source = BLOCK.format(change="pass", transposes=True)
    skipped, computed = check(tmp_path, source), check(tmp_path, source, "--full")
    assert skipped.finding == computed.finding


LIBRARY = """
import collections, functools, random, torch

calls, compiled = collections.Counter(), functools.cache(compile)

class Config:
    width = None

class Layer(torch.nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.habit, self.config, self.seen, self.count = habit, Config(), [], 0
        self.linear = torch.nn.Linear(600, 600)
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x, ids, extras=()):
        calls[self.habit] += 1
        y = self.linear(x.clone()) * extras[0]
        exec(compiled(self.habit, __file__, "exec"))
        return y[:, : self.config.width].exp()
"""
IMPURE = [
    "self.count += 1",
    "self.seen.append(None)",
    "self.total += 1",
    "x.mul_(1)",
    "random.random()",
    "__import__('numpy').random.rand()",
    "torch.rand(()) < 0.5 and None",
    "ids.tolist()",
    "y[ids]",
    "y.gather(1, ids[:, None])",
    "x[x > 0.5]",
]


@pytest.mark.parametrize("parameters", [None, 1000], ids=["real weights", "hollow weights"])
def test_a_librarys_block_is_skipped_only_while_that_is_safe(tmp_path, parameters):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "layers.py").write_text(LIBRARY)
    source = f"""
        import sys, numpy.random, torch
        sys.path.append(__file__.replace("train.py", "site-packages"))
        from layers import Layer, calls

        class Net(torch.nn.ModuleList):
            def forward(self):
                ids, extras = torch.arange(40), (torch.ones(600),)
                return [one(torch.rand(40, 600), ids, extras) for one in self]

        model = Net(map(Layer, ["pass", *{IMPURE}]))
        for step in range(20):
            sum(y.sum() for y in model()).backward()
        assert calls.pop("pass") < 10 and set(calls.values()) == {{20}}, calls
        model[0].config.width = 500
        assert [model()[0].shape[1] for _ in range(6)] == [500] * 6
        Layer.forward = lambda self, x, *_: x[:, :7]
        assert model()[0].shape[1] == 7
    """
    result = check(tmp_path, source, parameters=parameters)
    result.assert_clean()
    assert "again" not in result.err
