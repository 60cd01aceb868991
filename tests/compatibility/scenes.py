"""A project, and commands whose reports and statuses are promised."""

import json

import numpy as np
from running import python

RAGGED = """
import numpy as np
np.stack([np.load(f"data/{n:02}.npy") for n in range(20)])
"""
TORCH = """
import numpy as np, torch

class Files(torch.utils.data.Dataset):
    def __len__(self):
        return 20
    def __getitem__(self, n):
        return np.load(f"data/{n:02}.npy")

model = torch.nn.Sequential(torch.nn.MaxPool1d(2), torch.nn.Flatten(), torch.nn.Linear(12, 1))
for x in torch.utils.data.DataLoader(Files(), 1):
    model(x).sum().backward()
"""
LOG = """Traceback (most recent call last):
  File "train.py", line 9, in <module>
    loss = (out - y) ** 2
RuntimeError: The size of tensor a (23) must match the size of tensor b (46) at non-singleton \
dimension 3
"""
CELL = {"cell_type": "code", "metadata": {}, "outputs": [], "source": RAGGED}
FILES = {
    "ragged.py": RAGGED,
    "ragged.ipynb": json.dumps({"nbformat": 4, "metadata": {}, "cells": [CELL]}),
    "model.py": TORCH,
    "fine.py": "",
    "fails.py": "raise SystemExit(7)",
    "endless.py": "import time\ntime.sleep(600)",
    "crash.log": LOG,
    "other.log": "KeyError: 'name'\n",
    "rows.jsonl": "".join(json.dumps({"x": [1] * (2 if n == 7 else 3)}) + "\n" for n in range(20)),
}
# The command behind each file of stored/, but for `--report`.
REPORTS = {
    "check": "check ragged.py",
    "check-notebook": "check ragged.ipynb",
    "check-torch": "check model.py",
    "run": "run ragged.py",
    "run-torch": "run model.py",
    "scan": "scan --strict data rows.jsonl",
    "explain": "explain crash.log",
}


def build(folder):
    (folder / "data").mkdir()
    for n in range(20):
        np.save(folder / f"data/{n:02}.npy", np.ones((3, 12 if n == 13 else 8), "float32"))
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def dryfit_command(folder, words):
    return python(folder, "-m", "dryfit", *words.split())


def report(folder, name):
    done = dryfit_command(folder, REPORTS[name].replace(" ", " --report out.json ", 1))
    assert done.returncode == 1, done.stderr
    return json.loads((folder / "out.json").read_text())
