"""Five small models for benchmarks/memory.py. Each argument is "MODEL plain|checkpointed float32|bfloat16"."""

import gc
import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class Stack(nn.Module):
    def __init__(self, first, blocks, last):
        super().__init__()
        self.first, self.blocks, self.last = first, nn.ModuleList(blocks), last
        self.checkpointed = False

    def run(self, block, x):
        return checkpoint(block, x, use_reentrant=False) if self.checkpointed else block(x)

    def forward(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = self.run(block, x)
        return self.last(x)


def convolution(given, made):
    return nn.Sequential(nn.Conv2d(given, made, 3, padding=1), nn.BatchNorm2d(made), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class UNet(Stack):
    def forward(self, x):
        top = self.run(self.blocks[0], self.first(x))
        middle = self.run(self.blocks[1], F.max_pool2d(top, 2))
        bottom = self.run(self.blocks[2], F.max_pool2d(middle, 2))
        x = self.run(self.blocks[3], torch.cat([middle, F.interpolate(bottom, scale_factor=2)], 1))
        x = self.run(self.blocks[4], torch.cat([top, F.interpolate(x, scale_factor=2)], 1))
        return self.last(x)


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.mix, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        query, key, value = self.mix(self.norm(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        return self.out(F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2))


def mlp():
    blocks = [nn.Sequential(nn.Linear(512, 512), nn.GELU(), nn.Dropout(0.1)) for _ in range(6)]
    return Stack(nn.Linear(64, 512), blocks, nn.Linear(512, 10)), lambda _: (torch.rand(256, 64), torch.randint(10, (256,)))


def resnet():
    blocks = [Residual(convolution(16, 16), convolution(16, 16)) for _ in range(6)]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
    return Stack(convolution(3, 16), blocks, head), lambda _: (torch.rand(16, 3, 32, 32), torch.randint(10, (16,)))


def unet():
    widths = [(8, 8), (8, 16), (16, 32), (48, 16), (24, 8)]
    blocks = [nn.Sequential(convolution(a, b), convolution(b, b)) for a, b in widths]
    return UNet(convolution(3, 8), blocks, nn.Conv2d(8, 5, 1)), lambda _: (torch.rand(4, 3, 64, 64), torch.randint(5, (4, 64, 64)))


def encoder():
    blocks = [nn.TransformerEncoderLayer(64, 4, 256, batch_first=True) for _ in range(4)]
    head = nn.Sequential(nn.Flatten(0, 1), nn.Linear(64, 9))
    return Stack(nn.Embedding(2000, 64), blocks, head), lambda n: (torch.randint(2000, (8, n)), torch.randint(9, (8 * n,)))


def decoder():
    def feed():
        return Residual(nn.LayerNorm(128), nn.Linear(128, 512), nn.SiLU(), nn.Linear(512, 128))

    blocks = [nn.Sequential(Residual(Attention(128)), feed()) for _ in range(4)]
    head = nn.Sequential(nn.Flatten(0, 1), nn.Linear(128, 2000))
    return Stack(nn.Embedding(2000, 128), blocks, head), lambda n: (torch.randint(2000, (4, n)), torch.randint(2000, (4 * n,)))


def train(name, saving, precision):
    model, batch_of = globals()[name]()
    model.checkpointed = saving == "checkpointed"
    optimizer = torch.optim.AdamW(model.parameters())
    for length in (48, 64, 160, 32):
        inputs, targets = batch_of(length)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            loss = F.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    for variant in sys.argv[1:]:
        train(*variant.split())
        gc.collect()
