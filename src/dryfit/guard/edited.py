"""Let a trial see edited copies in place of some of the user's files."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from typing import TYPE_CHECKING, Any

from dryfit.guard.config import RunConfig
from dryfit.patching.patches import Function, wrap
from dryfit.system import paths

if TYPE_CHECKING:
    from dryfit.guard.portable.files import Files

# Python trusts bytecode that has its source's size and second. Some disks count in two seconds.
_NEWER_BY = 4


def make_copies(run: RunConfig, edited: Mapping[str, bytes]) -> None:
    for path, content in edited.items():
        copy, real = paths.under(run.copies, path), os.stat(path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with open(copy, "wb") as file:
            file.write(content)
        os.chmod(copy, real.st_mode & 0o777)
        os.utime(copy, (real.st_atime, real.st_mtime + _NEWER_BY))


def show_copies(files: Files) -> None:
    """For the portable guard. Python reads code below its patches, so that needs more of them."""
    if not files.run.edited:
        return
    for path in files.run.edited:
        if files.locate(files.resolve(path)) == path:  # an earlier process may have done it
            files.journal.record("copied", path)

    def read(original: Function, *args: Any) -> Any:
        real = files.resolve(os.fsdecode(args[-1]))
        return original(*args[:-1], files.locate(real) if real in files.run.edited else args[-1])

    wrap(SourceFileLoader, "get_data", read)
    wrap(SourceFileLoader, "path_stats", read)
    wrap(io, "open_code", read)
