"""`dryfit check` on notebooks. What a real kernel does with them is the standard."""

import json
import os
import sys
import zipfile

import pytest
from nbformat.v4 import new_code_cell
from notebooks.support import run_in_a_kernel, save
from reports.support import dryfit_command, valid_run
from running import Result

from dryfit.diagnosis.catalogue import CAUSES
from dryfit.launch.command import resolve

RESHAPE = CAUSES["reshape-size"].faulty


def check(folder, *options, name="n.ipynb", **extra):
    before, report = (folder / name).read_bytes(), folder.with_name(f"{folder.name}.json")
    done = dryfit_command(folder, "check", "--report", report, *options, name, **extra)
    assert (folder / name).read_bytes() == before
    result = Result(done.returncode, done.stdout, done.stderr, json.loads(report.read_text()), "")
    assert "dryfit failed" not in result.not_covered, result.err
    return result


def at(cell, line, file="n.ipynb"):
    return {"file": file, "line": line, "cell": cell}


@pytest.mark.framework
def test_a_fault_is_placed_by_cell_and_line_in_every_report(tmp_path, monkeypatch):
    save(
        tmp_path / "n.ipynb",
        "\n\n!echo one \\\n  two\nimport torch\nCLASSES = 4",
        "%time model = torch.nn.Linear(8, CLASSES)\nmodel",
        "data = torch.utils.data.TensorDataset(torch.randn(30, 8), torch.arange(30) // 7)",
        "%%time\nfor x, y in torch.utils.data.DataLoader(data, 4):\n"
        "    torch.nn.functional.cross_entropy(model(x), y).backward()",
        "print('done')",
    )
    outputs = run_in_a_kernel(tmp_path / "n.ipynb", monkeypatch)
    assert [(n, o.ename) for n, o in outputs if o.output_type == "error"] == [(5, "IndexError")]
    result = check(tmp_path, "--report", "out.html", "--report", "out.sarif")
    assert (result.status, result.finding["cause"], result.indices) == (1, "label-range", [28, 29])
    assert result.finding["raised_at"] == at(5, 3)
    assert result.finding["change_at"][:2] == [at(2, 6), at(3, 1)]
    assert "`CLASSES` (n.ipynb:cell 2:6) to 5" in result.finding["help"]
    assert "lines never reached: n.ipynb:cell 6:1" in result.not_covered
    assert "--> n.ipynb:cell 5:3" in result.out
    assert "change: n.ipynb:cell 2:6  CLASSES = 4" in result.out
    assert (
        'n.ipynb:cell 2:6</span><span class="source">CLASSES = 4'
        in (tmp_path / "out.html").read_text()
    )
    (place,) = valid_run((tmp_path / "out.sarif").read_text())["results"][0]["locations"]
    rows = (tmp_path / "n.ipynb").read_text().split("\n")
    assert rows[place["physicalLocation"]["region"]["startLine"] - 1].strip() == '"CLASSES = 4"'
    assert place["message"]["text"].startswith("cell 2, line 6")


def test_cells_see_what_a_kernel_shows_them(tmp_path, monkeypatch):
    (folder := tmp_path / "notes").mkdir()
    (folder / "helper.py").write_text("VALUE = 7")
    save(
        folder / "n.ipynb",
        "from __future__ import annotations\nimport asyncio, inspect, os, pickle, helper\n"
        "seen = [__name__, '__file__' in globals(), os.getcwd(), helper.VALUE]",
        "%env COLOUR=red\n%load_ext autoreload\n%autoreload 2\nword = 'a b'\n"
        "said = !echo {word} $COLOUR; echo {{x}}\n!exit 3\nseen += [list(said), _exit_code]",
        "def run(x: Unknown):\n    seen.append(x)",
        "task = asyncio.create_task(asyncio.sleep(0, 'slept'))",
        "run(await task)",
        "6 * 7",
        "'hidden';",
        "seen += [_, inspect.getsource(run), pickle.loads(pickle.dumps(run)) is run]",
        "%%capture out\nprint('quiet')",
        "%%writefile made.txt\nwritten",
        "%%bash --out copied\ncat made.txt",
        "pwd",
        "display(word)\nprint('seen', seen, _, repr(out.stdout), copied.strip())",
    )
    outputs = run_in_a_kernel(folder / "n.ipynb", monkeypatch)
    assert not [output for _, output in outputs if output.output_type == "error"]
    (folder / "made.txt").unlink()
    result = check(tmp_path, name="notes/n.ipynb")
    result.assert_clean("partial")
    assert f"'a b'\n{outputs[-1][1].text}" in result.err
    assert not (folder / "made.txt").exists()


