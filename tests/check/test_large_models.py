"""Jobs that the machine could not run: hollow weights, the stand-in GPU and the memory forecast."""

import json
from pathlib import Path

import pytest
from running import check, python

from dryfit.diagnosis.catalogue import CAUSES

pytestmark = pytest.mark.framework

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_a_model_of_40_gb_is_built_trained_saved_and_loaded(tmp_path):
    result = check(
        tmp_path,
        """
        import copy, os, resource, torch
        from safetensors.torch import load_file, save_file
        from torch import nn
        CLASSES = 10

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.table = nn.Embedding(1_000_000, 8192)
                self.experts = nn.Parameter(torch.randn(24, 8192, 8192) * 0.02)
                self.body = nn.Sequential(nn.Linear(8192, 8192), nn.Dropout(), nn.LayerNorm(8192))
                self.head = nn.Linear(8192, CLASSES)
                self.register_buffer("order", torch.arange(100_000))
                nn.init.trunc_normal_(self.table.weight)

            def forward(self, ids):
                x = self.table(self.order[ids]).mean(1)
                return self.head(self.body(x @ self.experts[x[0, :24].argmax().item()]))

        model = Net().to("cuda", torch.bfloat16)
        average = copy.deepcopy(model)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)

        def epoch(labels):
            data = torch.utils.data.TensorDataset(torch.randint(1000, (40, 16)), labels)
            for ids, wanted in torch.utils.data.DataLoader(data, 4):
                nn.functional.cross_entropy(model(ids.cuda()), wanted.cuda()).backward()
                optimizer.step()
                optimizer.zero_grad()

        epoch(torch.arange(40) % 10)
        torch.save([copy.deepcopy(model.state_dict()), optimizer.state_dict()], "last.pt")
        save_file(model.state_dict(), "last.safetensors")
        assert os.path.getsize("last.pt") + os.path.getsize("last.safetensors") < 10**7
        weights, state = torch.load("last.pt", map_location="cuda")
        optimizer.load_state_dict(state)
        for saved in (weights, load_file("last.safetensors")):
            average.load_state_dict(saved)
            assert saved["order"][77] == 77 and saved["experts"].shape == (24, 8192, 8192)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1 << 20, "over 1 GiB"
        epoch(torch.arange(40) % 10 + (torch.arange(40) == 29))
        """,
        env=NO_GPU,
    )
    assert (result.finding["cause"], result.indices) == ("label-range", [29])
    assert result.coverage["steps_computed"] == 0
    assert "stood in for" in result.not_covered
    memory = result.report["memory"]
    assert memory["weights"] == pytest.approx(19.74e9, rel=0.01)
    assert memory["optimizer"] == pytest.approx(2 * memory["weights"], rel=0.01)


def test_a_real_checkpoint_is_read_for_its_shapes_and_data_keeps_its_values(tmp_path):
    result = check(
        tmp_path,
        """
        import torch
        from safetensors.torch import load_file, save_file
        saved = {"0.weight": torch.full((900, 800), 7.0), "0.bias": torch.full((900,), 7.0)}
        data = {"features": torch.full((900, 800), 7.0)}
        for name, tensors in (("model", saved), ("data", data)):
            torch.save(tensors, f"{name}.pt")
            save_file(tensors, f"{name}.safetensors")
        model = torch.nn.Sequential(torch.nn.Linear(800, 1000))
        for load, suffix in ((torch.load, "pt"), (load_file, "safetensors")):
            assert load(f"data.{suffix}")["features"][5, 5] == 7
            saved = load(f"model.{suffix}")
            assert saved["0.bias"][5] == 7 and saved["0.weight"][5, 5] != 7
        model.load_state_dict(saved)
        """,
        parameters=500_000,
    )
    assert result.finding["cause"] == "checkpoint-shape"
    assert "900" in result.text and "1000" in result.text.replace(",", "")


def test_a_failure_that_stand_ins_may_have_caused_is_no_error(tmp_path):
    result = check(
        tmp_path,
        """
        import torch
        model = torch.nn.Linear(800, 1000)
        for _ in range(3):
            scores = model(torch.rand(64, 800))
            scores[scores[:, 0] > 0.5] + torch.ones(64, 1000)
        """,
        parameters=500_000,
    )
    result.assert_clean("partial")
    assert "whether they caused its RuntimeError" in result.not_covered


def test_a_script_that_insists_on_cuda_runs_on_the_stand_in(tmp_path):
    result = check(
        tmp_path,
        """
        import threading, torch
        from torch.utils.checkpoint import checkpoint
        if not torch.cuda.is_available():
            raise SystemExit("no luck")
        assert torch.cuda.device_count() == 1 and torch.cuda.is_bf16_supported()
        assert torch.cuda.get_device_properties(0).major >= 8 and torch.cuda.mem_get_info()[0]
        generator = torch.Generator("cuda").manual_seed(0)
        assert isinstance(generator, torch.Generator)
        torch.cuda.set_rng_state(torch.cuda.random.get_rng_state())
        with torch.device("cuda"), torch.cuda.device(0):
            model = torch.nn.Linear(4, 3)
        torch.empty(2, pin_memory=True).type(torch.cuda.FloatTensor).type("torch.cuda.HalfTensor")
        moved = []
        mover = threading.Thread(target=lambda: moved.append(torch.ones(2).to(0)))
        mover.start(), mover.join()
        assert moved[0].is_cuda and moved[0].device.type == "cuda" and not moved[0].cpu().is_cuda
        optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler()
        stream, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(True) for _ in "12")
        for _ in range(3):
            start.record()
            with torch.cuda.stream(stream):
                x = torch.randn(8, 4, device="cuda", generator=generator)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.autocast("cuda"):
                y = checkpoint(lambda x: model(x + torch.ones(4, device="cuda")), x, use_reentrant=False)
                assert (y.dtype, y.softmax(1).dtype) == (torch.float16, torch.float32)
            scaler.scale(y.sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            end.record()
            assert start.elapsed_time(end) >= 0
        """,
        env=NO_GPU,
    )
    result.assert_clean()
    assert result.coverage["steps"] == 3 and "checked on the CPU" in result.not_covered


def test_the_longest_batch_is_what_runs_out_of_memory(tmp_path):
    example = CAUSES["out-of-memory"]
    result = check(tmp_path, example.faulty, "--device-memory", "100MB", env=NO_GPU)
    finding, memory = result.finding, result.report["memory"]
    assert (finding["cause"], finding["severity"], result.status) == ("out-of-memory", "warning", 0)
    assert memory["when"]["step"] == 4 and memory["samples"][0]["index"] == 37
    parts = ("weights", "gradients", "optimizer", "activations")
    assert memory["peak"] == sum(memory[part] for part in parts)
    assert "a batch size of 5 in place of 8, or a length of at most 6,0" in finding["help"]


def test_a_script_that_asks_first_stays_on_the_cpu_and_its_forecast_holds(tmp_path):
    variant = "decoder checkpointed float32"
    program = (BENCHMARKS / "workloads" / "memory_models.py").read_text()
    asking = "assert not torch.cuda.is_available() and not torch.ones(1).is_cuda\n"
    result = check(tmp_path, program + asking, args=[variant], env=NO_GPU)
    result.assert_clean()
    assert "GPU" not in result.not_covered + result.err
    real = python(tmp_path, BENCHMARKS / "memory.py", "--real", variant)
    ((peak, _),) = json.loads(real.stdout.splitlines()[-1])
    assert result.report["memory"]["peak"] == pytest.approx(peak, rel=0.1)
