"""Loaders of every kind are followed, and what they give is always freshly loaded."""

import textwrap

import pytest
from running import check

pytestmark = pytest.mark.framework

START = """
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, SequentialSampler

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)

def epoch(loader):
    for x in loader:
        model(x).pow(2).mean().backward()
        optimizer.step()

class Points(Dataset):
    def __init__(self, count, odd=()):
        self.count, self.odd, self.width = count, odd, 4
    def __len__(self):
        return self.count
    def __getitem__(self, i):
        return torch.ones(5 if i in self.odd else self.width)
"""


def program(text):
    return START + textwrap.dedent(text)


def test_subclasses_and_wrappers_have_their_samples_counted_and_named(tmp_path):
    text = """
        from accelerate import Accelerator
        from torchdata.stateful_dataloader import StatefulDataLoader

        class Again:
            def __init__(self, batches):
                self.batches = batches
            def __iter__(self):
                while True:
                    yield from self.batches

        class OneIterator(DataLoader):
            def __init__(self, *args):
                super().__init__(*args)
                object.__setattr__(self, "batch_sampler", Again(self.batch_sampler))
                self.iterator = self._get_iterator()
            def __len__(self):
                return len(self.batch_sampler.batches)
            def __iter__(self):
                for _ in range(len(self)):
                    yield next(self.iterator)

        rows = torch.ones(30, 4)
        loaders = [
            OneIterator(Points(20), 4),
            Accelerator().prepare(DataLoader(Points(40), 4)),
            DataLoader([torch.ones(7, 4)] * 10, batch_size=None),
            DataLoader(rows, None, sampler=BatchSampler(SequentialSampler(rows), 5, False)),
        ]
        for loader in loaders * 3:
            epoch(loader)
        epoch(StatefulDataLoader(Points(100, odd=(13, 90)), 4, num_workers=1))
    """
    result = check(tmp_path, program(text), whole_pass_share=-1)
    assert (result.finding["cause"], result.indices) == ("odd-sample", [13, 90])
    assert result.coverage["samples"] == 20 + 40 + 10 + 30 + 100


def test_a_shortened_pass_sees_what_a_late_epoch_changes(tmp_path):
    text = """
        points = Points(42)
        loader = DataLoader(points, 4, shuffle=True, num_workers=2)
        for number in range(6):
            points.width = 4 if number < 5 else 6
            epoch(loader)
    """
    result = check(tmp_path, program(text), whole_pass_share=-1)
    assert (result.finding["cause"], result.finding["when"]["epoch"]) == ("input-mismatch", 5)
    assert result.coverage["steps"] == 11 + 4 * 2 + 1


def test_samples_are_loaded_untraced_until_one_needs_the_tracer(tmp_path):
    text = """
        class Plain(Points):
            def __getitem__(self, i):
                assert not torch.overrides.has_torch_function((torch.ones(1),))
                return torch.ones(4)

        class OnTheGpu(Points):
            def __getitem__(self, i):
                return torch.ones(4).cuda().cpu()

        class Folded(Points):
            def __getitem__(self, i):
                return super().__getitem__(i).view(2, 2).flatten()

        epoch(DataLoader(Plain(8), 4))
        epoch(DataLoader(OnTheGpu(8), 4, num_workers=int(not torch.cuda.is_available())))
        epoch(DataLoader(Folded(40, odd=(9, 30)), 4))
    """
    result = check(tmp_path, program(text))
    assert result.indices == [9, 30]
    assert result.finding["operands"][0]["shape"] == [5]
