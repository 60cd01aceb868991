"""Commands that start Python: shell scripts, `uv run`, and the Python of another environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from launch.support import contents, write
from running import COMMAND, environment

import dryfit

pytestmark = pytest.mark.slow
RAGGED = """
import numpy
open("model.bin", "w").write("overwritten")
numpy.stack([numpy.zeros(2), numpy.zeros(3)])
"""


def command(*words, **variables):
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = environment(**variables)
    return subprocess.run([*COMMAND, *words], env=env, input="", capture_output=True, text=True)


def check(*words, **variables):
    done = command("check", "--json", *words, **variables)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def place(report):
    return report["findings"][0]["raised_at"]


@pytest.fixture
def other_python(project):
    """An environment that has NumPy, and neither dryfit nor what dryfit needs."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    (packages,) = project.glob(".venv/lib/*/site-packages")
    for folder in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    return ".venv/bin/python"


@pytest.mark.parametrize("guard", ["overlay", "portable"])
def test_a_shell_script_that_hides_the_status_and_writes_files(project, guard):
    write("train.py", RAGGED)
    write("model.bin", "precious")
    write("train.sh", "#!/bin/sh\npython train.py 2>&1 | tee log.txt\nrm model.bin\n")
    os.chmod("train.sh", 0o755)
    before = {name: held[0] for name, held in contents(project).items()}
    assert place(check("--guard", guard, "train.sh")) == {"file": "train.py", "line": 4}
    assert {name: held[0] for name, held in contents(project).items()} == before


def test_uv_run_in_an_environment_without_dryfit(other_python):
    write("train.py", f"{RAGGED}\n".replace("numpy\n", "numpy, sys; print(sys.prefix)\n", 1))
    words = ("uv", "run", "--offline", "--no-project", "--python", other_python, "train.py")
    done = command("check", *words)
    assert (done.returncode, "--> train.py:4" in done.stdout) == (1, True), done.stderr
    assert os.path.abspath(".venv") in done.stderr
    assert not os.path.exists("model.bin")


def test_a_launched_script_is_seeded_as_it_would_be_alone():
    write("train.py", "import random\nprint('drew', random.random())")
    alone, launched = (command("check", *words, "train.py") for words in ([], ["python", "-u"]))
    assert "drew" in alone.stderr
    assert alone.stderr == launched.stderr


def test_a_script_that_loses_the_hook_is_stopped(other_python):
    write("train.py", "while True: pass")
    report = check("sh", "-c", f"PYTHONPATH=. {other_python} train.py; echo done")
    assert report["verdict"] == "inconclusive"
    assert "train.py was stopped" in " ".join(report["coverage"]["not_covered"])


def test_a_shell_needs_consent_where_its_writes_cannot_be_held_back(monkeypatch):
    monkeypatch.setenv("DRYFIT_PATCHES_ONLY", "1")
    monkeypatch.setattr("dryfit.launch.launcher.CAN_FORK", False)  # so there is no overlay
    with pytest.raises(ValueError, match="--guard portable"):
        dryfit.check("sh", ["-c", "touch made"])
    assert not os.path.exists("made")


def test_a_real_run_keeps_the_commands_status_and_explains_the_crash():
    write("train.py", RAGGED)
    done = command("run", "sh", "-c", "python train.py; exit 7")
    assert done.returncode == 7
    assert "--> train.py:4" in done.stderr
    assert os.path.exists("model.bin")


@pytest.mark.parametrize(("rest", "is_hinted"), [("--strict", True), ("--seed 1 --other", False)])
def test_an_option_after_the_script_gets_a_hint_if_the_script_rejects_it(rest, is_hinted):
    write(
        "train.py",
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--seed')\nparser.parse_args()",
    )
    done = command("check", "train.py", *rest.split())
    assert done.returncode == 3
    assert ("options go before the script" in done.stderr) == is_hinted


def test_no_frame_of_dryfits_is_in_what_a_script_prints():
    write(
        "train.py",
        """
        import logging, subprocess, threading, traceback
        def fail():
            subprocess.Popen(["/absent"])  # which dryfit wraps
        try:
            fail()
        except OSError:
            traceback.print_exc()
            logging.exception("logged")
        thread = threading.Thread(target=fail)
        thread.start()
        thread.join()
        fail()
        """,
    )
    shown = command("check", "python", "train.py").stderr
    assert shown.count("in fail") == 4
    assert os.path.dirname(dryfit.__file__) not in shown
