"""The package as users get it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from running import COMMAND, environment

from dryfit.diagnosis.catalogue import CAUSES

pytestmark = pytest.mark.framework
ROOT = Path(__file__).parents[2]


def test_the_readme_shows_the_examples_real_report(tmp_path, tmp_path_factory):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    words = [*COMMAND, "check", "examples/leaves.py"]
    env = environment(XDG_CACHE_HOME=str(tmp_path_factory.mktemp("cache")))  # a large one is named
    done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.split("more like it...\n\n")[-1] in (ROOT / "README.md").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["examples"]


def test_a_wheel_works_in_a_new_environment_with_no_deep_learning_framework(tmp_path):
    def run(*words, **options):
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, **options)

    uv = [sys.executable, "-m", "uv"]
    run(*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT, check=True)
    run(*uv, "venv", "--python", sys.executable, "env", check=True)
    run(*uv, "pip", "install", "--python", "env", "numpy", *tmp_path.glob("*.whl"), check=True)
    (tmp_path / "train.py").write_text(CAUSES["reshape-size"].faulty)
    done = run(tmp_path / "env/bin/dryfit", "check", "train.py")
    assert (done.returncode, done.stdout[:19]) == (1, "error[reshape-size]")
    assert list(tmp_path.glob("env/lib/*/site-packages/dryfit/py.typed"))
    (tmp_path / "train.sh").write_text("PYTHONPATH=. env/bin/python train.py")  # needs dryfit.pth
    assert run(tmp_path / "env/bin/dryfit", "check", "sh", "train.sh").returncode == 1
