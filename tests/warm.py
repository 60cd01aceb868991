"""Run `dryfit check` in a fork of a process that has already imported the program's framework.

Importing it takes most of a test's time. The supervisor, the keeper and the guard are the real
ones, but each forks where it would start a new Python.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FRAMEWORKS = ("torch", "tensorflow", "jax", "keras", "tf_keras")
HERE = Path(__file__).parent


def frameworks_of(source):
    """Empty for a program that must start cold, as it may set what its framework reads."""
    imports = " ".join(re.findall(r"^(?:import .*|from \w+)", source, re.MULTILINE))
    found = [name for name in FRAMEWORKS if re.search(rf" {name}\b", imports)]
    return () if "environ" in source else tuple(found)


def run(frameworks, words, folder, env):
    backend = env.get("KERAS_BACKEND", "tensorflow")
    server = _server(
        frozenset([*frameworks, backend] if "keras" in frameworks else frameworks), backend
    )
    with tempfile.TemporaryDirectory() as aside:
        outputs = [Path(aside, "out"), Path(aside, "err")]
        request = [words, folder, env, [os.devnull, *outputs]]
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(words, status, *(path.read_text() for path in outputs))


@functools.cache
def _server(frameworks, backend):
    """It ends when the tests do, and its input closes."""
    fixed = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0", "TEST_SEEDED": "1"}
    env = {**os.environ, **fixed, "PYTHONPATH": str(HERE / "startup"), "KERAS_BACKEND": backend}
    # As text, since the frames of a file would be taken for the user's.
    words = [sys.executable, "-c", (HERE / "warm_server.py").read_text(), *sorted(frameworks)]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen(words, env=env, text=True, cwd="/", **pipes)
