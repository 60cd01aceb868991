"""Write the edits to the user's files: all of them, or none."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from dryfit.fixing.draft import shown


class NotSaved(Exception):
    """Its text says why, and what became of the files."""


def save(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
    """Give each real path in `new` its content, provided that it still has that in `old`.

    Both versions are complete on disk before any file changes, so that neither a full disk nor a
    kill can leave half a file, and going back takes only a rename.
    """
    path, done = "", []
    with ExitStack() as cleanup:
        try:
            staged = {}
            for path in new:
                if not os.access(path, os.W_OK) and os.path.exists(path):
                    raise OSError(0, "it is read-only")
                staged[path] = [_beside(path, side[path], cleanup) for side in (new, old)]
            for path in new:
                _require_unchanged(path, old[path])
            for path in new:
                os.replace(staged[path][0], path)
                done.append(path)
        except OSError as error:
            stuck = [name for name in done if not _restored(staged[name][1], name)]
            state = f"{shown(stuck[0])} keeps its edit" if stuck else "no file was changed"
            raise NotSaved(f"cannot write {shown(path)}: {error.strerror}; {state}") from None


def _beside(path: str, content: bytes, cleanup: ExitStack) -> str:
    """A new file in the same folder, with the same owner and rights."""
    status = os.stat(path)
    descriptor, name = tempfile.mkstemp(prefix=".dryfit-", dir=os.path.dirname(path))
    cleanup.callback(_remove, name)
    with open(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
    if sys.platform != "win32":
        for user in (status.st_uid, -1):
            with suppress(OSError):  # only root may give a file away
                os.chown(name, user, status.st_gid)
    shutil.copystat(path, name)
    # Python trusts bytecode that has its source's size and second.
    os.utime(name)
    if int(os.stat(name).st_mtime) == int(status.st_mtime):
        os.utime(name, (status.st_atime, status.st_mtime + 1))
    return name


def _require_unchanged(path: str, content: bytes) -> None:
    with open(path, "rb") as file:
        if os.path.islink(path) or file.read() != content:
            raise OSError(0, "it has changed since the trials began")


def _restored(backup: str, path: str) -> bool:
    try:
        os.replace(backup, path)
    except OSError:
        return False
    return True


def _remove(name: str) -> None:
    with suppress(OSError):
        os.unlink(name)
