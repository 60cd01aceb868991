"""Find the real runs that could mistake a check's new files for their own."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Sequence
from typing import Any

from dryfit.guard.config import is_within
from dryfit.system.descendants import RUN_VARIABLE


def find_other_run(folders: Sequence[str], target: str) -> str | None:
    """Describe a Python process that runs a script from `folders`, or is writing under them.

    `target` is the checked script or module. Processes on other machines cannot be seen.
    """
    try:
        import psutil
    except ImportError:  # it needs `resource`, on Unix
        return None

    ours = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            words = [] if process.pid in ours else process.cmdline()
            if _is_python(process, words) and _works_in(process, words, folders, target):
                if not _is_a_check(process, words):
                    return f"process {process.pid} ({' '.join(words[1:4])[:60]})"
    return None


def _is_python(process: Any, words: list[str]) -> bool:
    return bool(words) and "python" in os.path.basename(process.exe() or words[0]).lower()


def _is_a_check(process: Any, words: list[str]) -> bool:
    names = [os.path.basename(word).removesuffix(".exe") for word in words]
    if ("dryfit", "check") in itertools.pairwise(names):
        return True
    return "dryfit-scratch-" in process.environ().get(RUN_VARIABLE, "")


def _works_in(process: Any, words: list[str], folders: Sequence[str], target: str) -> bool:
    def is_inside(path: str) -> bool:
        # An editor's language server runs from the project's own environment.
        return any(is_within(path, folder) for folder in folders) and "-packages" not in path

    start = process.cwd()
    scripts = [os.path.join(start, word) for word in words[1:] if word.endswith(".py")]
    if any(is_inside(os.path.realpath(script)) for script in scripts):
        return True
    if is_inside(start) and (target in words or "-c" in words[1:2] or "-" in words[1:2]):
        return True
    opened = process.open_files() if sys.platform == "linux" else ()  # only it tells a file's mode
    return any(is_inside(file.path) for file in opened if file.mode != "r")
