"""Training that dies never fits, however the process ends."""

import textwrap

import pytest
from running import check

pytestmark = pytest.mark.framework

START = """
import logging, multiprocessing, subprocess, sys, threading, torch
from torch.utils.data import DataLoader

model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
GOOD = [torch.rand(4) for _ in range(24)]
ONE_LEFT_OVER, ODD = GOOD[:21], [*GOOD[:13], torch.ones(5), *GOOD[14:]]

def step(x):
    model(x).pow(2).mean().backward()
    optimizer.step()

def train(samples, after_step=lambda: None):
    for x in DataLoader(samples, 4):
        step(x)
        after_step()
"""

DEATHS = {
    "thread": ("threading.Thread(target=train, args=[ONE_LEFT_OVER]).start()", "batch-of-one"),
    "fork": (
        "multiprocessing.get_context('fork').Process(target=train, args=[ODD]).start()",
        "odd-sample",
    ),
    "sweep": (
        "train(ODD) if sys.argv[1:] else subprocess.run([sys.executable, __file__, 'trial'])",
        "odd-sample",
    ),
    "one-fold": (
        """
        for samples in (ONE_LEFT_OVER, GOOD):
            try:
                train(samples)
            except ValueError:
                pass
        """,
        "batch-of-one",
    ),
}


def program(text):
    return START + textwrap.dedent(text)


@pytest.mark.parametrize(("text", "cause"), DEATHS.values(), ids=DEATHS)
def test_a_shape_fault_is_diagnosed_as_usual(text, cause, tmp_path):
    result = check(tmp_path, program(text))
    assert (result.report["verdict"], result.finding["cause"]) == ("faulty", cause)
    assert result.indices == ([13] if cause == "odd-sample" else [])


def test_any_other_logged_error_is_inconclusive(tmp_path):
    text = """
        logging.basicConfig(filename="train.log")
        try:
            train(GOOD, lambda: {}["rate"])
        except Exception:
            logging.exception("failed")
    """
    result = check(tmp_path, program(text))
    assert (result.status, result.report["verdict"]) == (3, "inconclusive")
    assert "KeyError" in result.not_covered


def test_a_trial_that_is_killed_is_inconclusive(tmp_path):
    text = """
        import os
        trial = multiprocessing.get_context("fork").Process(
            target=lambda: (train(GOOD), os.kill(os.getpid(), 9))
        )
        trial.start()
        trial.join()
    """
    result = check(tmp_path, program(text))
    assert result.report["verdict"] == "inconclusive"
    assert "a process that trained was killed by SIGKILL" in result.not_covered


def test_errors_that_end_no_training_do_no_harm(tmp_path):
    text = """
        class Converged(Exception):
            pass

        def stop():
            raise Converged

        try:
            train(GOOD, stop)
        except Converged:
            print("stopped early")
        batches = iter(DataLoader([*ODD, *ODD[:16]], 4))
        for _ in range(10):
            try:
                step(next(batches))
            except RuntimeError:
                logging.exception("skipped a batch")
        try:
            import a_plotting_library
        except ImportError as error:
            print(error)
        subprocess.run([sys.executable, "-c", "1 / 0"])
        threading.Thread(target=open, args=["absent.txt"]).start()
    """
    check(tmp_path, program(text)).assert_clean()
