"""A class-conditional UNet from Diffusers. Picture 15,888 has a class that the embedding lacks."""

import sys
import time

import numpy as np
import torch
from diffusers import DDPMScheduler, UNet2DModel
from torch.utils.data import DataLoader, TensorDataset

PICTURES, CLASSES, BATCH = 16_000, 10, 8


def make_data():
    rng = np.random.default_rng(0)
    labels = [CLASSES if i == 15_888 else i % CLASSES for i in range(PICTURES)]
    np.savez("data.npz", pixels=rng.integers(0, 256, (PICTURES, 3, 32, 32), "u1"), labels=labels)


def main(mode):
    with np.load("data.npz") as data:
        pictures = TensorDataset(torch.from_numpy(data["pixels"]), torch.from_numpy(data["labels"]))
    loader = DataLoader(pictures, batch_size=BATCH)
    model = UNet2DModel(
        sample_size=32,
        block_out_channels=(64, 128, 128),
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        num_class_embeds=CLASSES,
    )
    scheduler = DDPMScheduler()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step, (pixels, labels) in enumerate(loader):
        if mode == "floor":
            continue
        if step == 3:
            started = time.perf_counter()
        if mode == "pace" and step == 13:
            print((time.perf_counter() - started) / 10 * (15_888 // BATCH))
            return
        clean = pixels / 127.5 - 1
        noise, times = torch.randn_like(clean), torch.randint(1000, (len(clean),))
        guess = model(scheduler.add_noise(clean, noise, times), times, labels).sample
        torch.nn.functional.mse_loss(guess, noise).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "train"
    make_data() if chosen == "make" else main(chosen)
