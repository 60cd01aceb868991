"""Separators, drive letters and the other ways in which paths differ."""

from __future__ import annotations

import os
import re
import sys

_readlink = os.readlink  # the guard patches `os`


def slashed(path: str) -> str:
    """Evidence and reports use forward slashes on every system. Windows opens those too."""
    return path if os.sep == "/" else path.replace(os.sep, "/")


def shown(path: str, folder: str) -> str:
    """An absolute path as a report gives it: relative to `folder` if it lies under that."""
    top = os.path.join(folder, "")
    is_under = os.path.normcase(path[: len(top)]) == os.path.normcase(top)
    return slashed(path[len(top) :] if is_under else path)


def under(folder: str, path: str) -> str:
    """A place in `folder` that stands for an absolute path, on whichever drive that is."""
    if os.sep == "/":
        return folder + path
    return os.path.join(folder, path.replace(":", "", 1).lstrip(os.sep))


def is_device(path: str) -> bool:
    """Whether an absolute path names a device or a pipe, which holds none of the user's data."""
    if os.sep == "/":
        return path.startswith("/dev/") and not path.startswith("/dev/shm/")
    return bool(re.fullmatch(r"(?i)\\\\[.?]\\(pipe\\.*|[^\\]*)", path))


def true_spelling(path: str) -> str:
    """On Windows, one name for each file, whatever case, short name or prefix `path` uses.

    Links in its folders are followed, but not one that it ends in.
    """
    path = re.sub(r"^(\\\\[.?])?\\(?=\w:\\)", "", path.replace("/", "\\"))
    path = os.path.abspath(re.sub(r"(?i)^\\\\[.?]\\UNC\\", r"\\\\", path))
    if is_device(path):
        return path
    try:
        _readlink(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def of_descriptor(descriptor: int) -> str:
    os.fstat(descriptor)  # the usual error for a closed one
    if sys.platform == "win32":
        from dryfit.system import windows

        return true_spelling(windows.path_of(descriptor))
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return _readlink(f"/proc/self/fd/{descriptor}")
