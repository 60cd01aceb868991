"""`[tool.dryfit]`, `--strict`, `--ignore` and the ignore comment."""

import os
import pickle

import click
import pytest
from reports.support import dryfit_command, example
from running import check, write

import dryfit
from dryfit import cli, settings

PARTIAL = "import time; time.sleep(600)"
BROADCAST = """
import torch
model, target = torch.nn.Linear(3, 1), torch.randn(8)
output = model(torch.randn(8, 3))
{}
loss.backward()
"""


@pytest.fixture(autouse=True)
def in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def configure(folder, text):
    (folder / "pyproject.toml").write_text(f"[tool.dryfit]\n{text}\n")


def test_the_documented_table_holds_from_a_subfolder(tmp_path):
    (tmp_path / "pyproject.toml").write_text(example("settings.md", "toml"))
    for name in ("downloads", "src"):
        (tmp_path / name).mkdir()
    write(tmp_path / "src", "open('../downloads/kept', 'w'); open('dropped', 'w')")
    done = dryfit_command(tmp_path / "src", "check", "train.py")
    assert (done.returncode, done.stdout[:8]) == (1, "partial:")  # strict, and no model ran
    assert (tmp_path / "dryfit.sarif").exists()
    assert (os.listdir("downloads"), os.listdir("src")) == (["kept"], ["train.py"])


def test_flags_win(tmp_path):
    configure(tmp_path, 'guard = "portable"\nreport = "default.json"\nclasses = 3')
    assert check(tmp_path, "pass").coverage["guard"] == "portable"
    assert check(tmp_path, "pass", "--guard", "overlay").coverage["guard"] == "overlay"
    assert not (tmp_path / "default.json").exists()


def test_the_functions_take_them_too_and_keywords_win(tmp_path):
    configure(tmp_path, "strict = true\ntime_limit = 0.1\nclasses = 3")
    write(tmp_path, PARTIAL)
    with pytest.raises(dryfit.ShapeFault, match="the time limit came"):
        dryfit.check("train.py").raise_for_faults()
    report = dryfit.check("train.py", strict=False)
    report.raise_for_faults()
    assert report.verdict == "partial"
    assert pickle.loads(pickle.dumps(dryfit.check)) is dryfit.check


def test_only_the_nearest_file_is_read(tmp_path, monkeypatch):
    configure(tmp_path, "full = true")
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir("inner")
    assert settings.defaults() == {"full": True}
    (tmp_path / "inner/pyproject.toml").write_text("[project]\ndependencies = ['dryfit']")
    assert settings.defaults() == {}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("strikt = true", "unknown key 'strikt' in .tool.dryfit.; did you mean `strict`"),
        ("zzz = 1", "the keys are report, strict"),
        ('ignore = ["nonsense"]', "no such cause: nonsense"),
        ('strict = "yes"', "`strict` in .tool.dryfit. must be true or false, not 'yes'"),
        ("time-limit = true", "must be a positive number"),
        ("time-limit = nan", "must be a positive number"),
        ("classes = 2.5", "must be a positive whole number"),
        ("report = [1]", "must be a list of strings"),
        ('allow-write = [""]', "must be a list of strings"),
        ('guard = "none"', 'must be "auto"'),
        ("time-limit = 1\ntime_limit = 2", "set twice"),
        ("strict = ", "not valid TOML.*line 2"),
    ],
)
def test_a_mistake_is_named(text, says, tmp_path):
    configure(tmp_path, text)
    with pytest.raises(ValueError, match=f"^pyproject.toml: .*{says}"):
        dryfit.check("train.py")


def test_a_mistake_stops_a_command_in_one_line_but_not_the_list_of_causes(tmp_path):
    configure(tmp_path, 'ignore = ["non\\u001bsense"]')
    write(tmp_path, "print('ran')")
    done = dryfit_command(tmp_path, "check", "train.py")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("dryfit: pyproject.toml: no such cause: non\\x1bsense;")
    assert len(done.stderr.splitlines()) == 1
    assert dryfit_command(tmp_path, "causes").returncode == 0


def test_every_long_option_is_a_key():
    context = click.Context(cli.commands)
    commands = [cli.commands.get_command(context, n) for n in cli.commands.list_commands(context)]
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    flags -= {"--write", "--unsafe"}  # a file changes only when the command line says so
    assert {flag[2:] for flag in flags if flag.startswith("--")} == set(settings._KEYS)


@pytest.mark.framework
def test_the_documented_comment_ignores_and_a_misspelt_one_is_told(tmp_path):
    configure(tmp_path, "strict = true")
    source = BROADCAST.format(example("settings.md", "python").strip())
    result = check(tmp_path, source)
    result.assert_clean()
    assert "no effect" not in result.err
    source = source.replace("silent-broadcast", "silent-brodcast")
    result = check(tmp_path, source + "'# dryfit: ignore[text]'  # dryfit: ignore")
    assert (result.status, result.finding["severity"]) == (1, "warning")
    told = [line for line in result.err.splitlines() if "no effect" in line]
    assert len(told) == 2
    assert "train.py:4: the ignore comment has no effect: no such cause: silent-brodcast" in told[0]
    assert "train.py:6: the ignore comment has no effect: write `ignore[CAUSE]`" in told[1]
