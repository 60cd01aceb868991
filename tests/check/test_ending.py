"""A check always ends, and says how far it got."""

import json
import os
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
from running import COMMAND, check, environment, write

pytestmark = pytest.mark.framework

TORCH = """
import itertools, os, time, torch
from torch.utils.data import DataLoader, Dataset

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)

def step(x):
    loss = model(x).pow(2).mean()
    loss.backward()
    optimizer.step()
    return loss.item()

class Slow(Dataset):
    def __init__(self, count, seconds):
        self.count, self.seconds = count, seconds
    def __len__(self):
        return self.count
    def __getitem__(self, i):
        time.sleep(self.seconds)
        return torch.ones(4)
"""

IN_A_HURRY = {"whole_pass_share": -1}  # from the first step on


def program(text):
    return TORCH + textwrap.dedent(text)


@pytest.mark.parametrize(
    "loop",
    [
        "for x in itertools.repeat(torch.ones(2, 4)):\n    step(x)",
        "while step(torch.ones(2, 4)) > -1:\n    pass",
        "while True:\n    try:\n        step(torch.ones(2, 4))\n    except BaseException:\n        pass",
        "step(torch.ones(2, 4))\nwhile True:\n    time.sleep(1)",
    ],
    ids=["endless", "low-loss", "catches-all", "sleeps"],
)
def test_endless_loops_are_partial(loop, tmp_path):
    result = check(tmp_path, f"{TORCH}{loop}\nprint('done')\n", grace=0.2)
    result.assert_clean("partial")
    assert f"lines never reached: train.py:{len(result.source.splitlines())}" in result.not_covered


def test_later_passes_are_cut_short_to_reach_the_code_after_training(tmp_path):
    text = """
        loader, history = DataLoader(Slow(200, 0), 10), []
        for epoch in range(5):
            history.append([step(x) for x in loader])
        assert [len(history), len(history[0]), len(history[-1])] == [5, 20, 2]
        model(torch.ones(2, 5))
    """
    result = check(tmp_path, program(text), **IN_A_HURRY)
    assert result.finding["raised_at"]["line"] == len(result.source.splitlines())
    assert "cut short" in result.not_covered


def test_passes_over_one_endless_iterator_are_cut_short(tmp_path):
    text = """
        class Again:
            def __init__(self, sampler):
                self.sampler = sampler
            def __iter__(self):
                while True:
                    yield from self.sampler

        class Endless(DataLoader):
            def __init__(self, *args):
                super().__init__(*args)
                object.__setattr__(self, "batch_sampler", Again(self.batch_sampler))
                self.iterator = super().__iter__()
            def __len__(self):
                return len(self.batch_sampler.sampler)
            def __iter__(self):
                for _ in range(len(self)):
                    yield next(self.iterator)

        loader = Endless(Slow(200, 0), 10)
        print([len([step(x) for x in loader]) for epoch in range(3)])
    """
    result = check(tmp_path, program(text), **IN_A_HURRY)
    assert "[20, 2, 2]" in result.err
    assert "cut short" in result.not_covered


def test_later_keras_epochs_are_cut_short(tmp_path):
    text = """
        import keras, numpy as np
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        history = model.fit(np.ones((80, 4)), np.ones(80), batch_size=4, epochs=5, verbose=0)
        assert len(history.history["loss"]) == 5
    """
    result = check(tmp_path, text, env={"KERAS_BACKEND": "jax"}, **IN_A_HURRY)
    result.assert_clean()
    assert "cut short" in result.not_covered


def test_short_epochs_over_a_repeated_data_set_still_read_all_of_it(tmp_path):
    text = """
        import keras, time, numpy as np, tensorflow as tf
        labels = np.zeros(800, "int64")
        labels[790] = 2
        data = tf.data.Dataset.from_tensor_slices((np.ones((800, 4)), labels)).repeat().batch(4)
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "softmax")])
        model.compile("sgd", "sparse_categorical_crossentropy")
        slow = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: time.sleep(0.03))
        model.fit(data, steps_per_epoch=10, epochs=50, verbose=0, callbacks=[slow])
    """
    assert check(tmp_path, text, env={"KERAS_BACKEND": "tensorflow"}, grace=0.2).indices == [790]


