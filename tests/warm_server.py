"""The process that `warm.py` forks. Its arguments are the frameworks to import."""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import signal
import sys
import threading
import types

LONGEST_CHECK = 400


def serve(*frameworks):
    for name in (*frameworks, "dryfit.cli.check", "dryfit.checking.verdict"):
        importlib.import_module("torch._dynamo" if name == "torch" else name)  # optimizers need it
    gc.freeze()
    while request := os.read(0, 1 << 20):
        while not request.endswith(b"\n"):
            request += os.read(0, 1 << 20)
        print(_Fork(functools.partial(_supervise, *json.loads(request))).wait(), flush=True)


class _Fork:
    stdin = None  # as a `Popen` that was given a file

    def __init__(self, work):
        sys.stdout.flush()
        self._process = os.fork()
        if not self._process:
            _exit_after(work)

    def wait(self):
        return os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])


def _exit_after(work):
    """As Python ends a program."""
    status = 0
    try:
        work()
    except SystemExit as leaving:
        if not isinstance(status := leaving.code or 0, int):
            status = print(leaving.code, file=sys.stderr) or 1
    except BaseException as error:
        status = 1
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(status)


def _supervise(words, folder, env, streams):
    from dryfit.launch import process_tree

    signal.alarm(LONGEST_CHECK)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    process_tree.subprocess = types.SimpleNamespace(Popen=_start_keeper)
    sys.argv[:] = words
    exec(words[0], {})


def _start_keeper(words, *, pass_fds, stdin, stdout, stderr):
    from dryfit.launch import keeper

    def keep():
        for number, stream in enumerate((stdin, stdout, stderr)):
            os.dup2(number if stream is None else stream, number)
        _close_files(but=pass_fds)
        keeper.become_script = lambda run: _exit_after(functools.partial(_run_script, run))
        sys.argv[:] = words[words.index("-c") + 1 :]
        keeper.main()

    return _Fork(keep)


def _run_script(run):
    from dryfit.launch import interpreters, startup

    _close_files()
    os.environ.update(interpreters.script_environment(run))
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    startup.join_run(set(sys.modules), sys.path[:])
    vars(main).pop(interpreters.RUN_SCRIPT)()


def _close_files(but=()):
    for number in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, *but}:
        with contextlib.suppress(OSError):
            os.close(number)


serve(*sys.argv[1:])
