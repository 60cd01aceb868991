"""Faults that raise nothing, each beside a twin that is right."""

PROGRAM = """
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

data = TensorDataset(torch.rand(60, 7, 4), torch.randint(3, (60,)), torch.rand(60))
three, one = nn.Linear(4, 3), nn.Linear(4, 1)
across, along = nn.GRU(4, 5), nn.GRU(4, 5, batch_first=True)
for x, ids, prices in DataLoader(data, 20):
    scores, value = three(x.mean(1)), one(x.mean(1))
    best = scores.argmax(1, keepdim=True)
{}
"""
TWINS = {
    "silent-broadcast": {
        "F.mse_loss(value, prices)": "F.mse_loss(value[:, 0], prices)",
        "F.l1_loss(value, scores.detach() * x[:, 0, :3])": "F.l1_loss(scores, x[:, 0, :3])",
        "(best == ids).float().mean()": "(best[:, 0] == ids).float().mean()",
        "(scores[:, ids] - prices).pow(2).mean()": "(value - value.T).abs().mean()",
        "(prices - scores.sum()).pow(2).mean()": "(prices - scores.sum(1)).pow(2).mean()",
    },
    "merged-axes": {"x.reshape(7, 20, 4).sum()": "x.transpose(0, 1).reshape(7, 80).sum()"},
    "axis-order": {"across(x)": "along(x), across(x.transpose(0, 1))"},
}


def program(lines):
    return PROGRAM.format("\n".join(f"    {line}" for line in lines))


def test_each_fault_gets_a_warning_on_its_line(check):
    faults = {line: cause for cause, twins in TWINS.items() for line in twins}
    result = check(program(faults))
    assert (result.status, result.report["verdict"]) == (0, "fits")
    lines = [line.strip() for line in result.source.splitlines()]
    warned = {
        lines[place["line"] - 1]: finding["cause"]
        for finding in result.report["findings"]
        for place in finding["change_at"]
    }
    assert {line: warned.get(line) for line in faults} == faults


def test_their_twins_get_none(check):
    check(program(line for twins in TWINS.values() for line in twins.values())).assert_clean()
