"""TensorFlow's `gfile`, patched where its Python half calls the native one."""

from __future__ import annotations

import errno
import functools
import glob
import os
import shutil
import sys
from typing import Any

from dryfit.guard.libraries import native
from dryfit.guard.routes import Routes, name_of
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, wrap

_ERRORS = {errno.ENOENT: "NotFoundError", errno.EEXIST: "AlreadyExistsError"}


def route(routes: Routes, module: Any) -> None:
    guard = _Guard(routes)
    native.route_reader(routes, module, "BufferedInputStream.__init__", Argument(1, "filename"))
    native.route_writer_class(
        routes, module, "WritableFile", "filename", "close", Argument(2, "mode")
    )
    for name in ("FileExists", "IsDirectory", "Stat"):
        wrap(module, name, guard.inspect)
    wrap(module, "GetChildren", guard.list_folder)
    wrap(module, "GetMatchingFiles", guard.match)
    for name in ("CreateDir", "RecursivelyCreateDir"):
        wrap(module, name, guard.make_folders)
    for name in ("DeleteFile", "DeleteRecursively"):
        wrap(module, name, guard.delete)
    wrap(module, "CopyFile", guard.copy)
    wrap(module, "RenameFile", functools.partial(guard.rename, module))
    wrap(module, "HasAtomicMove", lambda call, path: _is_mirrored(routes, path) or call(path))


def _is_mirrored(routes: Routes, path: Any) -> bool:
    return routes.mirror.holds_back(_name(path))


def _name(path: Any) -> str:
    return name_of(path) or ""


def _natively(action: Function, *args: Any, **kwargs: Any) -> Any:
    """TensorFlow's callers expect its own errors."""
    try:
        return action(*args, **kwargs)
    except OSError as error:
        errors = sys.modules["tensorflow.python.framework.errors_impl"]
        kind = getattr(errors, _ERRORS.get(error.errno or 0, "FailedPreconditionError"))
        raise kind(None, None, str(error)) from None


class _Guard:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._mirror = routes.mirror

    def _is_guarded_local(self, name: str) -> bool:
        return bool(name) and "://" not in name and self._routes.files is not None

    def inspect(self, original: Function, path: Any) -> Any:
        name = _name(path)
        if self._mirror.holds_back(name) and os.path.exists(self._mirror.path_of(name)):
            return original(self._mirror.path_of(name))
        return original(self._routes.for_reading(path))

    def list_folder(self, original: Function, path: Any) -> Any:
        name = _name(path)
        if self._is_guarded_local(name):
            return _natively(os.listdir, name)
        mirrored = self._mirror.path_of(name)
        if self._mirror.holds_back(name) and os.path.isdir(mirrored):
            return _with_remote(os.listdir(mirrored), original, path)
        return original(path)

    def match(self, original: Function, pattern: Any) -> Any:
        name = _name(pattern)
        if self._is_guarded_local(name):
            return sorted(glob.glob(name))
        if self._mirror.holds_back(name) and (found := glob.glob(self._mirror.path_of(name))):
            return _with_remote(list(map(self._mirror.url_of, found)), original, pattern)
        return original(pattern)

    def make_folders(self, original: Function, path: Any) -> None:
        name = _name(path)
        if self._mirror.holds_back(name):
            self._mirror.make_folder(name)
        elif self._is_guarded_local(name):
            _natively(os.makedirs, name, exist_ok=True)
        else:
            original(path)

    def delete(self, original: Function, path: Any) -> None:
        name = _name(path)
        if not self._mirror.lets_through(name):
            self._mirror.delete(name)
        elif self._is_guarded_local(name):
            is_folder = os.path.isdir(name) and not os.path.islink(name)
            _natively(shutil.rmtree if is_folder else os.remove, name)
        else:
            original(path)

    def copy(self, original: Function, source: Any, target: Any, overwrite: bool) -> None:
        source = self._routes.for_reading(source)
        place, finish = self._routes.for_writing(target, keep=not overwrite)
        try:
            original(source, place, overwrite)
        finally:
            finish()

    def rename(self, module: Any, original: Function, old: Any, new: Any, overwrite: bool) -> None:
        source, target = _name(old), _name(new)
        if not self._mirror.lets_through(source, target):
            if "://" in source and not os.path.exists(self._mirror.path_of(source)):
                module.CopyFile(old, new, overwrite)
                return
            source = self._mirror.path_of(source) if "://" in source else source
            target = self._mirror.place_for(target) if "://" in target else target
        elif "://" in source or "://" in target:
            original(old, new, overwrite)
            return
        # Under the overlay guard too: only `os.replace` can move a folder that was there.
        _natively(_replace, source, target, overwrite)


def _replace(source: str, target: str, overwrite: bool) -> None:
    if not overwrite and os.path.exists(target):
        raise FileExistsError(errno.EEXIST, "file already exists", target)
    os.replace(source, target)


def _with_remote(mirrored: list[str], original: Function, path: Any) -> list[str]:
    try:
        remote = [os.fsdecode(name) for name in original(path)]
    except Exception:  # the folder exists only in the mirror
        remote = []
    return sorted({*mirrored, *remote})
