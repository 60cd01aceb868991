"""Time a check beside the floor (loading the data once) and beside plain training.

Give the scripts to time, or none for all of `workloads`. Those in `trials` need more libraries.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from timing import CHECK, WORKLOADS, compile_dryfit, peak_megabytes, run

ROUNDS = 2
# What makes each workload's one bad sample.
FAULT = re.compile(r"if i == [\d_]+(?= else|:)")
VERDICT = re.compile(r"(?m)^(fits|partial|faulty|inconclusive):")


def prepare(folder, source):
    shutil.rmtree(folder)
    Path(folder).mkdir()
    Path(folder, "train.py").write_text(source)
    run(folder, "train.py", "make")


def measure(workload, folder):
    prepare(folder, workload.read_text())
    pace, plain_memory = peak_megabytes(folder, "train.py", "pace")
    floors, checks = [], []
    for _ in range(ROUNDS):
        floors.append(run(folder, "train.py", "floor").seconds)
        checks.append(run(folder, *CHECK, "--report", "report.json", "train.py").seconds)
    covered = json.loads(Path(folder, "report.json").read_text())["coverage"]
    _, memory = peak_megabytes(folder, *CHECK, "train.py")
    prepare(folder, FAULT.sub("if False", workload.read_text()))
    mended = run(folder, *CHECK, "train.py")
    cells = [
        f"`{workload.stem}`",
        f"{float(pace.split()[-1]):.0f} s",
        f"{min(floors):.1f} s",
        f"{min(checks):.1f} s",
        f"{covered['steps_computed']} of {covered['steps']:,}",
        f"{mended.seconds:.1f} s, `{VERDICT.search(mended.output)[1]}`",
        f"{memory} MB against {plain_memory} MB",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    compile_dryfit()
    print("| Workload | Plain | Floor | Check | Computed | Without the fault | Peak memory |")
    print("|---" * 7 + "|")
    for path in [*map(Path, sys.argv[1:])] or sorted(WORKLOADS.glob("*.py")):
        if FAULT.search(path.read_text()):
            with tempfile.TemporaryDirectory() as scratch:
                measure(path, scratch)
        else:
            print(f"{path.name} plants no fault, so it is left out", file=sys.stderr)
