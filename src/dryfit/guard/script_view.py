"""Find a file as the script left it, before the guard undoes the run."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator

from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.portable.files import Files


@contextlib.contextmanager
def scripts_view(run: RunConfig) -> Iterator[Callable[[str], str]]:
    """Gives a function from the script's name for a file to where its content now lies."""
    if run.guard == "overlay":
        with open(os.path.join(run.layers, "uppers.json"), encoding="utf-8") as file:
            uppers = json.load(file)
        yield functools.partial(_in_overlay, uppers)
    else:
        files = Files(run)
        with contextlib.closing(files.journal):
            yield lambda path: files.locate(files.resolve(path))


def _in_overlay(uppers: dict[str, str], path: str) -> str:
    real = os.path.realpath(path)
    top = max((top for top in uppers if is_within(real, top)), key=len, default=None)
    written = os.path.normpath(os.path.join(uppers[top], os.path.relpath(real, top))) if top else ""
    return written if os.path.lexists(written) else real
