"""Rename where the kernel cannot: piece by piece, through the guarded `os` functions."""

from __future__ import annotations

import errno
import os
from typing import Any

from dryfit.patching.patches import Function, wrap


def allow_renames_across_layers() -> None:
    """An unprivileged overlay cannot rename an existing folder, nor can two overlays swap files.

    Checkpoint managers do both, on what is really one disk.
    """
    wrap(os, "rename", _rename)
    wrap(os, "replace", _rename)


def _rename(original: Function, src: Any, dst: Any, **folders: Any) -> None:
    try:
        original(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or any(folders.values()):
            raise
        _move(os.fsdecode(src), os.fsdecode(dst))


def _move(source: str, target: str) -> None:
    import shutil

    if os.path.isdir(source) and not os.path.islink(source):
        if os.path.lexists(target):
            os.rmdir(target)  # refuses as a rename would, unless it is an empty folder
        merge_into(source, target)
        os.rmdir(source)
        return
    os.lstat(source)  # between mounts, the kernel refuses before it looks for the source
    partial = f"{target}.{os.getpid()}.part"
    shutil.copy2(source, partial, follow_symlinks=False)
    os.replace(partial, target)
    os.unlink(source)


def merge_into(source: str, target: str) -> None:
    """Move everything in `source` to `target`, over what is there."""
    if not os.path.isdir(target):
        os.mkdir(target)
    for name in os.listdir(source):
        old, new = os.path.join(source, name), os.path.join(target, name)
        if os.path.isdir(old) and not os.path.islink(old):
            merge_into(old, new)
            os.rmdir(old)
        else:
            os.replace(old, new)
