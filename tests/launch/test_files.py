"""No file changes, whatever writes it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from launch.support import (
    AS_ORDINARY_USER,
    PATIENCE,
    SCRIPTS,
    contents,
    python,
    rehearse,
    supervisor,
    write,
)

from dryfit.launch.command import resolve
from dryfit.launch.launcher import Launcher


def test_standard_library_writers(project, scratch, guard):
    python(SCRIPTS / "plain_writes.py", 1)
    before = contents(project.parent)
    outcome = rehearse(SCRIPTS / "plain_writes.py", 2, guard=guard).succeeded()
    assert "all writes done" in outcome.output
    assert outcome.notes == ()
    assert contents(project.parent) == before
    assert contents(scratch) == {}


def test_the_same_writers_do_change_files_unguarded(project):
    python(SCRIPTS / "plain_writes.py", 1)
    python(SCRIPTS / "plain_writes.py", 2)
    assert (project / "out/log").read_text() == "123"


def test_as_an_ordinary_user(project, scratch, guard):
    python(SCRIPTS / "plain_writes.py", 1)
    before = contents(project.parent)
    words = supervisor(guard, SCRIPTS / "plain_writes.py", 2)
    subprocess.run([*AS_ORDINARY_USER, *words], check=True)
    assert contents(project.parent) == before
    assert contents(scratch) == {}


@pytest.mark.framework
@pytest.mark.parametrize("script", ["overwrites.py", "rotations.py"])
def test_frameworks_writers(project, script, monkeypatch):
    args = ["../checkpoints"] * (script == "overwrites.py")
    python(SCRIPTS / script, 1, *args)
    before = contents(project.parent)
    subprocess.run(
        [*AS_ORDINARY_USER, *supervisor("overlay", SCRIPTS / script, 2, *args)], check=True
    )
    assert contents(project.parent) == before
    rehearse(SCRIPTS / script, 2, *args, guard="portable").succeeded()
    assert contents(project.parent) == before
    monkeypatch.setenv("DRYFIT_PATCHES_ONLY", "1")
    rehearse(SCRIPTS / script, 2, *args, guard="portable").succeeded()
    by_a_shell = {"project/out/status": None}
    assert contents(project.parent) | by_a_shell == before | by_a_shell


def test_overlay_guards_shell_commands_and_shared_memory(project):
    shared = Path(f"/dev/shm/dryfit-test-{os.getpid()}")
    write("kept/file", "1")
    script = write(
        "train.py",
        f"""
        import subprocess
        from multiprocessing import Pool, shared_memory
        subprocess.run("mv kept moved; rm moved/file; echo 2 > {shared}", shell=True, check=True)
        block = shared_memory.SharedMemory(create=True, size=8)
        block.unlink()
        with Pool(1) as pool:
            assert pool.map(abs, [-1]) == [1]
        """,
    )
    before = contents(project)
    rehearse(script, guard="overlay").succeeded()
    assert contents(project) == before
    assert not shared.exists()


def test_every_run_sees_the_real_files(guard):
    write("count", "0")
    script = write("train.py", "open('count', 'a').write('1'); print(open('count').read())")
    output = bytearray()
    with Launcher(resolve(script, []), guard=guard, on_output=output.extend) as launcher:
        for plan in ("{}", "{ }"):
            with launcher.start(plan) as child:
                assert child.wait(PATIENCE) == 0
            assert (child.evidence_folder / "plan.json").read_text() == plan
    assert output.split() == [b"01", b"01"]


def test_allowed_paths_and_caches_are_really_written(project, guard):
    write("folder/old", "1")
    write("file", "1")
    paths = ["folder/old", "file", "fresh/deep/new", "~/.cache/torch/hub/model", "~/.cache/mine/a"]
    script = write(
        "train.py",
        f"""
        from pathlib import Path
        assert not Path("fresh").exists()
        for name in {paths}:
            path = Path(name).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".tmp").write_text("2")
            path.with_suffix(".tmp").replace(path)
        """,
    )
    outcome = rehearse(script, guard=guard, allow_write=["folder", "file", "fresh"]).succeeded()
    assert [Path(name).expanduser().read_text() for name in paths[:-1]] == ["2"] * 4
    assert not Path("~/.cache/mine").expanduser().exists()
    assert outcome.notes == ()


def test_what_is_mapped_or_generated_is_not_kept_in_the_cache_of_data_sets(project):
    write("rows.csv", "n\n1\n2\n")
    source = """
        import datasets
        rows = datasets.Dataset.from_csv("rows.csv").map(lambda row: {"m": 2 * row["n"]})
        assert list(rows.filter(lambda row: row["m"] > 2)["m"]) == [4]
        made = datasets.Dataset.from_generator(lambda: ({"n": n} for n in (5, 6)))
        assert list(made["n"]) == [5, 6]
    """
    rehearse(write("train.py", source)).succeeded()
    kept = Path("~/.cache/huggingface/datasets").expanduser().rglob("*.arrow")
    assert [path.name for path in kept] == ["csv-train.arrow"]


def test_the_patches_refuse_what_they_cannot_redirect(project, monkeypatch):
    monkeypatch.setenv("DRYFIT_PATCHES_ONLY", "1")
    write("best.pt", "1")
    outcome = rehearse(write("train.py", "import io; io.FileIO('best.pt', 'w')"), guard="portable")
    assert outcome.status == 1
    assert "Refused to change" in outcome.notes[0]
    assert (project / "best.pt").read_text() == "1"


def test_odd_characters_in_paths(project, guard, monkeypatch):
    folder = project / "a b,c:d\\é"
    shutil.copy(
        write("train.py", "open('best', 'w').write('2')"), write(folder / "best", "1") + ".py"
    )
    monkeypatch.chdir(folder)
    rehearse("best.py", guard=guard).succeeded()
    assert (folder / "best").read_text() == "1"
