"""torchvision's Faster R-CNN. Photo 3,972 has a class that the head lacks."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.models.detection import fasterrcnn_resnet50_fpn
from torchvision.transforms.functional import to_tensor

PHOTOS, CLASSES, BATCH = 4_000, 5, 2


def make_data():
    rng, targets = np.random.default_rng(0), []
    Path("photos").mkdir()
    for i in range(PHOTOS):
        pixels = rng.integers(0, 256, (15, 20, 3), "u1")
        Image.fromarray(pixels).resize((320, 240)).save(f"photos/{i:05d}.jpg")
        corners = rng.uniform(0, 120, (rng.integers(1, 6), 2))
        boxes = np.hstack([corners, corners + rng.uniform(30, 110, corners.shape)])
        labels = rng.integers(1, CLASSES, len(boxes))
        if i == 3_972:
            labels[:] = CLASSES
        targets.append({"boxes": boxes.tolist(), "labels": labels.tolist()})
    Path("targets.json").write_text(json.dumps(targets))


class Photos(Dataset):
    def __init__(self):
        self.targets = json.loads(Path("targets.json").read_text())

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        target = {key: torch.tensor(value) for key, value in self.targets[index].items()}
        return to_tensor(Image.open(f"photos/{index:05d}.jpg")), target


def main(mode):
    loader = DataLoader(Photos(), BATCH, collate_fn=lambda rows: tuple(zip(*rows, strict=True)))
    model = fasterrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=CLASSES, min_size=240, max_size=320
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    for step, (images, targets) in enumerate(loader):
        if mode == "floor":
            continue
        if step == 3:
            started = time.perf_counter()
        if mode == "pace" and step == 13:
            print((time.perf_counter() - started) / 10 * (3_972 // BATCH))
            return
        loss = sum(model(list(images), list(targets)).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "train"
    make_data() if chosen == "make" else main(chosen)
