"""What dryfit itself costs: at start-up, for each hollow step and for each sample."""

import re
import tempfile
from pathlib import Path

from timing import CHECK, RUN, WORKLOADS, compile_dryfit, fastest, run

# Each program times its own loop, after a warm-up, and prints the seconds for one item.
STEP = """
import sys, time, torch
from torch_resnet import resnet18
model = resnet18()
optimizer = torch.optim.AdamW(model.parameters())
images, labels = torch.rand(8, 3, 96, 96), torch.arange(8)
forward = model
if "bare" in sys.argv:  # only the script's own part of a hollow step: its loss and zero_grad
    logits = torch.rand(8, 100)
    forward, optimizer.step = lambda _: logits.clone().requires_grad_(), lambda: None
times = []
for images, labels in torch.utils.data.DataLoader([(images, labels)] * 1500, batch_size=None):
    times.append(time.perf_counter())
    loss = torch.nn.functional.cross_entropy(forward(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("each", (times[-1] - times[-1001]) / 1000)
"""
SAMPLE = """
import time, torch
class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 128_000
    def __getitem__(self, index):
        {body}
loader = torch.utils.data.DataLoader(Samples(), batch_size=32, collate_fn=len)
pixels, tokens = torch.rand(3, 96, 96), torch.arange(1, 41)
started = time.perf_counter()
for _ in loader:
    pass
print("each", (time.perf_counter() - started) / len(loader.dataset))
"""
SMALL_STEPS = {
    "PyTorch": """
import time, torch
model = torch.nn.Linear(8, 4)
optimizer, times = torch.optim.SGD(model.parameters()), []
for x, y in torch.utils.data.DataLoader([(torch.rand(8), 1)] * 24_000, 8):
    times.append(time.perf_counter())
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
print("each", (times[-1] - times[-2001]) / 2000)
""",
    "Keras": """
import time, keras, numpy as np
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
for _ in range(2):
    started = time.perf_counter()
    model.fit(np.ones((8000, 8)), np.ones(8000), batch_size=8, verbose=0)
print("each", (time.perf_counter() - started) / 1000)
""",
}
SAMPLES = {
    "an image and a label": "return pixels, index % 10",
    "40 token ids and a label": "return tokens, index % 10",
    "an image and a label, with a file opened": (
        "open('train.py', 'rb', 0).close(); return pixels, index % 10"
    ),
}


def each(folder, *words):
    outputs = [run(folder, *words).output for _ in range(3)]
    return min(float(re.search(r"each (\S+)", output)[1]) for output in outputs)


def main(folder):
    script = Path(folder, "train.py")
    script.write_text("")
    added = fastest(folder, *CHECK, "train.py", rounds=15) - fastest(folder, "train.py", rounds=15)
    print(f"| Start-up and report | {added:.2f} s |")
    Path(folder, "torch_resnet.py").write_text((WORKLOADS / "torch_resnet.py").read_text())
    script.write_text(STEP)
    added = each(folder, *CHECK, "train.py") - each(folder, "train.py", "bare")
    print(f"| A hollow step of a ResNet-18 | {added * 1e3:.2f} ms |")
    for name, body in SAMPLES.items():
        script.write_text(SAMPLE.format(body=body))
        added = each(folder, *CHECK, "train.py") - each(folder, "train.py")
        print(f"| A sample: {name} | {added * 1e6:.1f} µs |")
    for name, program in SMALL_STEPS.items():
        script.write_text(program)
        added = each(folder, *RUN, "train.py") - each(folder, "train.py")
        print(f"| A step of 8 samples under `run`, in {name} | {added * 1e3:.2f} ms |")


if __name__ == "__main__":
    compile_dryfit()
    print("| dryfit's own time | |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
