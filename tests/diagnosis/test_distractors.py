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
