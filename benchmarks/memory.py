"""Compare the memory forecast with the peak of PyTorch's allocator in real training on the CPU.

python benchmarks/memory.py [MODEL...]
"""

import json
import subprocess
import sys
from itertools import accumulate, product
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
    """The profiler sees every allocation, those inside kernels too."""
    import runpy

    from torch.profiler import ProfilerActivity, profile

    train, peaks = runpy.run_path(str(WORKLOAD))["train"], []
    for variant in variants:
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
            train(*variant.split())
        events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
        events.sort(key=lambda event: event.start_ns())
        peaks.append(max(accumulate(event.nbytes() for event in events)))
    print(json.dumps(peaks))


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
        for name, real, told in zip(
            variants, real_peaks(variants), forecasts(variants), strict=True
        ):
            print(
                f"{name:32} real {real / 1e6:6.1f} MB, forecast {told / real - 1:+.1%}", flush=True
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--real"]:
        train_for_real(sys.argv[2:])
    else:
        main(sys.argv[1:] or ["mlp", "resnet", "unet", "encoder", "decoder"])
