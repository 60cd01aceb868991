"""The script cannot tell the launcher from Python."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from launch.support import python, rehearse, supervisor, write

from dryfit.launch.command import resolve
from dryfit.launch.launcher import Launcher

SHOW = """
import argparse, atexit, os, signal, sys, threading
main = vars(sys.modules["__main__"])
print(sys.argv, sys.orig_argv[1:], sys.path, argparse.ArgumentParser().prog)
print(sorted(main), __file__, __package__, __spec__ and __spec__.name, type(__loader__))
print(os.getcwd(), os.getuid(), os.getgid(), os.getpgrp(), sorted(os.listdir("/dev")))
print([signal.getsignal(n) for n in (2, 13, 15, 17)], signal.pthread_sigmask(0, []))
def annotated(x: int): ...
print(annotated.__annotations__, sys.excepthook is sys.__excepthook__)
atexit.register(lambda: print("at exit", annotated is sys.modules["__main__"].annotated))
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
"""


@pytest.mark.parametrize("target", ["src/show.py", "./link.py", "package", "app.zip"])
def test_a_path(target, guard):
    os.symlink(write("src/show.py", SHOW), "link.py")
    write("package/__main__.py", SHOW)
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr("__main__.py", SHOW)
    args = ["-m", "a b", ""]
    assert rehearse(target, *args, guard=guard).succeeded().output == python(target, *args)


@pytest.mark.parametrize("name", ["package", "package.inner.show"])
def test_a_module(name):
    write("package/__init__.py", "import sys; print(sys.argv)")
    write("package/__main__.py", SHOW)
    write("package/inner/show.py", SHOW)
    assert rehearse(name, "-x", module=True).succeeded().output == python("-m", name, "-x")


def test_a_console_command(project, monkeypatch):
    command = write(project / "bin/show", f"#!{sys.executable}{SHOW}")
    os.chmod(command, 0o755)
    monkeypatch.setenv("PATH", str(project / "bin"), prepend=os.pathsep)
    assert rehearse("show", "-x").succeeded().output == python(command, "-x")


@pytest.mark.parametrize(
    "ending",
    ["1 / 0", "exit(7)", "exit('why')", "raise KeyboardInterrupt", "os.kill(os.getpid(), 11)"],
)
def test_the_exit_status(ending):
    script = write("train.py", f"import os; print('last words'); {ending}")
    outcome = rehearse(script)
    assert outcome.status == subprocess.run([sys.executable, script]).returncode
    assert outcome.output == "last words\n" + "why\n" * ("why" in ending)


def test_the_scripts_excepthook_sees_only_its_frames(guard):
    script = write(
        "train.py",
        """
        import sys, traceback
        sys.excepthook = lambda _, __, at: print([f.name for f in traceback.extract_tb(at)])
        open("missing")
        """,
    )
    assert rehearse(script, guard=guard).output == "['<module>']\n"


def test_a_fault_in_tracing_does_not_hide_the_traceback():
    output = bytearray()
    command = resolve(write("train.py", "1 / 0"), [])
    with Launcher(command, on_output=output.extend) as launcher, launcher.start("no plan") as child:
        assert child.wait(60) == 1
    assert output == subprocess.run([sys.executable, "train.py"], capture_output=True).stderr
    assert "tracing failed" in child.notes()[0]


@pytest.mark.parametrize("kind", ["pipe", "file"])
def test_every_run_gets_the_same_input(kind):
    text = "".join(f"{number}\n" for number in range(50_000))
    words = supervisor("auto", write("train.py", "print(sum(map(int, open(0))))"), runs=2)
    with open(write("input", text)) as file:
        source = {"input": text} if kind == "pipe" else {"stdin": file}
        printed = python(*words[1:], **source)
    assert printed.split() == [str(sum(range(50_000)))] * 2


@pytest.mark.parametrize("where", [".", "lib"])
def test_the_users_modules_win_over_ours(guard, where, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "lib")
    for name in ("json", "wrapt", "inspect"):
        write(f"{where}/{name}.py", "mine = True")
    script = write("train.py", "import json, wrapt, inspect; json.mine, wrapt.mine, inspect.mine")
    rehearse(script, guard=guard).succeeded()


def test_an_existing_sitecustomize_still_runs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "lib")
    write("lib/sitecustomize.py", "print('customised'); mine = True")
    script = write("train.py", "import sitecustomize, sys; print(sitecustomize.mine, sys.path)")
    assert rehearse(script).succeeded().output == python(script)


def test_nothing_heavy_is_imported(guard):
    script = write("train.py", "import sys; print({'numpy', 'rich', 'click'} & set(sys.modules))")
    assert rehearse(script, guard=guard).succeeded().output == "set()\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_guarded(guard, method):
    write("out/best", "1")
    script = write(
        "train.py",
        f"""
        import multiprocessing, os, pathlib, sys
        def work(text):
            pathlib.Path("best").write_text(text)
            return "dryfit.frameworks" in sys.modules
        if __name__ == "__main__":
            os.chdir("out")
            os.environ.clear()
            os.environ["PYTHONPATH"] = "elsewhere"
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                assert pool.map(work, ["2"]) == [True]
            assert open("best").read() == "2"
        """,
    )
    rehearse(script, guard=guard).succeeded()
    assert Path("out/best").read_text() == "1"


def test_further_interpreters_print_their_tracebacks_and_may_lack_dryfit():
    script = write(
        "train.py",
        """
        import subprocess, sys
        subprocess.run([sys._base_executable, "-c", "print('plain')"])
        subprocess.run([sys.executable, "-c", "1 / 0"])
        """,
    )
    output = rehearse(script).succeeded().output
    assert output.startswith("plain\nTraceback")
    assert output.count("ZeroDivisionError") == 1


def test_a_spawned_workers_exception_becomes_evidence():
    script = write(
        "train.py",
        """
        import multiprocessing
        def work():
            1 / 0
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=work).start()
        """,
    )
    outcome = rehearse(script).succeeded()
    assert "ZeroDivisionError" in outcome.output
    assert "ZeroDivisionError" in outcome.evidence


def test_hydra(project, guard):
    write("conf/config.yaml", "rate: 1")
    script = write(
        "train.py",
        """
        import hydra, os
        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(config):
            print(config.rate, os.listdir(".hydra") != [])
        main()
        """,
    )
    outcome = rehearse(script, "rate=2", "hydra.job.chdir=true", guard=guard).succeeded()
    assert outcome.output == "2 True\n"
    assert sorted(os.listdir(project)) == ["conf", "train.py"]


def test_a_terminal_is_inherited():
    script = write("train.py", "import os; print(os.isatty(0), input())")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"yes\n")
    try:
        assert python(*supervisor("auto", script)[1:], stdin=terminal) == "True yes\n"
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.framework
def test_torchrun(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    write("best", "1")
    write("train.py", "import os; open('best', 'a').write('2'); print('rank', os.environ['RANK'])")
    options = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    options.append("--local-addr=127.0.0.1")
    outcome = rehearse("torchrun", *options, "train.py", guard="portable").succeeded()
    assert outcome.output.count("rank") == 2
    assert Path("best").read_text() == "1"
