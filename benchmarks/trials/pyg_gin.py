"""A GIN from PyTorch Geometric, sized as in OGB's baseline. Graph 63,552 has an unknown atom."""

import sys
import time

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_mean_pool

GRAPHS, ATOMS, WIDTH, BATCH = 64_000, 100, 300, 32


def make_data():
    rng = np.random.default_rng(0)
    sizes = rng.integers(10, 42, GRAPHS)
    atoms = [rng.integers(ATOMS, size=size) for size in sizes]
    for i, graph in enumerate(atoms):
        if i == 63_552:
            graph[3] = ATOMS
    bonds = np.hstack([rng.integers(size, size=(2, 2 * size)) for size in sizes])
    np.savez("graphs.npz", sizes=sizes, atoms=np.concatenate(atoms), bonds=bonds)


def load_graphs():
    with np.load("graphs.npz") as data:
        atoms = torch.from_numpy(data["atoms"]).split(data["sizes"].tolist())
        bonds = torch.from_numpy(data["bonds"]).split((2 * data["sizes"]).tolist(), dim=1)
    return [Data(x, edges, y=len(x) % 2) for x, edges in zip(atoms, bonds, strict=True)]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(ATOMS, WIDTH)
        self.body = GIN(WIDTH, WIDTH, num_layers=5, norm="batch_norm", dropout=0.5)
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, graphs):
        nodes = self.body(self.embed(graphs.x), graphs.edge_index)
        return self.head(global_mean_pool(nodes, graphs.batch))


def main(mode):
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters())
    for step, graphs in enumerate(DataLoader(load_graphs(), batch_size=BATCH)):
        if mode == "floor":
            continue
        if step == 3:
            started = time.perf_counter()
        if mode == "pace" and step == 13:
            print((time.perf_counter() - started) / 10 * (63_552 // BATCH))
            return
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(graphs), graphs.y).backward()
        optimizer.step()


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "train"
    make_data() if chosen == "make" else main(chosen)
