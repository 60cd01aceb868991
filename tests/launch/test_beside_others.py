"""A check and other processes in the same folder."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from launch.support import SCRIPTS, contents, python, rehearse, started, supervisor, write

from dryfit.launch.command import resolve
from dryfit.launch.launcher import Launcher

CLOSED_BY = {
    "sqlite": "import sqlite3; sqlite3.connect('made').execute('create table t (v)').close()",
    "python": "import os; file = open('part', 'w'); os.rename('part', 'made'); file.close()",
    "a shell": "import os; os.system('echo > made; mkdir later')",
    "pyarrow": "import pyarrow; pyarrow.OSFile('made', 'w').close(); open('later', 'w').close()",
}


@pytest.mark.parametrize("writer", CLOSED_BY)
def test_a_file_that_a_real_run_has_since_written_stays(guard, writer):
    script = write("train.py", f"{CLOSED_BY[writer]}\nprint('ready'); input()")
    with started(supervisor(guard, script)) as (check, _):
        if writer != "sqlite":
            Path("made").write_text("")
        with closing(sqlite3.connect("made")) as database:
            database.executescript("create table if not exists t (v); insert into t values (1)")
        check.communicate("\n")
    with closing(sqlite3.connect("made")) as database:
        assert database.execute("select * from t").fetchall() == [(1,)]


KEEPS_TWO = """
    import os, shutil, sys
    for step in map(int, sys.argv[1:]):
        os.makedirs(f"out/step{step}/deep")
        with open(f"out/step{step}/deep/weights", "w") as file:
            file.write(str(step))
        assert os.listdir(f"out/step{step}/deep") == ["weights"]
        for old in sorted(os.listdir("out"))[:-2]:
            shutil.rmtree(f"out/{old}")
        print("ready", *sorted(os.listdir("out")), flush=True)
        input()
"""


def test_a_real_run_does_not_see_the_checks_checkpoints(guard):
    script = write("train.py", KEEPS_TWO)
    with (
        started([sys.executable, script, "1", "2"]) as (real, _),
        started(supervisor(guard, script, 8, 9)) as (check, seen),
    ):
        assert seen == ["step1", "step8"]
        print(file=check.stdin, flush=True)
        assert check.stdout.readline() == "ready step8 step9\n"
        assert real.communicate("\n\n")[0] == "ready step1 step2\n"
        check.communicate("\n")
    assert sorted(os.listdir("out")) == ["step1", "step2"]


@pytest.mark.parametrize(
    ("words", "is_a_run"),
    [
        (["other.py"], True),
        (["../elsewhere.py", "out.log"], True),
        (["../elsewhere.py"], False),
        ([".venv/site-packages/server.py"], False),
    ],
)
def test_the_portable_guard_warns_of_another_run_before_it_starts(words, is_a_run):
    write(
        words[0], "import sys; logs = [open(n, 'w') for n in sys.argv[1:]]; print('ready'); input()"
    )
    command = resolve(write("train.py", ""), [])
    with (
        started([sys.executable, "-u", *words]) as (other, _),
        Launcher(command, guard="portable", on_output=print) as launcher,
    ):
        assert (f"process {other.pid} " in " ".join(launcher.caveats)) == is_a_run


@pytest.mark.parametrize("guard", ["portable", "patches"], indirect=True)
def test_hidden_new_files_still_work_for_the_script(project, guard):
    python(SCRIPTS / "plain_writes.py", 1)
    with started([sys.executable, "-u", write("other.py", "print('ready'); input()")]):
        before = contents(project.parent)
        rehearse(SCRIPTS / "plain_writes.py", 2, guard=guard).succeeded()
    assert contents(project.parent) == before


def test_what_another_process_makes_or_feeds_is_seen(guard):
    os.mkdir("feeds")
    os.mkfifo("feeds/rows")
    script = write(
        "train.py",
        """
        import os, time
        assert not os.path.exists("READY") and not os.path.exists("feeds/late/part")
        print("ready")
        while not os.path.exists("READY") or not os.path.exists("feeds/late/part"):
            time.sleep(0.02)
        print(open("feeds/rows").read())
        """,
    )
    with started(supervisor(guard, script)) as (check, _):
        write("feeds/late/part", "")
        write("READY", "")
        with subprocess.Popen(["sh", "-c", "echo row > feeds/rows"]) as feeder:
            try:
                assert check.communicate(timeout=60)[0].split() == ["row"]
            finally:
                feeder.kill()
