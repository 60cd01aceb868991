"""Paths in evidence and reports have forward slashes on every system. Windows opens those too."""

from __future__ import annotations

import os


def slashed(path: str) -> str:
    return path if os.sep == "/" else path.replace(os.sep, "/")


def shown(path: str, folder: str) -> str:
    """An absolute path as a report gives it: relative to `folder` if it lies under that."""
    top = os.path.join(folder, "")
    is_under = os.path.normcase(path[: len(top)]) == os.path.normcase(top)
    return slashed(path[len(top) :] if is_under else path)
