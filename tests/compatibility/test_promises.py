"""What commit 03e6e5c made public still holds. That commit wrote stored/, which never changes."""

import json
import typing
from collections import defaultdict
from pathlib import Path

import pytest
from compatibility import scenes, surface

import dryfit

STORED = Path(__file__).with_name("stored")
MARKS = {
    "check-notebook": pytest.mark.slow,
    "check-torch": pytest.mark.framework,
    "run-torch": pytest.mark.framework,
}
SETTINGS = """
[tool.dryfit]
report = ["out.json"]
strict = true
ignore = ["silent-broadcast"]
time-limit = 600.5
full = true
allow-write = ["kept"]
guard = "portable"
classes = 3
decode = true
list = true
cluster = "a scan would use this"
"""


@pytest.fixture
def project(tmp_path):
    return scenes.build(tmp_path)


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def lost_facts():
    return sorted(set((STORED / "surface.txt").read_text().splitlines()) - surface.facts())


def types_in(value, path="report", found=None):
    found = defaultdict(set) if found is None else found
    found[path].add(type(value).__name__)
    for key, inner in value.items() if isinstance(value, dict) else ():
        types_in(inner, f"{path}.{key}", found)
    for inner in value if isinstance(value, list) else ():
        types_in(inner, f"{path}[]", found)
    return found


def broken_keys(old, new):
    """A value that was unknown may have become known."""
    now, unknown = types_in(new), {"NoneType"}
    return [
        path
        for path, types in types_in(old).items()
        if path not in now
        or (types != unknown and now[path] - (types & unknown) != types - unknown)
    ]


def test_the_flags_causes_and_python_names():
    assert lost_facts() == []


def test_a_changed_signature_is_noticed_and_a_longer_one_passes(monkeypatch):
    def longer(*, report=(), ignore=(), more=False) -> None: ...
    def renamed(*, reports=(), ignore=()) -> None: ...

    def lost_with(function):
        function.__annotations__ = hints
        monkeypatch.setattr(dryfit, "watch", function)
        return lost_facts()

    hints = typing.get_type_hints(dryfit.watch)
    assert lost_with(longer) == []
    assert "dryfit.watch(report) may be given by name" in lost_with(renamed)


@pytest.mark.parametrize("name", [pytest.param(n, marks=MARKS.get(n, ())) for n in scenes.REPORTS])
def test_the_keys_and_types_of_a_report(name, project):
    old, new = stored(name), scenes.report(project, name)
    assert broken_keys(old, new) == []
    assert (new["format"], new["verdict"]) == (old["format"], old["verdict"])


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        (lambda covered: covered.update(more=1), []),
        (lambda covered: covered.pop("steps"), ["report.coverage.steps"]),
        (lambda covered: covered.update(steps=1.0), ["report.coverage.steps"]),
        (lambda covered: covered.update(steps=None), ["report.coverage.steps"]),
    ],
    ids=["added", "removed", "retyped", "made-null"],
)
def test_a_changed_key_is_noticed_and_a_new_one_passes(change, broken):
    new = stored("check")
    change(new["coverage"])
    assert broken_keys(stored("check"), new) == broken


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("check fine.py", 0),
        ("check -m ragged", 1),
        ("check absent.py", 2),
        ("check --no-such-flag fine.py", 2),
        ("check fails.py", 3),
        ("check --time-limit 1 endless.py", 3),
        ("run fine.py", 0),
        ("run fails.py", 7),
        ("scan data/00.npy", 0),
        ("scan absent", 2),
        ("explain absent.log", 2),
        ("explain other.log", 3),
        ("causes odd-sample", 0),
        ("--version", 0),
    ],
)
def test_exit_statuses(words, status, project):
    """The reports above end with status 1."""
    assert scenes.dryfit_command(project, words).returncode == status


@pytest.mark.slow
@pytest.mark.parametrize("joint", "-_")
def test_every_setting_is_still_read(joint, project):
    settings = SETTINGS.replace("time-", f"time{joint}").replace("allow-", f"allow{joint}")
    (project / "pyproject.toml").write_text(settings)
    assert scenes.dryfit_command(project, "check ragged.py").returncode == 1
    assert json.loads((project / "out.json").read_text())["coverage"]["guard"] == "portable"
    (project / "pyproject.toml").write_text(settings.partition("cluster")[0])
    assert scenes.dryfit_command(project, "scan data").stdout == "data/13.npy\n"
