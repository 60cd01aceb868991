"""The command and the Python interface, on scripts that need no framework."""

import dataclasses
import os
import pty
import random
import subprocess
import sys

import pytest
from running import COMMAND, check, environment, write

import dryfit
from dryfit.checking import judgement
from dryfit.diagnosis.catalogue import CAUSES

FAULTY = CAUSES["reshape-size"].faulty


def dryfit_command(folder, *words, **options):
    return subprocess.run([*COMMAND, *words], cwd=folder, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("words", "status", "says"),
    [
        (["check", "absent.py"], 2, "absent.py"),
        (["check", "broken.py"], 3, "broken.py:1"),
        (["check", "--report", "nowhere/out.json", "fine.py"], 2, "folder does not exist"),
        (["check", "--report", "out.txt", "fine.py"], 2, "must end in .json"),
        (["check", "--ignore", "nonsense", "fine.py"], 2, "no such cause"),
        (["check", "--time-limit", "0", "fine.py"], 2, "positive"),
        (["causes", "nonsense"], 2, "no such cause"),
    ],
)
def test_bad_input_gets_one_line(words, status, says, tmp_path):
    (tmp_path / "broken.py").write_text("def f(:\n")
    (tmp_path / "fine.py").write_text("print('ran')\n")
    done = dryfit_command(tmp_path, *words)
    assert (done.returncode, done.stdout) == (status, "")
    assert len(done.stderr.splitlines()) == 1
    assert says in done.stderr


def test_options_end_at_the_script_and_its_output_stays_apart(tmp_path):
    result = check(tmp_path, "import sys; print(sys.argv)", args=["--full", "-m", "--help"])
    result.assert_clean("partial")
    assert "['train.py', '--full', '-m', '--help']" in result.err
    assert result.out.startswith("partial:")
    assert "no training step was seen" in result.not_covered


def test_a_run_with_no_model_fails_a_strict_check(tmp_path):
    result = check(tmp_path, "print('nothing to do')\nprint('done')", "--strict")
    assert (result.status, result.report["verdict"]) == (1, "partial")
    assert result.not_covered == "the model: no training step was seen"


def test_the_seed_starts_the_global_generators(tmp_path):
    result = check(tmp_path, "import random; print(random.random())", "--seed", "7")
    assert str(random.Random(7).random()) in result.err
    with pytest.raises(ValueError, match="seed"):
        dryfit.check(tmp_path / "train.py", seed=-1)


def test_a_module_is_checked(tmp_path):
    write(tmp_path, FAULTY)
    done = dryfit_command(tmp_path, "check", "-m", "train", "--strict")
    assert (done.returncode, done.stdout[:19]) == (1, "error[reshape-size]")


@pytest.mark.parametrize(
    ("code", "verdict"), [("0", "partial"), ("4", "inconclusive"), ("'no'", "inconclusive")]
)
def test_an_exit_status_is_read(code, verdict, tmp_path):
    assert check(tmp_path, f"raise SystemExit({code})").report["verdict"] == verdict


def test_the_json_has_the_documented_keys(tmp_path):
    result = check(tmp_path, FAULTY)
    assert list(result.report) == [
        *("format", "verdict", "findings", "coverage", "data", "error", "memory")
    ]
    assert result.report["format"] == 1
    assert list(result.finding) == [
        *("cause", "alternatives", "severity", "message", "notes", "help", "raised_at"),
        *("change_at", "when", "operands", "samples", "samples_complete", "certain", "fix"),
    ]
    assert list(result.coverage) == ["steps", "steps_computed", "samples", "guard", "not_covered"]
    assert result.finding["raised_at"] == {"file": "train.py", "line": 5}
    assert result.finding["operands"] == [
        {"text": "values", "shape": [240], "dtype": "uint8", "trail": []}
    ]


def test_causes_lists_and_describes(tmp_path):
    listing = dryfit_command(tmp_path, "causes").stdout.splitlines()
    assert [line.split()[0] for line in listing] == sorted(CAUSES)
    assert "+ CLASSES = 6" in dryfit_command(tmp_path, "causes", "label-range").stdout


def on_a_terminal(folder, **env):
    master, slave = pty.openpty()
    words = [*COMMAND, "check", "train.py"]
    with subprocess.Popen(
        words, cwd=folder, stdout=slave, stderr=slave, env=environment(TERM="xterm", **env)
    ):
        os.close(slave)
        chunks = []
        try:
            while chunk := os.read(master, 4096):
                chunks.append(chunk)
        except OSError:  # how Linux says that the terminal has closed
            pass
    os.close(master)
    return b"".join(chunks).decode()


def test_only_a_terminal_gets_colour_and_a_progress_line(tmp_path, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    result = check(tmp_path, "import time; time.sleep(0.5)\n" + FAULTY)
    assert "\x1b" not in result.out + result.err
    shown = on_a_terminal(tmp_path)
    assert "dryfit: starting" in shown
    assert "\x1b[1;31merror[reshape-size]" in shown
    assert "\x1b" not in on_a_terminal(tmp_path, NO_COLOR="1")


def test_the_function_returns_a_frozen_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "import sys; assert sys.argv[1:] == ['--epochs', '3']\n" + FAULTY)
    report = dryfit.check("train.py", ["--epochs", 3], report=tmp_path / "out.json")
    assert isinstance(report, dryfit.Report)
    assert isinstance(report.findings[0], dryfit.Finding)
    assert (tmp_path / "out.json").exists()
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.verdict = "fits"
    with pytest.raises(dryfit.ShapeFault, match=r"train\.py:5: reshape-size"):
        report.raise_for_faults()
    with pytest.raises(ValueError, match=r"absent\.py"):
        dryfit.check("absent.py")


def test_a_bug_in_dryfit_does_not_hide_the_traceback(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(judgement.diagnose, "explain", lambda case: 1 / 0)
    write(tmp_path, FAULTY)
    report = dryfit.check(tmp_path / "train.py")
    assert report.verdict == "inconclusive"
    assert "ZeroDivisionError" in report.coverage.not_covered[0]
    assert "ValueError: cannot reshape array of size 240" in capsys.readouterr().err


@pytest.mark.framework
def test_warnings_can_be_made_to_fail_or_be_ignored(tmp_path):
    source = CAUSES["silent-broadcast"].faulty
    assert check(tmp_path, source, "--strict").status == 1
    dryfit.check(tmp_path / "train.py").raise_for_faults()
    with pytest.raises(dryfit.ShapeFault, match="silent-broadcast"):
        dryfit.check(tmp_path / "train.py", strict=True).raise_for_faults()
    check(tmp_path, source, "--ignore", "silent-broadcast").assert_clean()
    check(tmp_path, source.rstrip() + "  # dryfit: ignore[silent-broadcast]").assert_clean()


HEAVY = "{'torch', 'tensorflow', 'keras', 'jax', 'numpy', 'rich', 'click'}"


def test_the_script_starts_with_nothing_heavy_imported(tmp_path):
    probe = f"import sys; assert not {HEAVY} & set(sys.modules)"
    check(tmp_path, probe).assert_clean("partial")
    assert check(tmp_path, "import numpy\n" + probe).report["verdict"] == "inconclusive"


def test_the_supervisor_imports_no_framework():
    probe = (
        f"import sys, dryfit.cli, dryfit.api; assert not ({HEAVY} - {{'click'}}) & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0
