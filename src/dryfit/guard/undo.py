"""Drop what a finished run wrote, and keep what it was allowed to write."""

from __future__ import annotations

import contextlib
import json
import os
import shutil

from dryfit.guard import notes
from dryfit.guard.config import RunConfig
from dryfit.guard.portable.undo import remove_made


def undo_writes(run: RunConfig) -> None:
    """Every process of the run must have ended. What goes wrong is added to its notes."""
    if run.guard != "overlay":
        remove_made(run)
        return
    for path, written in _awaiting(run).items():
        try:
            _move_out(written, path)
        except OSError as error:
            notes.add(
                run.shared, f"What the script wrote to {path} was not kept: {error.strerror}."
            )


def _awaiting(run: RunConfig) -> dict[str, str]:
    """The open paths that could not be mounted (files and new folders), and their copies."""
    try:
        with open(os.path.join(run.layers, "kept.json"), encoding="utf-8") as file:
            kept: dict[str, str] = json.load(file)
    except (OSError, ValueError):
        return {}
    for folder in kept.keys() & run.mixed_caches.keys() - {*run.allowed, *run.caches}:
        written = kept.pop(folder)
        for name in os.listdir(written) if os.path.isdir(written) else ():
            if entry := run.cache_entry(os.path.join(folder, name)):
                kept[entry] = os.path.join(written, name)
    return kept


def _move_out(written: str, path: str) -> None:
    if os.path.islink(written) or os.path.isfile(written):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.{os.getpid()}.part"  # a full disk must not leave half a file
        try:
            os.replace(shutil.move(written, partial), path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
    elif os.path.isdir(written):
        os.makedirs(path, exist_ok=True)
        for name in os.listdir(written):
            _move_out(os.path.join(written, name), os.path.join(path, name))
