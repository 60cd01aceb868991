"""`dryfit fix` on running scripts. Most use only NumPy, which starts quickly."""

import json
import subprocess
import sys
import textwrap

import pytest
from reports.support import valid_run
from running import COMMAND, python

import dryfit

# Three faults in two files: two have safe edits, and the last needs a guess.
TRAIN = """\
import numpy as np
from results import gathered

open("log.txt", "w").write("trained")
images = np.stack(parts := [np.ones((rows, 3)) for rows in (16, 16, 6)])  # in batches
scores = gathered(parts)
"""
RESULTS = "import numpy as np\r\n\r\ndef gathered(parts):\r\n    return np.stack(parts)"
GUESS = """\
stored = np.zeros((10, 12), dtype=np.int16).tobytes()
values = np.frombuffer(stored, dtype=np.uint8)
values.reshape(10, 12)
"""
FLAGGED = """\
import argparse, numpy as np
parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int)
args = parser.parse_args()
x = np.ones((2, args.width))
x + np.ones((2, 5))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    (folder / "train.py").write_text(TRAIN)
    (folder / "results.py").write_bytes(RESULTS.encode())
    monkeypatch.chdir(folder)
    return folder


def fix(folder, *words):
    return python(folder, "-m", "dryfit", "fix", *words)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("guard", ["overlay", "portable"])
def test_one_patch_mends_faults_in_two_files_and_changes_neither(guard, project):
    python(project, "-c", "import results")  # a trial must not take this bytecode
    before = contents(project)
    reports = [f"--report=../out.{kind}" for kind in ("json", "sarif", "html")]
    with open(project.parent / "fix.diff", "wb") as patch:
        words = [*COMMAND, "fix", "--guard", guard, *reports, "train.py"]
        done = subprocess.run(words, stdout=patch, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, contents(project)) == (1, before), done.stderr
    assert "proven: 2 edits, after 2 trials" in done.stderr
    subprocess.run(["git", "apply", "../fix.diff"], check=True)
    assert contents(project) == {
        "train.py": TRAIN.replace("stack", "concatenate").encode(),
        "results.py": RESULTS.replace("stack", "concatenate").encode(),
    }
    assert python(project, "train.py").returncode == 0

    first, second = json.loads((project.parent / "out.json").read_text())["findings"]
    edit = {"file": "train.py", "line": 5, "column": 9, "end_line": 5, "end_column": 17}
    assert first["fix"] == {
        "edits": [{**edit, "text": "np.concatenate"}],
        "arguments": None,
        "safe": True,
        "proven": True,
    }
    assert second["change_at"][0] == {"file": "results.py", "line": 4}
    result = valid_run((project.parent / "out.sarif").read_text())["results"][0]
    assert result["fixes"][0]["artifactChanges"][0]["replacements"] == [
        {
            "deletedRegion": {"startLine": 5, "startColumn": 10, "endLine": 5, "endColumn": 18},
            "insertedContent": {"text": "np.concatenate"},
        }
    ]
    assert "+    return np.concatenate(parts)" in (project.parent / "out.html").read_text()


def test_a_launched_script_sees_its_edit_under_the_portable_guard(project):
    (project / "train.sh").write_text(f"'{sys.executable}' train.py\n")
    before = contents(project)
    done = fix(project, "--guard", "portable", "sh", "train.sh")
    assert "proven: 2 edits, after 2 trials" in done.stderr
    assert contents(project) == before


def test_a_flag_changes_in_the_shell_script_that_sets_it(project):
    (project / "train.py").write_text(FLAGGED)
    (project / "train.sh").write_text(f"WIDTH=7\n'{sys.executable}' train.py --width $WIDTH\n")
    assert fix(project, "--write", "--unsafe", "sh", "train.sh").returncode == 0
    assert (project / "train.sh").read_text().startswith("WIDTH=5\n")

    fix(project, "--report=../out.sarif", "train.py", "--width", "7")
    result = valid_run((project.parent / "out.sarif").read_text())["results"][0]
    assert "run it with the arguments --width 5" in result["message"]["text"]


def test_a_guess_is_written_only_when_asked_for(project):
    (project / "train.py").write_text(TRAIN + GUESS)
    report = dryfit.fix("train.py", write=True)
    assert [(f.fix.safe, f.fix.proven) for f in report.findings] == [(1, 1), (1, 1), (0, 1)]
    assert any("the fix assumes" in note for note in report.findings[2].notes)
    assert (project / "train.py").read_text() == TRAIN.replace("stack", "concatenate") + GUESS
    with pytest.raises(dryfit.ShapeFault, match=r"^train.py:8: reshape-size"):
        report.raise_for_faults()

    done = fix(project, "--write", "--unsafe", "train.py")
    assert done.returncode == 0, done.stderr
    assert "frombuffer(stored, dtype=np.int16)" in (project / "train.py").read_text()
    assert set(contents(project)) == {"train.py", "results.py"}


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("np.ones(7) + np.ones(5)", "gets further, but not to its end"),
        ("raise KeyError('x')", "but the script fails with KeyError"),
    ],
)
def test_nothing_is_written_unless_the_script_passes(ending, said, project):
    (project / "train.py").write_text(TRAIN + ending)
    before = contents(project)
    done = fix(project, "--write", "--unsafe", "--json", "train.py")
    assert (done.returncode, contents(project)) == (1, before)
    assert said in " ".join(done.stderr.split())
    fixes = [finding["fix"] for finding in json.loads(done.stdout)["findings"]]
    assert not any(fix and fix["proven"] for fix in fixes)


def test_a_trial_writes_nothing_even_where_the_check_may(project):
    (project / "train.py").write_text(TRAIN + 'open("model.bin", "w")')
    before = contents(project)
    assert "+images" in fix(project, "--allow-write", ".", "train.py").stdout
    assert contents(project) == {**before, "log.txt": b"trained"}


def test_check_says_when_fix_is_worth_running(project):
    assert "`dryfit fix`" in python(project, "-m", "dryfit", "check", "train.py").stdout
    (project / "train.py").write_text("import numpy as np\na, b = np.ones(7).shape")
    assert "`dryfit fix`" not in python(project, "-m", "dryfit", "check", "train.py").stdout


@pytest.mark.framework
def test_a_setting_a_flag_and_a_warning_in_one_command(project):
    source = """
        import argparse, json, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--hidden", type=int)
        args = parser.parse_args()
        config = json.load(open("model.json"))
        body, head = torch.nn.Linear(config["inputs"], 5), torch.nn.Linear(args.hidden, 1)
        model = torch.nn.Sequential(body, head)
        data = torch.utils.data.TensorDataset(torch.rand(24, 3), torch.rand(24))
        for x, y in torch.utils.data.DataLoader(data, batch_size=8):
            torch.nn.functional.mse_loss(model(x), y).backward()
    """
    (project / "train.py").write_text(textwrap.dedent(source))
    (project / "model.json").write_text('{ "inputs":7 }')
    report = dryfit.fix("train.py", ["--hidden", 6], write=True, unsafe=True, guard="portable")
    assert [finding.fix.arguments for finding in report.findings] == [None, ("--hidden", "5"), None]
    assert (project / "model.json").read_text() == '{ "inputs":3 }'
    assert "mse_loss(model(x).squeeze(1), y)" in (project / "train.py").read_text()
    assert report.verdict == "faulty"  # with the same arguments, it still fails
