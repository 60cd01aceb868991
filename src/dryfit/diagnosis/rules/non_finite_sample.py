"""An input or a target holds NaN or infinity. A warning, unless it ends the run.

A blank cell or a division by zero is enough. Nothing is raised: the loss of that batch is NaN, and
after one update so is every weight. Values that the script masks or replaces are not reported.
"""

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    readings = torch.rand(40, 3)
    readings[31, 2] = float("nan")
    model = torch.nn.Linear(3, 1)
    for batch in DataLoader(readings, batch_size=4):
        model(batch).sum().backward()
"""
FIX = ("DataLoader(readings,", "DataLoader(readings[readings.isfinite().all(1)],")
NEEDS_ALL_SAMPLES = True
