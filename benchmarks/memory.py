"""Compare the memory forecast with the peak of tensor memory in real training on the CPU.

python benchmarks/memory.py [MODEL...]
"""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path
from unittest import mock

import dryfit
from dryfit.checking import hardware
from dryfit.evidence.run import MemoryNeed

WORKLOAD = Path(__file__).with_name("workloads") / "memory_models.py"


def real_peaks(variants):
    done = subprocess.run(
        [sys.executable, __file__, "--real", *variants], capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def train_for_real(variants):
    import runpy

    from torch.profiler import ProfilerActivity, profile

    train, peaks = runpy.run_path(str(WORKLOAD))["train"], []
    for variant in variants:
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
            train(*variant.split())
        peaks.append(peaks_in(profiler.profiler.kineto_results.events()))
    print(json.dumps(peaks))


def peaks_in(events):
    """The allocator's peak between operators, and that with the scratch space inside them."""
    held = between = inside = busy_until = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        if event.start_ns() > busy_until:
            between = max(between, held)
        if event.name() == "[memory]":
            held += event.nbytes()
            inside = max(inside, held)
        elif event.name().startswith("aten::"):
            busy_until = max(busy_until, event.end_ns())
    return between, inside


def forecasts(variants):
    """One check serves them all. Its report has only the greatest, so the journal is read."""
    with mock.patch.object(hardware, "forecast", wraps=hardware.forecast) as forecast:
        dryfit.check(WORKLOAD, variants, quiet=True)
    needs = forecast.call_args.args[0].main.all(MemoryNeed)
    return list({need.series: need.peak.total for need in needs}.values())


def main(models):
    for model in models:
        every = product([model], ("plain", "checkpointed"), ("float32", "bfloat16"))
        variants = [" ".join(settings) for settings in every]
        rows = zip(variants, real_peaks(variants), forecasts(variants), strict=True)
        for name, (tensors, scratch), told in rows:
            errors = f"{told / tensors - 1:+.1%}, or {told / scratch - 1:+.1%} with scratch space"
            print(f"{name:32} real {tensors / 1e6:6.1f} MB, forecast {errors}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--real"]:
        train_for_real(sys.argv[2:])
    else:
        main(sys.argv[1:] or ["mlp", "resnet", "unet", "encoder", "decoder"])
