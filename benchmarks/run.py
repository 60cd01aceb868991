"""What `dryfit run` adds to a real training step.

A machine's speed drifts by more than that from one run to the next. So a plain run and a watched
one are both alive and take turns, one step each, and the times of each pair of steps are compared.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import RUN, WORKLOADS, compile_dryfit, run

STEPS, WARM_UP = 120, 5
TURN = """
import sys, time
def turn(started=[0.0]):
    print("took", time.perf_counter() - started[0], flush=True)
    if not sys.stdin.readline():
        sys.exit()
    started[0] = time.perf_counter()
"""


def taking_turns(source):
    source = re.sub(r"( +)optimizer.step\(\)", r"\g<0>\n\1turn()", source)
    callback = "keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: turn())"
    return TURN + source.replace("verbose=2", f"verbose=0, callbacks=[{callback}]")


def await_step(process):
    return next(float(line.split()[1]) for line in process.stdout if line.startswith("took"))


def measure(workload, folder):
    Path(folder, "train.py").write_text(taking_turns(workload.read_text()))
    run(folder, "train.py", "make")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    pair = [
        subprocess.Popen([sys.executable, *words, "train.py"], cwd=folder, text=True, **pipes)
        for words in ((), RUN)
    ]
    times = [[await_step(process)] for process in pair]
    for step in range(STEPS + WARM_UP):
        for side in (step % 2, 1 - step % 2):
            print(file=pair[side].stdin, flush=True)
            times[side].append(await_step(pair[side]))
    for process in pair:
        process.communicate()
    plain, watched = (side[-STEPS:] for side in times)
    added = sorted(100 * (b / a - 1) for a, b in zip(plain, watched, strict=True))
    spread = round(STEPS**0.5)  # ranks either side of the median that hold it 19 times in 20
    low, high = added[STEPS // 2 - spread], added[STEPS // 2 + spread]
    print(
        f"| `{workload.stem}` | {statistics.median(plain) * 1e3:.0f} ms "
        f"| {statistics.median(added):+.1f}% | {low:+.1f}% to {high:+.1f}% |",
        flush=True,
    )


if __name__ == "__main__":
    compile_dryfit()
    print("| Workload | A plain step | Added by `run` | 95% interval |\n|---|---|---|---|")
    for name in ("keras_unet", "torch_resnet", "torch_text"):
        with tempfile.TemporaryDirectory() as scratch:
            measure(WORKLOADS / f"{name}.py", scratch)
