"""Databases, links between files, native code and shell commands change nothing either."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from launch.support import contents, python, rehearse, supervisor, write

from dryfit.system import seccomp

SQLITE = """
    import _sqlite3, os, pathlib, sqlite3
    def rows(name):
        return sqlite3.connect(name).execute("select count(*) from t").fetchone()[0]
    class Mine(sqlite3.Connection):
        pass
    memory = sqlite3.connect(":memory:", isolation_level=None, uri=True)
    memory.execute("/* as */ attach 'a.db' as a")
    memory.cursor().execute("ATTACH DATABASE ? || '.db' AS b;", ["b"])
    memory.executescript("select ';attach'; attach 'file:c.db' as c; attach 'new.db' as new")
    for name in "abc":
        memory.execute(f"delete from {name}.t")
    memory.execute("create table new.t (v)")
    memory.execute("vacuum new into 'packed.db'")
    for connection in (
        sqlite3.Connection("d.db"),
        Mine(database=pathlib.Path("e.db")),
        sqlite3.connect("f.db", factory=Mine),
    ):
        with connection:
            connection.execute("delete from t")
    assert [rows(f"{name}.db") for name in (*"abcdef", "new", "packed")] == [0] * 8
    assert {"new.db", "packed.db"} <= set(os.listdir()) and "new.db-wal" not in os.listdir()
    assert sqlite3.connect("file:wal.db?mode=ro", uri=True).execute("select * from t").fetchall()
"""
HDF5 = """
    import h5py, os, sys
    if sys.argv[1] == "1":
        os.mkdir("data")
        for name in ("data/far.h5", "data/near.h5", "late.h5"):
            with h5py.File(name, "w") as file:
                file["v"] = [1]
        with h5py.File("data/near.h5", "a") as file:
            file["far"] = h5py.ExternalLink(os.path.abspath("data/far.h5"), "/")
        with h5py.File("data/index.h5", "w") as file:
            file["deep/near"] = h5py.ExternalLink("near.h5", "/")
        sys.exit()
    with h5py.File("data/index.h5", "a") as file:
        file["late"] = h5py.ExternalLink(os.path.abspath("late.h5"), "/")
        for path in ("deep/near/v", "deep/near/far/v", "late/v"):
            file[path][0] = 2
    for name in ("data/far.h5", "data/near.h5", "late.h5"):
        assert h5py.File(name)["v"][0] == 2
"""
LMDB = """
    import lmdb, sys
    mark = sys.argv[1].encode()
    if mark == b"1":
        lmdb.open("read").close()
    lmdb.open("read", readonly=True).begin().get(b"k")
    for name, subdir in (("folder", True), ("file", False), (f"new{sys.argv[1]}", True)):
        with lmdb.Environment(name, subdir=subdir) as database, database.begin(write=True) as now:
            now.put(b"k", mark)
        with lmdb.open(name, subdir=subdir, readonly=True) as database:
            assert database.begin().get(b"k") == mark
"""
DBM = """
    import dbm, dbm.ndbm, shelve, sys
    mark = sys.argv[1]
    for name, flag in (("emptied", "n"), ("updated", "c"), (f"new{mark}", "c")):
        with shelve.open(name, flag) as shelf:
            shelf["k"] = mark
        with shelve.open(name, "r") as shelf:
            assert shelf["k"] == mark and dbm.whichdb(name) != "dbm.dumb"
"""


def test_sqlite(project, guard):
    for name in (*"abcdef", "wal"):
        with closing(sqlite3.connect(f"{name}.db")) as database:
            database.execute(f"pragma journal_mode={'wal' if name == 'wal' else 'delete'}")
            database.executescript("create table t (v); insert into t values (1)")
    script = write("train.py", SQLITE)
    before = contents(project)
    rehearse(script, guard=guard).succeeded()
    assert contents(project) == before


@pytest.mark.parametrize("source", [HDF5, LMDB], ids=["h5py", "lmdb"])
def test_files_that_a_library_finds_for_itself(project, guard, source):
    python(write("train.py", source), 1)
    before = contents(project)
    rehearse("train.py", 2, guard=guard).succeeded()
    assert contents(project) == before


def test_dbm_and_shelve(project, guard):
    """Not every Python is built with a native dbm, but the system's is."""
    pythons = (sys.executable, "/usr/bin/python3")
    able = next(p for p in pythons if not subprocess.run([p, "-c", "import dbm.ndbm"]).returncode)
    subprocess.run([able, write("train.py", DBM), "1"], check=True)
    before = contents(project)
    paths = os.pathsep.join(filter(None, sys.path[1:] if able == sys.executable else _packages()))
    words = [able, "-B", *supervisor(guard, "train.py", 2)[1:]]
    subprocess.run(words, check=True, env={**os.environ, "PYTHONPATH": paths})
    assert contents(project) == before


def _packages():
    import psutil

    import dryfit

    return [str(Path(package.__file__).parents[1]) for package in (dryfit, psutil)]


SHELL = """
    echo 2 > best; echo 2 >> log; rm gone; mv old renamed; rm -r tree; mv kept/a kept/b
    chmod 600 mode; touch -d 2001-01-01 mode; truncate -s 0 cut; ln linked hard; echo 2 > hard
    mkdir -p new/deep; echo 2 > new/deep/file; cp -p new/deep/file new/copy; tar cf new.tar new
    ln -sfn renamed latest; mkfifo pipe; sed -i s/1/2/ edited; rm -r new; tar xf new.tar
    exec 7< reopened; echo 2 > /proc/self/fd/7
"""
BY_THE_SHELL = f"""
    import ctypes, io, os, subprocess
    from pathlib import Path
    subprocess.run({SHELL!r}, shell=True, check=True, executable="bash")
    libc = ctypes.CDLL(None)
    assert libc.write(libc.creat(b"native", 0o644), b"2", 1) == 1 and libc.truncate(b"mode", 0) == 0
    io.FileIO("raw", "w").write(b"2")
    for name in "best hard new/deep/file new/copy edited reopened native raw".split():
        assert Path(name).read_text().strip() == "2", name
    texts = [Path(name).read_text() for name in ("log", "cut", "latest/a", "kept/b")]
    assert texts == ["12\\n", "", "1", "1"]
    assert not any(map(os.path.exists, ("gone", "old", "tree", "kept/a")))
"""


@pytest.mark.parametrize("guard", ["overlay", "portable"])
def test_native_code_and_shell_commands(project, scratch, guard):
    for (
        name
    ) in "best log gone old/a tree/a/b kept/a mode cut linked edited reopened native raw".split():
        write(name, "1")
    Path("latest").symlink_to("old")
    script = write("train.py", BY_THE_SHELL)
    before = contents(project)
    rehearse(script, guard=guard).succeeded()
    assert contents(project) == before
    assert contents(scratch) == {}


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_system_calls_numbers_are_the_kernels(machine, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip(f"{path} is not installed")
    defined = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text()))
    ours = seccomp.numbers(machine)
    assert ours.keys() - defined.keys() <= {"fchmodat2", "setxattrat", "removexattrat"}  # newer
    assert all(int(defined[name]) == ours[name] for name in ours.keys() & defined.keys())
