"""YOLOv8n, 125 steps an epoch. Epoch 16 gets a size that the strides do not divide."""

import os
import sys
import time
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": os.getcwd()}

import numpy as np
from PIL import Image
from torch.nn.functional import interpolate
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer

PHOTOS, BATCH, EPOCHS = {"train": 1_000, "val": 32}, 8, 18
SIZES = [368 if i == 16 else 320 for i in range(EPOCHS)]


def make_data():
    rng = np.random.default_rng(0)
    for split, count in PHOTOS.items():
        for kind in ("images", "labels"):
            Path(kind, split).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, 256, (15, 20, 3), "u1")
            Image.fromarray(pixels).resize((320, 240)).save(f"images/{split}/{number}.jpg")
            boxes = rng.uniform(0.2, 0.6, (rng.integers(1, 6), 4))
            lines = [" ".join(map(str, [rng.integers(3), *box])) for box in boxes]
            Path(f"labels/{split}/{number}.txt").write_text("\n".join(lines))
    Path("data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b, c]\n")


class ResizingTrainer(DetectionTrainer):
    def preprocess_batch(self, batch):
        batch = super().preprocess_batch(batch)
        if SIZES[self.epoch] != self.args.imgsz:
            batch["img"] = interpolate(batch["img"], size=SIZES[self.epoch])
        return batch


def only_load(trainer):
    for _ in trainer.train_loader:
        pass
    raise SystemExit


def pace(trainer, ends):
    ends.append(time.perf_counter())
    if len(ends) == 13:
        print(f"\n{(ends[-1] - ends[2]) / 10 * 2_000}", flush=True)
        os._exit(0)  # or the progress bar would write after it


def main(mode):
    model, ends = YOLO("yolov8n.yaml"), []
    if mode == "floor":
        model.add_callback("on_train_start", only_load)
    if mode == "pace":
        model.add_callback("on_train_batch_end", lambda trainer: pace(trainer, ends))
    settings = {"data": "data.yaml", "imgsz": 320, "amp": False, "plots": False, "project": "out"}
    model.train(ResizingTrainer, epochs=EPOCHS, batch=BATCH, **settings)


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "train"
    make_data() if chosen == "make" else main(chosen)
