"""The `check` fixture, which replays a test's recording. docs/testing.md describes it."""

import difflib
import json
import re
from pathlib import Path

import pytest
import running
from recording.record import record, without_paths
from recording.replay import as_result, first_edit, replay
from recording.snapshot import snapshot_of
from recording.store import AGAIN, Recording, digest

HERE = Path(__file__).parent
RECORDINGS, SNAPSHOTS = HERE / "recordings", HERE / "snapshots"
ALSO_LIVE = {line for line in (HERE / "live.txt").read_text().splitlines() if line[:1] != "#"}


def name_of(test):
    """As in `cases/the_fault_is_explained.keras-next-symbol`."""
    module, function = (name.removeprefix("test_") for name in (test.path.stem, test.originalname))
    case = re.sub(r"-?(replayed|live)$", "", test.callspec.id)
    return f"{module}/{function}" + ("." + re.sub(r"[^\w]+", "-", case) if case else "")


@pytest.hookimpl(trylast=True)  # so that the mode comes last in a test's id
def pytest_generate_tests(metafunc):
    if "check" in metafunc.fixturenames:
        live = pytest.param("live", marks=pytest.mark.framework)
        modes = [live] if metafunc.config.getoption("record") else ["replayed", live]
        metafunc.parametrize("check", modes, indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_wanted(test):
        is_live = hasattr(test, "callspec") and test.callspec.params.get("check") == "live"
        return not is_live or config.getoption("record") or name_of(test) in ALSO_LIVE

    items[:] = filter(is_wanted, items)


@pytest.fixture
def check(request, tmp_path):
    """`check(source)` checks `source` as train.py, beside whatever else is in `tmp_path`."""
    name, option = name_of(request.node), request.config.getoption

    def replayed(source, **_):
        source = running.write(tmp_path, source)
        recording = _load(name)
        assert recording.program == digest(tmp_path), f"the program of {name} changed; {AGAIN}"
        outcome = replay(recording)
        _compare(name, snapshot_of(outcome), update=option("update_snapshots"))
        return as_result(outcome, source)

    def live(source, **options):
        running.write(tmp_path, source)
        result, recording = record(tmp_path, source, **options)
        if option("record"):
            recording.save(RECORDINGS / f"{name}.json.xz")
        outcome = replay(recording)
        real = json.loads(without_paths(json.dumps(result.report), tmp_path))
        real["coverage"]["guard"] = outcome.report.coverage.guard
        assert as_result(outcome, source).report == real, "the replay differs from the real check"
        if option("record"):
            _compare(name, snapshot_of(outcome), update=option("update_snapshots"))
        return result

    return live if request.param == "live" else replayed


@pytest.fixture
def recorded():
    """`recorded(name)` is the JSON report of another test's recording."""
    return lambda name: as_result(replay(_load(name)), "").report


@pytest.fixture
def edit(request):
    """`edit(name)` is the `first_edit` of another test's recording, and `edit()` of this one's."""
    return lambda name=None: first_edit(_load(name or name_of(request.node)))


def _load(name):
    path = RECORDINGS / f"{name}.json.xz"
    assert path.exists(), f"{name} has no recording; make one with `--record --update-snapshots`"
    recording = Recording.load(path)
    changed = ", ".join(recording.changed_classes())
    assert not changed, f"the fields of {changed} changed since {name} was recorded; {AGAIN}"
    return recording


def _compare(name, text, *, update):
    path = SNAPSHOTS / f"{name}.txt"
    if update:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    stored = path.read_text(encoding="utf-8") if path.exists() else ""
    if text != stored:
        lines = difflib.unified_diff(stored.split("\n"), text.split("\n"), name, "now", lineterm="")
        advice = "The report changed. If that is right, accept it with `--update-snapshots`."
        pytest.fail("\n".join([advice, *lines]), pytrace=False)
