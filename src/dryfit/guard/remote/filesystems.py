"""Hold back writes through fsspec to the stores that do not speak S3."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.patches import Function, wrap

_STORES = {"gs", "gcs", "abfs", "adl", "oss", "oci", "hf", "hdfs", "webhdfs", "sftp", "ftp", "smb"}
# Each method that changes the store, with the position and keyword of the path that it changes.
_CHANGES = {
    **dict.fromkeys(("rm", "rm_file", "rmdir", "mkdir", "makedirs", "touch"), (0, "path")),
    **dict.fromkeys(("pipe", "pipe_file"), (0, "path")),
    **dict.fromkeys(("put", "put_file"), (1, "rpath")),
    **dict.fromkeys(("copy", "cp_file"), (1, "path2")),
    "mv": (0, "path1"),
}


def hold_back(mirror: Mirror, spec: Any) -> None:
    """Asynchronous file systems get their methods as they are built, so patch each instance."""

    def build(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        system = original(*args, **kwargs)
        names = [system.protocol] if isinstance(system.protocol, str) else system.protocol
        if _STORES.intersection(names) and not vars(system).get("_dryfit_guarded"):
            system._dryfit_guarded = True
            _Guard(mirror, system, names[0]).install()
        return system

    wrap(spec, "_Cached.__call__", build)


class _Guard:
    def __init__(self, mirror: Mirror, system: Any, scheme: str) -> None:
        self._mirror, self._system, self._scheme = mirror, system, scheme

    def install(self) -> None:
        wrap(self._system, "open", self._open)
        for name in ("exists", "isfile"):
            wrap(self._system, name, self._exists)
        wrap(self._system, "cat_file", self._read)
        for name in _CHANGES:
            wrap(self._system, name, functools.partial(self._change, name))

    def _url(self, path: Any) -> str:
        return f"{self._scheme}://{self._system._strip_protocol(path).lstrip('/')}"

    def _open(self, original: Function, path: Any, mode: str = "rb", *args: Any, **kw: Any) -> Any:
        url = self._url(path)
        if set(mode) & set("wax+") and self._mirror.holds_back(url):
            return open(self._mirror.place_for(url), mode, encoding=kw.get("encoding"))
        if found := self._mirror.find(url):
            return open(found, mode, encoding=kw.get("encoding"))
        return original(path, mode, *args, **kw)

    def _exists(self, original: Function, path: Any, *args: Any, **kwargs: Any) -> Any:
        return bool(self._mirror.find(self._url(path))) or original(path, *args, **kwargs)

    def _read(self, original: Function, path: Any, *args: Any, **kwargs: Any) -> Any:
        found = self._mirror.find(self._url(path))
        if found is None:
            return original(path, *args, **kwargs)
        return sys.modules["fsspec"].filesystem("file").cat_file(found, *args, **kwargs)

    def _change(self, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        position, keyword = _CHANGES[name]
        paths = args[position] if position < len(args) else kwargs[keyword]
        paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if name == "mv":
            paths.append(args[1] if len(args) > 1 else kwargs["path2"])
        held = [url for url in map(self._url, paths) if self._mirror.holds_back(url)]
        if not held:
            return original(*args, **kwargs)
        for url in held:
            self._mirror.note(url)
        return None