def test_a_figure_blocks_nothing_and_the_extension_is_not_loaded_twice(tmp_path):
    save(
        tmp_path / "n.ipynb",
        "%load_ext dryfit\n%matplotlib qt\n%pdb on\nimport matplotlib.pyplot as plt",
        "plt.figure()\nplt.show()\nassert not plt.get_fignums()",
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
        new_code_cell("1 / 0", metadata={"tags": ["skip-execution"]}),
        "exit()",
        "1 / 0",
    )
    result = check(tmp_path)
    result.assert_clean("partial")
    assert "cell 2: `%pdb on` was not run" in result.not_covered
    assert "cell 4: its rest, after the ZeroDivisionError" in result.not_covered
    assert "cell 6: it exits" in result.not_covered


@pytest.mark.parametrize("guard", ["overlay", "portable"])
def test_nothing_is_installed_and_no_file_is_harmed(guard, tmp_path):
    (tmp_path / "best.pt").write_text("weights")
    (tmp_path / "site").mkdir()
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    install = "pip install --no-index --target site tiny-1-py3-none-any.whl"
    save(
        tmp_path / "n.ipynb",
        f"import sys\n%{install}\n!{{sys.executable}} -m {install} && echo went on",
        install,
        f"%%bash\n{install}",
        "!echo spoilt > best.pt\n%rm n.ipynb",
        "%%sh\nrm best.pt",
        "names = !ls\nassert 'site' in names",
    )
    result = check(tmp_path, "--guard", guard, "--allow-write", "site")
    result.assert_clean("partial")
    assert "went on" in result.err
    assert result.not_covered.count("a check installs nothing") == 4
    assert result.not_covered.count("cannot cover shell commands") == 3 * (guard == "portable")
    assert (os.listdir(tmp_path / "site"), (tmp_path / "best.pt").read_text()) == ([], "weights")


@pytest.mark.parametrize("cell", ["%run train.py", "import sys\n!{sys.executable} train.py"])
def test_a_script_that_a_cell_starts_is_checked(cell, tmp_path):
    (tmp_path / "train.py").write_text(RESHAPE)
    save(tmp_path / "n.ipynb", cell, "print('later')")
    result = check(tmp_path)
    assert result.finding["cause"] == "reshape-size"
    assert result.finding["raised_at"] == {"file": "train.py", "line": 5}
    assert f" 5 | {RESHAPE.splitlines()[4]}" in result.out


@pytest.mark.parametrize(
    ("cell", "says"),
    [
        ("x = 1\n{}['key']", "n.ipynb\", cell 3, line 2, in <module>\n    {}['key']"),
        ("x = 1\ndef f(:", 'File "n.ipynb:cell 3", line 2'),
    ],
)
def test_another_failure_is_inconclusive_and_placed(cell, says, tmp_path):
    save(tmp_path / "n.ipynb", "import warnings\nwarnings.warn('careful')", cell)
    result = check(tmp_path)
    assert (result.status, result.report["findings"]) == (3, [])
    assert says in result.err
    assert "n.ipynb:cell 2:2: UserWarning: careful" in result.err


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "not valid JSON"),
        ('{"cells": [\n<<<<<<< HEAD', "not valid JSON.*line 2"),
        ("[]", "missing or malformed"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "missing or malformed"),
        ('{"worksheets": []}', "old format"),
        ('{"cells": []}', "no code"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "in R, not Python"),
    ],
)
def test_what_is_no_python_notebook_is_refused(text, says, tmp_path):
    (tmp_path / "n.ipynb").write_text(text)
    with pytest.raises(ValueError, match=says):
        resolve(str(tmp_path / "n.ipynb"), [])


def test_without_ipython_it_says_what_to_install(tmp_path, monkeypatch):
    save(tmp_path / "n.ipynb", "pass")
    monkeypatch.setitem(sys.modules, "IPython", None)
    with pytest.raises(ValueError, match="pip install ipython"):
        resolve(str(tmp_path / "n.ipynb"), [])
