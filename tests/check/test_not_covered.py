"""A check says what it stood in for, what it left to chance, and what never ran."""

import textwrap

import pytest
from running import check

TRAINING = """
import numpy as np, torch
{seeding}

class Net(torch.nn.Linear):
    def forward(self, x):
        return squashed(super().forward(x))
    def predict(self, x):
        return self(x).argmax(1)

def collate(samples):
    return torch.stack(samples)

@torch.jit.script
def squashed(x):
    return x.tanh()

model = Net(4, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
rows = torch.ones(80, 4)[np.random.permutation(80)]
loader = torch.utils.data.DataLoader(
    rows, 4, collate_fn=collate, num_workers=1, persistent_workers=True
)
for x in loader:
    model(x).sum().backward()
    optimizer.step()
"""


@pytest.mark.framework
def test_stand_ins_an_unseeded_split_and_an_unused_method_are_named(tmp_path):
    result = check(tmp_path, TRAINING.format(seeding="torch.manual_seed(0)"), "--seed", "3")
    result.assert_clean()
    stand_ins, seed, functions = result.coverage["not_covered"]
    assert f"stand-ins in {20 - result.coverage['steps_computed']} steps" in stand_ins
    assert "only `--seed 3` was tried" in seed
    assert functions == "functions that never ran: `Net.predict` (train.py:7)"


@pytest.mark.framework
def test_nothing_is_left_where_all_is_seeded_computed_and_called(tmp_path):
    text = TRAINING.format(seeding="torch.manual_seed(0); np.random.seed(0)") + "model.predict(x)"
    result = check(tmp_path, text, "--full")
    assert "not covered: nothing" in result.out


def test_only_a_few_functions_are_named_and_none_that_another_process_ran(tmp_path):
    (tmp_path / "parts.py").write_text("".join(f"def f{n}():\n    pass\n" for n in range(7)))
    text = """
        import multiprocessing, parts

        if __name__ == "__main__":
            [parts.f0() for _ in range(256)]
            worker = multiprocessing.get_context("spawn").Process(target=parts.f1)
            worker.start()
            worker.join()
    """
    assert check(tmp_path, textwrap.dedent(text)).coverage["not_covered"][-1] == (
        "functions that never ran: `f2` (parts.py:5), `f3` (parts.py:7), `f4` (parts.py:9) and 2 more"
    )
