"""Every command works without the calls that Windows lacks. These also run on Windows itself."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image

from dryfit.system import descendants

DRYFIT = [sys.executable, "-m", "dryfit"]
SITE = Path(__file__).parent / "site"


@pytest.fixture(autouse=True)
def project(tmp_path_factory, monkeypatch):
    tmp_path = tmp_path_factory.mktemp("w")  # a worker's socket must have a short path
    for name in ("prøject 1", "temp"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "prøject 1")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setenv("DRYFIT_DEBUG", "1")
    if os.name != "nt":
        monkeypatch.setenv("PYTHONPATH", str(SITE))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def scratch():
    return list(Path("../temp").glob("dryfit-*"))


def start(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(words, **pipes)


def finish(process, data=b""):
    out, err = process.communicate(data, timeout=300)
    return process.returncode, (out + err).decode(errors="replace")


def dryfit(command, *words, data=b""):
    """The exit status, the JSON report and all that was printed."""
    status, text = finish(start(*DRYFIT, command, "--report", "../report.json", *words), data)
    assert os.path.exists("../report.json"), text
    report = json.loads(Path("../report.json").read_text(encoding="utf-8"))
    assert "dryfit failed" not in text and "tracing failed" not in text, text
    assert scratch() == []
    return status, report, text


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def photos(count, grey):
    os.makedirs("data/cats")
    for number in range(count):
        # A size of 26 puts Ctrl-Z in the header, where a read in text mode would stop.
        Image.new("L" if number in grey else "RGB", (26, 26)).save(f"data/cats/{number:03}.png")


def test_help():
    status, text = finish(start(*DRYFIT, "--help"))
    assert status == 0
    assert all(f"\n  {name} " in text for name in ("check", "run", "scan", "explain")), text


def test_scan():
    photos(30, grey={7})
    write("data/cats/030.png", "not a picture")
    status, report, _ = dryfit("scan", "--decode", os.path.abspath("data"))
    blamed = {f["cause"]: [s["files"] for s in f["samples"]] for f in report["findings"]}
    assert blamed == {
        "unreadable-sample": [["data/cats/030.png"]],
        "odd-sample": [["data/cats/007.png"]],
    }
    assert status == 1


def test_explain():
    log = (
        "Traceback (most recent call last):\r\n"
        '  File "C:\\work\\train.py", line 9, in <module>\r\n'
        "    scores = head(features)\r\n"
        "RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x400 and 256x10)\r\n"
    )
    status, report, _ = dryfit("explain", data=log.encode())
    assert (status, report["findings"][0]["cause"]) == (1, "feature-size")


def test_a_check_guards_files_in_every_interpreter():
    for name in ("out/best.pt", "out/old.pt", "out/log", "tree/a/b"):
        write(name, "real")
    write(
        "train.py",
        """
        import os, shutil, sqlite3, stat, subprocess, sys, tempfile
        from pathlib import Path
        assert not hasattr(os, "fork") and not hasattr(os, "pread")
        Path("out/best.pt").write_text("new")
        os.remove("out/old.pt")
        os.makedirs("runs/1")
        shutil.copy2("out/best.pt", "runs/1/copy")
        shutil.copy2("out/best.pt", "tree/a/b")
        os.chmod("runs/1/copy", stat.S_IREAD)
        os.rename("tree", "moved")
        assert not os.path.isdir("tree") and Path("moved/a/b").read_text() == "new"
        with tempfile.NamedTemporaryFile(dir="out") as file, open(os.devnull, "w") as nowhere:
            file.write(b"1"), nowhere.write("1")
        sqlite3.connect("out/runs.db").execute("create table runs (loss)")
        subprocess.run([sys.executable, "-c", "open('out/log', 'a').write('+')"], check=True)
        left_open = open("runs/1/events", "w")
        Path("kept").write_text("allowed")
        print("saw", Path("out/log").read_text(), *sorted(os.listdir("out")), "\\u2713")
        """,
    )
    before, allowed = contents(), "KEPT" if os.name == "nt" else "kept"
    status, report, text = dryfit("check", "--allow-write", allowed, "train.py")
    assert (status, report["coverage"]["guard"]) == (0, "portable"), text
    assert "saw real+ best.pt log runs.db" in text
    assert contents() == {**before, Path("kept"): b"allowed"}


def test_every_spelling_of_a_path_is_the_same_file():
    write("Out/Best.pt", "real")
    write(
        "train.py",
        r"""
        import os
        whole = os.path.abspath("Out/Best.pt")
        names = ["Out/Best.pt", "./Out//../Out/Best.pt", whole, os.fsencode(whole)]
        if os.name == "nt":
            names += ["OUT\\BEST.PT", "out/best.pt. ", whole.lower(), whole.replace("\\", "/")]
            names += [whole[2:], whole[:2] + "Out\\Best.pt", "\\\\?\\" + whole, "\\\\.\\" + whole]
        for count, name in enumerate(names):
            with open(name, "a") as file:
                file.write("+")
            assert {open(name).read() for name in names} == {"real+" + "+" * count}, name
        os.remove(names[-3])
        assert not any(map(os.path.exists, names)) and os.listdir("Out") == []
        """,
    )
    before = contents()
    status, _, text = dryfit("check", "train.py")
    assert status == 0, text
    assert contents() == before


def test_the_overlay_guard_is_refused_in_one_line():
    write("train.py", "")
    status, text = finish(start(*DRYFIT, "check", "--guard", "overlay", "train.py"))
    assert (status, len(text.splitlines())) == (2, 1)
    assert "needs Linux" in text


def test_piped_input_arrives_unchanged():
    data = bytes(range(256)) * 2000
    write("train.py", "import sys; assert sys.stdin.buffer.read() == bytes(range(256)) * 2000")
    status, _, text = dryfit("check", "train.py", data=data)
    assert status == 0, text


def test_the_scripts_arguments_are_not_expanded():
    write("train.py", "import sys; assert sys.argv[1:] == ['*.py', '~', 'a \"b']")
    status, _, text = dryfit("check", "train.py", "*.py", "~", 'a "b')
    assert status == 0, text


def test_an_idle_pipe_does_not_hold_the_check_up():
    write("train.py", "")
    with start(*DRYFIT, "check", "train.py") as check:
        assert check.wait(120) == 0


BUSY = """
    import os, subprocess, sys, time
    open("new.pt", "w").close()
    sleeper = "import subprocess as s, sys; print(s.Popen(sys.argv[1:], stdout=s.DEVNULL).pid)"
    words = [sys.executable, "-c", sleeper, sys.executable, "-c", "import time; time.sleep(600)"]
    print("ready", os.getpid(), int(subprocess.check_output(words)))
    time.sleep(float(sys.argv[1]))
