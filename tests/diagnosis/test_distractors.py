"""The line to change, among lines with the same number or name that have no part in the fault."""

import pytest

# `# here` marks the line to change, and `# not here` each line that must not be offered.
PROGRAMS = {
    "an equal constant": (
        "head-size",
        """
        import torch
        EPOCHS = 6  # not here
        CLASSES = 6  # here
        PATIENCE = 6  # not here
        head = torch.nn.Linear(4, CLASSES)
        for epoch in range(EPOCHS):
            torch.nn.functional.binary_cross_entropy_with_logits(head(torch.rand(8, 4)), torch.rand(8, 9))
        """,
    ),
    "a like layer that never runs": (
        "feature-size",
        """
        import torch
        from torch import nn
        spare = nn.Linear(16, 2)  # not here
        body = nn.Linear(4, 20)
        head = nn.Linear(16, 2)  # here
        other = nn.Linear(16, 2)  # not here
        head(body(torch.rand(8, 4)))
        """,
    ),
    "a name used in two functions": (
        "label-range",
        """
        import torch
        def palette():
            count = 5  # not here
            return list(range(count))
        def model():
            count = 5  # here
            return torch.nn.Linear(4, count)
        def legend():
            count = 5  # not here
            return palette()[:count]
        legend()
        torch.nn.functional.cross_entropy(model()(torch.rand(3, 4)), torch.tensor([1, 7, 2]))
        """,
    ),
    "a default that the call overrides": (
        "label-range",
        """
        import torch
        def build(words=50):  # not here
            return torch.nn.Embedding(words, 4)
        VOCABULARY = 50  # here
        build(words=VOCABULARY)(torch.tensor([[3, 61, 7]]))
        """,
    ),
    "a flag with the same default": (
        "input-mismatch",
        """
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--epochs", type=int, default=10)  # not here
        parser.add_argument("--features", type=int, default=10)  # here
        parser.add_argument("--log-every", type=int, default=10)  # not here
        args = parser.parse_args()
        model = torch.nn.Linear(args.features, 2)
        for x in torch.utils.data.DataLoader(torch.rand(32, 12), 8):
            model(x)
        """,
    ),
    "a width that an earlier layer needs": (
        "feature-size",
        """
        import torch
        from torch import nn
        WIDTH = 16  # not here
        first = nn.Linear(WIDTH, 24)
        second = nn.Linear(WIDTH, 2)  # here
        second(first(torch.rand(8, 16)))
        """,
    ),
    "a head that is first used late": (
        "head-size",
        """
        import torch
        from torch import nn
        early = nn.Linear(4, 3)  # not here
        late = nn.Linear(4, 5)  # here
        data = torch.utils.data.TensorDataset(torch.rand(64, 4), torch.rand(64, 3))
        for step, (x, y) in enumerate(torch.utils.data.DataLoader(data, 8)):
            nn.functional.mse_loss((early if step < 5 else late)(x), y).backward()
        """,
    ),
    "a limit that the model asserts": (
        "label-range",
        """
        import torch
        WIDTH = 33  # not here
        LONGEST = 33  # here
        class Net(torch.nn.Module):
            def __init__(self, longest, width):
                super().__init__()
                self.longest, self.words = longest, torch.nn.Embedding(18, width)
            def forward(self, ids):
                length = ids.shape[1]
                assert length <= self.longest, f"length {length} is over {self.longest}"
                return self.words(ids)
        Net(LONGEST, WIDTH)(torch.randint(18, (4, 65)))
        """,
    ),
    "rows that a reshape has merged away": (
        "reshape-size",
        """
        import torch
        STEPS, WORLDS = 16, 4  # not here
        flat = torch.zeros(STEPS, WORLDS, 3).reshape(STEPS, -1)  # here
        torch.nn.Linear(3, 2)(flat[torch.arange(STEPS * WORLDS)[-8:]])
        """,
    ),
    "labels that were not shifted": (
        "unpaired-data",
        """
        import torch
        model = torch.nn.Linear(5, 5)  # not here
        for batch in torch.utils.data.DataLoader(torch.rand(8, 9, 5), 4):
            wanted = batch.float()  # here
            (model(batch[:, :-1]) * wanted).sum().backward()
        """,
    ),
    "a batch size written twice": (
        "fixed-batch-size",
        """
        import torch
        WIDTH = 16  # not here
        model = torch.nn.Linear(4, 3)
        for x in torch.utils.data.DataLoader(torch.rand(70, 4), 16):
            unused = torch.zeros(16, 3)  # not here
            noise = torch.randn(16, 3)  # here
            (model(x) + noise).sum().backward()
        """,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_lines_that_matter_are_offered(name, check):
    cause, source = PROGRAMS[name]
    result = check(source)
    assert result.finding["cause"] == cause, result.out
    assert result.lines_to_change[0].endswith("# here"), result.out
    assert not any(line.endswith("# not here") for line in result.lines_to_change), result.out
