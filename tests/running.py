"""Run the real `dryfit` command on a program, as a user would."""

import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import warm

COMMAND = [sys.executable, "-m", "dryfit"]
MAIN = ["from dryfit.cli import main; main()"]
STARTUP = Path(__file__).with_name("startup")
# Keras imports these if they are installed, which takes as long as TensorFlow itself. Beside each
# stand the words that show that a program needs it.
OPTIONAL = {
    "jax": "jax|flax",
    "matplotlib": "matplotlib",
    "pandas": "pandas|datasets",
    "scipy": "scipy|sklearn|jax|flax",
    "sklearn": "sklearn",
}


@dataclass
class Result:
    status: int
    out: str
    err: str
    report: dict
    source: str

    @property
    def finding(self):
        assert len(self.report["findings"]) == 1, self.out + self.err
        return self.report["findings"][0]

    @property
    def coverage(self):
        return self.report["coverage"]

    @property
    def not_covered(self):
        return " | ".join(self.coverage["not_covered"])

    @property
    def text(self):
        finding = self.finding
        return " ".join([finding["message"], *finding["notes"], finding["help"]])

    @property
    def lines_to_change(self):
        lines = self.source.splitlines()
        return [lines[p["line"] - 1] for p in self.finding["change_at"] if p["file"] == "train.py"]

    @property
    def indices(self):
        return sorted(sample["index"] for sample in self.finding["samples"])

    @property
    def files(self):
        return sorted(os.path.basename(sample["files"][0]) for sample in self.finding["samples"])

    def sound(self):
        # A hook that a release has moved, or one that fails, degrades quietly. Not here.
        assert "unwatched" not in self.not_covered
        assert "dryfit failed" not in self.not_covered, self.err
        return self

    def assert_clean(self, verdict="fits"):
        assert self.report["findings"] == [], self.out
        assert (self.report["verdict"], self.status) == (verdict, 0), self.out + self.err


def environment(**extra):
    return {**os.environ, "OMP_NUM_THREADS": "1", "DRYFIT_DEBUG": "1", **extra}


def environment_for(folder, **extra):
    """As `environment`, but a Keras or TensorFlow program finds only the packages that it needs."""
    env = environment(**extra)
    programs = (path.read_text(errors="replace") for path in folder.glob("*.py"))
    text = " ".join([env.get("KERAS_BACKEND", ""), *programs])
    if re.search("keras|tensorflow", text):
        env["TEST_ABSENT"] = " ".join(p for p, use in OPTIONAL.items() if not re.search(use, text))
    if "TEST_ABSENT" in env or "TEST_SEEDED" in env:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), env.get("PYTHONPATH")]))
    return env


def write(folder, source):
    source = textwrap.dedent(source).removeprefix("\n")
    (folder / "train.py").write_text(source)
    return source


def check(folder, source, *options, args=(), env=None, main=MAIN, cold=False, **budget):
    """`main` is the command's code and first arguments. See `warm.py` for what is not `cold`.

    Other keywords set fields of the check's `Budget`, as in `grace=1`.
    """
    source = write(folder, source)
    report = folder.with_name(folder.name + ".json")
    extra = {"DRYFIT_BUDGET": json.dumps({k: v for k, v in budget.items() if v is not None})}
    words = [*main, "check", "--report", report, *options, "train.py", *args]
    extra |= env or {}
    if not (cold or "PYTHONPATH" in extra) and (frameworks := warm.frameworks_of(source)):
        done = warm.run(frameworks, words, folder, environment(**extra))
    else:
        done = python(folder, "-c", *words, **extra)
    return _result(done, report, source)


def run(folder, source, *words):
    """`words` start the script; the default is its name alone."""
    source = write(folder, source)
    report = folder.with_name(folder.name + ".json")
    done = python(folder, "-m", "dryfit", "run", "--report", report, *(words or ["train.py"]))
    return _result(done, report, source)


def _result(done, report, source):
    report = json.loads(report.read_text())
    return Result(done.returncode, done.stdout, done.stderr, report, source).sound()


def python(folder, *words, **extra):
    return subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        env=environment_for(folder, **extra),
        input="",
        capture_output=True,
        text=True,
        timeout=400,
    )