"""


def await_pids(check):
    line = next(line for line in check.stderr if line.startswith(b"ready"))
    return [int(word) for word in line.split()[1:]]


@pytest.mark.parametrize("ending", ["its end", "killed"])
def test_nothing_is_left(ending):
    write("train.py", BUSY)
    before = contents()
    with start(*DRYFIT, "check", "train.py", "600" if ending == "killed" else "0") as check:
        pids = await_pids(check)
        if ending == "killed":
            check.kill()
        finish(check)
    eventually(lambda: not scratch())
    assert not any(map(is_running, pids))
    assert contents() == before


def test_the_time_limit():
    write("train.py", "import time; time.sleep(600)")
    _, report, text = dryfit("check", "--time-limit", "1", "train.py")
    assert "time limit" in " ".join(report["coverage"]["not_covered"]), text


def test_the_next_check_clears_up_after_a_dead_one_only():
    write("train.py", BUSY)
    write("idle.py", "")
    before = contents()
    with start(*DRYFIT, "check", "train.py", "600") as check:
        pids = await_pids(check)
        assert finish(start(*DRYFIT, "check", "idle.py"))[0] == 0
        assert all(map(is_running, pids))
        for child in psutil.Process(check.pid).children():
            if "clear" in " ".join(child.cmdline()):
                child.kill()
        check.kill()
    assert os.path.exists("new.pt")
    dryfit("check", "idle.py")
    assert not any(map(is_running, pids))
    assert contents() == before


def test_processes_are_found_without_proc(monkeypatch):
    """As on macOS. The child has dropped the run's mark, and is known only by its parent."""
    parent = "import os, subprocess, sys; env = {**os.environ, 'DRYFIT_RUN': ''};"
    parent += "print(subprocess.Popen(sys.argv[1:], env=env).pid)"
    words = [sys.executable, "-u", "-c", f"{parent}; input()", sys.executable, "-c", "input()"]
    marked = {**os.environ, "DRYFIT_RUN": os.getcwd()}
    with subprocess.Popen(
        words, env=marked, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        pids = [process.pid, int(process.stdout.readline())]
        monkeypatch.setattr(descendants, "sys", SimpleNamespace(platform="darwin"))
        descendants.end_all(os.getcwd() + "-other")
        assert all(map(is_running, pids))
        descendants.end_all(os.getcwd())
        assert not any(map(is_running, pids))


def test_a_reader_is_ended_without_a_timer():
    code = "from dryfit.system import processes as p; p.limit_time(0.01); all(iter(lambda: 1, 0))"
    status, text = finish(start(sys.executable, "-c", code))
    assert (status, text[:7]) == (1, "Timeout")


def test_run_gives_the_scripts_status_and_input():
    write("train.py", "import sys; open('model', 'w').write(input()); sys.exit(7)")
    status, _, _ = dryfit("run", "train.py", data=b"trained\n")
    assert (status, Path("model").read_text()) == (7, "trained")


TRAINING = """
    import glob
    import numpy as np, torch
    from PIL import Image

    class Photos(torch.utils.data.Dataset):
        paths = sorted(glob.glob("data/*/*.png"))
        def __len__(self):
            return len(self.paths)
        def __getitem__(self, index):
            return torch.tensor(np.atleast_3d(Image.open(self.paths[index]))).float()

    def train(**options):
        model = torch.nn.Linear(3, 1)
        for batch in torch.utils.data.DataLoader(Photos(), 4, **options):
            model(batch).sum().backward()
            torch.save(model.state_dict(), "best.pt")

    if __name__ == "__main__":
"""


@pytest.fixture
def training(monkeypatch):
    monkeypatch.setenv(
        "KEPT_NAMES", "fcntl resource pwd WNOHANG SIGCHLD uname getuid register_at_fork"
    )
    photos(400, grey={9, 390})
    write("best.pt", "real")
    return lambda main: write("train.py", f"{TRAINING}        {main}")


@pytest.mark.framework
def test_a_check_with_spawned_workers_names_every_odd_sample(training):
    training('train(num_workers=1, multiprocessing_context="spawn")')
    before = contents()
    status, report, text = dryfit("check", "train.py")
    assert status == 1, text
    [finding] = report["findings"]
    assert finding["cause"] == "odd-sample"
    assert [s["files"] for s in finding["samples"]] == [
        ["data/cats/009.png"],
        ["data/cats/390.png"],
    ]
    assert finding["change_at"][0] == {"file": "train.py", "line": 10}
    assert contents() == before


@pytest.mark.framework
@pytest.mark.parametrize("way", ["run", "watch"])
def test_a_real_crash_is_explained(training, way):
    training("train()" if way == "run" else "with __import__('dryfit').watch(): train()")
    status, text = finish(
        start(*([*DRYFIT, "run"] if way == "run" else [sys.executable]), "train.py")
    )
    assert status == 1
    assert "[odd-sample]" in text
    assert "data/cats/009.png" in text
    assert Path("best.pt").read_bytes() != b"real"
