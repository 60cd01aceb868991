import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, scratch, monkeypatch):
    """The working folder, inside `tmp_path / "user"`, with a home and a TMPDIR of its own."""
    for name in ("user/project", "user/home"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user/home"))
    monkeypatch.setenv("TMPDIR", str(scratch))
    for name in ("XDG_CACHE_HOME", "HF_HOME", "KERAS_HOME", "TORCH_HOME", "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path / "user/project")
    return tmp_path / "user/project"


@pytest.fixture
def scratch():
    """Not under `tmp_path`: workers put sockets in TMPDIR, and a socket's path must be short."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(params=["overlay", "portable", "patches"])
def guard(request, monkeypatch):
    """ "patches" is the portable guard as macOS and Windows have it, with no help from Linux."""
    if request.param == "patches":
        monkeypatch.setenv("DRYFIT_PATCHES_ONLY", "1")
    return request.param.replace("patches", "portable")
