"""Spot keywords from audio features, with stochastic depth."""
import os
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

WIDTH = int(os.environ.get("WIDTH", 256))


class Spotter(nn.Module):
    def __init__(self, drop_rate):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(39, WIDTH)])
        self.layers.extend(nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.out = nn.Linear(WIDTH, 12)
        self.drop_rate = drop_rate
        self.rng = random.Random(14)

    def forward(self, x):
        for layer in self.layers:
            if self.training and self.rng.random() < self.drop_rate:
                continue
            x = F.relu(layer(x))
        return self.out(x)


rng = np.random.default_rng(5)
features = torch.from_numpy(rng.normal(size=(25_600, 39)).astype("float32"))
keywords = features[:, :12].argmax(dim=1)
loader = DataLoader(TensorDataset(features, keywords), batch_size=64, shuffle=True)

torch.manual_seed(0)
model = Spotter(drop_rate=0.002)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(5):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch} loss {loss.item():.4f}")
