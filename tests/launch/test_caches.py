"""Only the libraries' own caches are really written, and the report names what was."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from launch.support import contents, rehearse, write

from dryfit.evidence.writes import RealWrites
from dryfit.report.summary import writes_text

WRITER = """
    import pathlib, sys
    for path in map(pathlib.Path, sys.argv[1:]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("2")
"""
# A variable, something that its library downloaded before, and something that it downloads now.
DOWNLOADS = {
    "HF_HOME": ("hub/models--a--b/blobs/1", "hub/models--c--d/blobs/1"),
    "TORCH_HOME": ("hub/checkpoints/a.pth", "hub/checkpoints/b.pth"),
    "HF_HUB_CACHE": ("models--a--b/blobs/1", "models--c--d/blobs/1"),
    "TRANSFORMERS_CACHE": ("models--a--b/blobs/1", "models--c--d/blobs/1"),
    "HF_DATASETS_CACHE": ("csv/x/0.0.0/1/dataset_info.json", "csv/y/0.0.0/1/dataset_info.json"),
    "TFDS_DATA_DIR": ("mnist/3.0.1/dataset_info.json", "mnist/3.0.2/dataset_info.json"),
}
OUTPUTS = ("runs/best.pt", "datasets/mine/a.csv", "models/last.h5", "modules/net.py")


@pytest.mark.parametrize("variable", DOWNLOADS)
def test_a_cache_variable_opens_only_the_librarys_folders(project, guard, variable, monkeypatch):
    folder = project.parent / "scratch"
    monkeypatch.setenv(variable, str(folder))
    for name in (*OUTPUTS, DOWNLOADS[variable][0]):
        write(folder / name, "1")
    names = (*OUTPUTS, "new/best.pt", *DOWNLOADS[variable])
    rehearse(write("train.py", WRITER), *(folder / n for n in names), guard=guard).succeeded()
    assert [(folder / name).read_text() for name in OUTPUTS] == ["1"] * len(OUTPUTS)
    assert [(folder / name).read_text() for name in DOWNLOADS[variable]] == ["2", "2"]
    assert not (folder / "new").exists()


@pytest.mark.parametrize("variable", ["HF_HOME", "HF_HUB_CACHE", "TFDS_DATA_DIR", "KERAS_HOME"])
def test_a_cache_variable_cannot_unguard_the_project(project, guard, variable, monkeypatch):
    monkeypatch.setenv(variable, ".")
    for name in OUTPUTS:
        write(name, "1")
    script = write("train.py", WRITER)
    before = contents(project)
    rehearse(script, "new", *OUTPUTS, guard=guard).succeeded()
    assert contents(project) == before


def test_an_empty_cache_keeps_downloads_and_no_outputs(project, guard, monkeypatch):
    folder = project.parent / "fresh"
    monkeypatch.setenv("HF_HUB_CACHE", str(folder))
    paths = (folder / "models--a--b/blobs/1", folder / "runs/best.pt")
    assert rehearse(write("train.py", WRITER), *paths, guard=guard).succeeded().notes == ()
    assert [path.name for path in folder.iterdir()] == ["models--a--b"]


def report_of(*words):
    command = [sys.executable, "-m", "dryfit", "check", *map(str, words)]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("guard", ["overlay", "portable"])
def test_the_report_names_what_was_really_written(project, guard):
    cached = Path("~/.cache/torch/hub/model").expanduser()
    write("out/old", "1")
    words = ("--guard", guard, "--allow-write", "out", write("train.py", WRITER), "guarded")
    assert "No file was changed." in report_of(*words)
    said = f"Really written: {cached}, out/old. No other file was changed."
    assert said in report_of(*words, "out/old", cached)


def test_the_report_claims_nothing_that_was_not_seen(project, monkeypatch):
    for number in range(3001):
        write(Path(f"~/.cache/uv/a/{number}").expanduser(), "")
    script = write("train.py", "")
    assert "No file was changed" in report_of(script)  # only an installer writes there
    installs = write("installs.py", "import pip")
    assert ".cache/uv holds too many files to be sure" in report_of(installs)
    os.rename(*(Path(f"~/.cache/{name}").expanduser() for name in ("uv", "whisper")))
    assert ".cache/whisper holds too many files to be sure" in report_of(script)
    monkeypatch.setenv("DRYFIT_PATCHES_ONLY", "1")
    assert "cannot see those of shell commands" in report_of("--guard", "portable", script)


def test_a_url_is_named_as_it_is():
    assert writes_text(RealWrites(("s3://b/k",))).startswith("Really written: s3://b/k.")