def test_a_failure_that_a_shortened_pass_caused_is_not_reported(tmp_path):
    text = """
        loader = DataLoader(Slow(200, 0), 10)
        for epoch in range(5):
            torch.tensor([step(x) for x in loader]).view(20, 1)
    """
    result = check(tmp_path, program(text), **IN_A_HURRY)
    result.assert_clean()
    assert "running the script again" in result.err
    assert "Traceback" not in result.err


def test_a_loop_that_cuts_its_own_batches_gets_through_its_first_epoch(tmp_path):
    text = """
        rows = torch.ones(900, 4)
        for at in range(0, len(rows), 3):
            step(rows[at : at + 3])
        model(torch.ones(2, 5))
    """
    result = check(tmp_path, program(text), grace=0.3)
    assert result.finding["raised_at"]["line"] == len(result.source.splitlines())


def test_a_sampler_that_draws_for_ever_is_no_first_pass(tmp_path):
    text = """
        draws = torch.utils.data.RandomSampler(range(40), replacement=True, num_samples=10**9)
        [step(x) for x in DataLoader(Slow(40, 0), 4, sampler=draws)]
    """
    result = check(tmp_path, program(text), grace=0.2)
    result.assert_clean("partial")
    assert result.coverage["samples"] == 40


def test_the_first_pass_is_never_cut(tmp_path):
    result = check(
        tmp_path, program("[step(x) for x in DataLoader(Slow(60, 0.01), 4)]"), **IN_A_HURRY
    )
    result.assert_clean()
    assert result.coverage["samples"] == 60


def test_the_time_limit_leaves_data_unread(tmp_path):
    result = check(
        tmp_path, program("[step(x) for x in DataLoader(Slow(10**5, 0.1), 4)]"), "--time-limit", "1"
    )
    assert (result.status, result.report["verdict"]) == (3, "partial")
    assert "time limit" in result.not_covered


def test_ctrl_c_gives_a_report_and_leaves_no_worker(tmp_path):
    text = """
        for n, x in enumerate(DataLoader(Slow(10**5, 0.05), 4, num_workers=2)):
            step(x)
            if n == 12:
                print("training", flush=True)
    """
    write(tmp_path, program(text))
    marker = f"DRYFIT_TEST_RUN={tmp_path}"
    with subprocess.Popen(
        [*COMMAND, "check", "--report", "report.json", "train.py"],
        cwd=tmp_path,
        env=environment(DRYFIT_TEST_RUN=str(tmp_path)),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    ) as process:
        assert "training\n" in process.stderr
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 3
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["findings"]) == ("partial", [])
    assert any("samples unread" in gap for gap in report["coverage"]["not_covered"])
    assert not [path for path in Path("/proc").glob("*/environ") if holds(path, marker)]


def holds(path, text):
    try:
        return text.encode() in path.read_bytes()
    except OSError:
        return False


@pytest.mark.parametrize(("kill", "says"), [(11, "SIGSEGV"), (9, "memory runs out")])
def test_a_killed_script_still_gets_a_report(kill, says, tmp_path):
    text = f"step(torch.ones(2, 4))\ntime.sleep(0.3)\nos.kill(os.getpid(), {kill})"
    result = check(tmp_path, program(text), heartbeat=0.01)
    assert (result.status, result.report["verdict"]) == (3, "inconclusive")
    assert says in result.not_covered
    assert result.coverage["steps"] == 1


def test_the_first_finding_is_shown_while_the_search_goes_on(tmp_path):
    text = """
        class Odd(Slow):
            def __getitem__(self, i):
                return super().__getitem__(i)[: 3 if i in (30, 190) else 4]
        [step(x) for x in DataLoader(Odd(200, 0.005), 4)]
    """
    result = check(tmp_path, program(text), before_announcing=0)
    early, late = result.out.split("reading the rest of the data")
    assert "error[odd-sample]" in early
    assert "index 190" in late
    assert "index 190" not in early
