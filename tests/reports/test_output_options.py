"""`--json` and `--quiet`."""

import json

import numpy as np
import pytest
from running import python

import dryfit

pytestmark = pytest.mark.slow
RAGGED = "import numpy\nprint('chatter')\nnumpy.stack([numpy.zeros(2), numpy.zeros(3)])\n"
FAILS = "print('chatter')\nraise OSError('no disk')\n"


def command(folder, words, script=""):
    (folder / "train.py").write_text(script)
    return python(folder, "-m", "dryfit", *words.split())


def test_json_is_all_that_a_check_prints_and_quiet_hides_the_script(tmp_path):
    done = command(tmp_path, "check --json --quiet --report out.json train.py", RAGGED)
    assert (json.loads(done.stdout)["verdict"], done.returncode) == ("faulty", 1)
    assert done.stdout == (tmp_path / "out.json").read_text()
    assert "chatter" not in done.stderr


def test_quiet_shows_the_output_of_a_script_that_failed_for_another_reason(tmp_path, capsys):
    (tmp_path / "train.py").write_text("print('x' * 3_000_000)\n" + FAILS)
    assert dryfit.check(tmp_path / "train.py", quiet=True).verdict == "inconclusive"
    shown = capsys.readouterr().err
    assert shown.index("left out") < shown.index("chatter") < shown.index("OSError: no disk")
    assert len(shown) < 2_500_000


def test_a_script_that_cannot_start_still_gets_json(tmp_path):
    done = command(tmp_path, "check --json train.py", "def (")
    assert (json.loads(done.stdout)["verdict"], done.returncode) == ("inconclusive", 3)


def test_explain_prints_json(tmp_path):
    log = "ValueError: cannot reshape array of size 21 into shape (4,5)"
    done = command(tmp_path, "explain --json train.py", log)
    assert json.loads(done.stdout)["findings"][0]["cause"] == "reshape-size"


@pytest.mark.parametrize(
    ("setting", "flags", "start"),
    [("list", "--json", "{"), ("json", "--list", "9.npy"), ("decode", "--json --list", None)],
)
def test_a_scan_prints_json_or_a_list_and_a_flag_overrides_a_setting(
    tmp_path, setting, flags, start
):
    for number in range(10):
        np.save(tmp_path / f"{number}.npy", np.zeros((4, 4) if number < 9 else 4))
    (tmp_path / "pyproject.toml").write_text(f"[tool.dryfit]\n{setting} = true\n")
    done = command(tmp_path, f"scan {flags} .")
    assert done.stdout.startswith(start) if start else "choose one" in done.stderr
