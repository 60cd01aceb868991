"""A remote fsspec file system as the script should see it: the server's files, and its own changes.

Only the methods known to read reach the server. fsspec defines every other standard method in terms
of a few basic ones, which work on the mirror here. A method that fsspec does not define is dropped.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dryfit.guard import notes
from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.arguments import Argument

# All names are without the underscore that marks a method as asynchronous or private.
_READS = """cat cat_file cat_ranges checksum created disk_usage download du exists expand_path find
    get get_file glob head info isdir isfile lexists listdir ls modified read_block read_bytes
    read_text size sizes stat tail tree ukey walk""".split()
_OPENS = ("open", "open_async")
_HARMLESS = """close close_session connect encode_url get_tags getxattr invalidate_cache islink
    metadata parent readlink resolve_path set_session sign split_path strip_protocol to_dict to_json
    unstrip_protocol url""".split()
_PATH_PARAMETERS = {"path", "paths", "path1", "path2", "rpath", "fn"}
_GUARDED_FURTHER_DOWN = ("s3fs.", "huggingface_hub.")

# While a thread works for an asynchronous call: the loop in which the server must be asked.
_loop: contextvars.ContextVar[Any] = contextvars.ContextVar("loop", default=None)


class MirroredStore:
    def __init__(self, mirror: Mirror, real: Any, stand_in: Any) -> None:
        self.real, self._mirror, self._stand_in = real, mirror, stand_in

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._may_pass(name, args, kwargs):
            return self._ask(name, *args, **kwargs)
        return self._answer(name, *args, **kwargs)

    async def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._may_pass(name, args, kwargs):
            result = getattr(self.real, name)(*args, **kwargs)
            return result if inspect.isasyncgen(result) else await result
        loop = asyncio.get_running_loop()

        def answer() -> Any:
            _loop.set(loop)
            result = self._answer(name.removeprefix("_"), *args, **kwargs)
            return _each(list(result)) if inspect.isgenerator(result) else result

        # Not the loop's own threads: it needs those to reach the server while this one waits.
        thread = ThreadPoolExecutor(1)
        try:
            return await loop.run_in_executor(thread, answer)
        finally:
            thread.shutdown(wait=False)

    def _may_pass(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        name = name.removeprefix("_")
        if name in _HARMLESS:
            return True
        paths = _paths_in(name, args, kwargs)
        mode = Argument(1, "mode").get(list(args), kwargs, "rb")
        if name in _READS or (name in _OPENS and not _writes(mode)):
            roots = (re.sub(r"[^/]*[*?[].*", "", self._url(path)) for path in paths)
            return not any(map(self._mirror.differs_at, roots))
        if not _standard(name) and type(self.real).__module__.startswith(_GUARDED_FURTHER_DOWN):
            return True
        return self._mirror.lets_through(*map(self._url, paths))

    def _ask(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the real file system."""
        asynchronous: Any = getattr(self.real, f"_{name}", None)
        if _loop.get() and inspect.iscoroutinefunction(asynchronous):
            call = asynchronous(*args, **kwargs)
            return asyncio.run_coroutine_threadsafe(call, _loop.get()).result()
        return getattr(self.real, name)(*args, **kwargs)

    def _answer(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name in _BASICS:
            return _BASICS[name](self, *args, **kwargs)
        if hasattr(fsspec.AbstractFileSystem, name):
            return getattr(fsspec.AbstractFileSystem, name)(self._stand_in, *args, **kwargs)
        call = f"{type(self.real).__name__}.{name}"
        notes.add(self._mirror.shared, f"Held back a call to {call}, in case it changes the store.")
        return None

    def _url(self, path: Any) -> str:
        name: str = self.real._strip_protocol(os.fspath(path))
        return name if "://" in name else self._root + name.lstrip("/")

    @functools.cached_property
    def _root(self) -> str:
        protocol = self.real.protocol
        scheme = protocol if isinstance(protocol, str) else protocol[0]
        if scheme == fsspec.AbstractFileSystem.protocol:  # the class does not name its own
            cls = type(self.real)
            registered = (name for name, each in fsspec.registry.items() if each is cls)
            scheme = next(registered, cls.__name__.lower())
        host = getattr(self.real, "host", None)
        return f"{scheme}://{host}/" if host and isinstance(host, str) else f"{scheme}://"

    def info(self, path: Any, **kwargs: Any) -> Any:
        url = self._url(path)
        if os.path.exists(place := self._mirror.path_of(url)):
            found = LocalFileSystem().info(place)
            size = found["size"] if found["type"] == "file" else 0
            return found | {"name": self.real._strip_protocol(path).rstrip("/"), "size": size}
        if self._mirror.hides(url):
            raise FileNotFoundError(path)
        return self._ask("info", path, **kwargs)

    def ls(self, path: Any, detail: bool | None = None, **kwargs: Any) -> Any:
        url, found = self._url(path), {}
        place = self._mirror.path_of(url)
        if os.path.isfile(place):
            found[url] = self.info(path)
        elif not self._mirror.hides(url):
            try:
                listed = self._ask("ls", path, detail=True, **kwargs)
            except Exception:
                if not os.path.isdir(place):
                    raise
                listed = []  # the folder exists only in the mirror
            found = {self._url(entry["name"]).rstrip("/"): entry for entry in listed}
            found = {key: entry for key, entry in found.items() if not self._mirror.hides(key)}
        elif not os.path.isdir(place):
            raise FileNotFoundError(path)
        folder = self.real._strip_protocol(path)
        for name in os.listdir(place) if os.path.isdir(place) else ():
            child = f"{folder.rstrip('/')}/{name}" if folder else name
            found[self._url(child)] = self.info(child)
        if detail is None:  # file systems differ in their default
            usual = inspect.signature(self.real.ls).parameters.get("detail")
            detail = usual is None or bool(usual.default)
        return [found[key] if detail else found[key]["name"] for key in sorted(found)]

    def modified(self, path: Any, **kwargs: Any) -> Any:
        if os.path.exists(place := self._mirror.path_of(self._url(path))):
            return LocalFileSystem().modified(place)
        self.info(path)
        return self._ask("modified", path, **kwargs)

    def open(self, path: Any, mode: str = "rb", *args: Any, **kwargs: Any) -> Any:
        url = self._url(path)
        place = self._mirror.find(url)
        if "x" in mode and self._stand_in.exists(path):
            raise FileExistsError(path)
        if _writes(mode):
            if not place and mode[0] in "ar" and self._stand_in.isfile(path):
                self._stand_in.get_file(path, self._mirror.place_for(url))
            at_once = kwargs.get("autocommit", True)
            return LocalFileSystem()._open(self._mirror.place_for(url), mode, autocommit=at_once)
        if place:
            return _MirroredFile(self._stand_in, path, place=place)
        if self._mirror.hides(url):
            raise FileNotFoundError(path)
        return self.real._open(path, mode, *args, **kwargs)

    def open_async(self, path: Any, mode: str = "rb", **_: Any) -> Any:
        return _AsyncFile(self.open(path, mode))

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        if self._stand_in.isdir(path1):
            self._stand_in.makedirs(path2, exist_ok=True)
        elif self._url(path1) != self._url(path2):
            staged = os.path.join(self._mirror.shared, f"copy-{os.urandom(8).hex()}")
            self._stand_in.get_file(path1, staged)
            if self._mirror.holds_back(self._url(path2)):
                shutil.move(staged, self._mirror.place_for(self._url(path2)))
            else:
                self._stand_in.put_file(staged, path2)
                os.unlink(staged)

    def mv(self, path1: Any, path2: Any, recursive: bool = False, **options: Any) -> None:
        if path1 != path2:
            self._stand_in.copy(path1, path2, recursive, options.get("maxdepth"), "raise")
            # An allowed source stays: its copy may exist in the mirror alone.
            held = [each for each in _strings(path1) if self._mirror.holds_back(self._url(each))]
            self.rm(held, recursive, options.get("maxdepth"))

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any) -> None:
        for each in _strings(path):
            if maxdepth or re.search(r"[*?[]", each):
                fsspec.AbstractFileSystem.rm(self._stand_in, each, recursive, maxdepth)
            elif recursive and self._mirror.holds_back(self._url(each)):
                self._mirror.delete(self._url(each))  # no need to list what the server has there
            else:
                self._stand_in.rm_file(each)

    def rm_file(self, path: Any, **_: Any) -> None:
        if not self._stand_in.isdir(path) or not self._stand_in.ls(path):
            self._mirror.delete(self._url(path))

    def mkdir(self, path: Any, *_: Any, **__: Any) -> None:
        self._mirror.make_folder(self._url(path))


_BASICS: dict[str, Any] = {
    **{name: vars(MirroredStore)[name] for name in ("info", "ls", "cp_file", "rm")},
    **dict.fromkeys(("mv", "mv_file"), MirroredStore.mv),
    **dict.fromkeys(("modified", "created"), MirroredStore.modified),
    **dict.fromkeys(("rm_file", "rmdir", "_rm"), MirroredStore.rm_file),
    **dict.fromkeys(("mkdir", "makedirs"), MirroredStore.mkdir),
    "_open": MirroredStore.open,
    "open_async": MirroredStore.open_async,
}


def _writes(mode: str) -> bool:
    return bool(set(mode) & set("wax+"))


@functools.cache
def _standard(name: str) -> list[str]:
    """The parameters of a method that is defined here or by fsspec."""
    method = _BASICS.get(name) or getattr(fsspec.AbstractFileSystem, name, None)
    return list(inspect.signature(method).parameters)[1:] if callable(method) else []


def _paths_in(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    """The remote paths that a call names. For an unknown method, any string may be one."""
    if not (parameters := _standard(name)):
        return list(_strings([*args, *kwargs.values()]))
    given = dict(zip(parameters, args, strict=False)) | kwargs
    return list(_strings([value for key, value in given.items() if key in _PATH_PARAMETERS]))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, list | tuple | set | dict):
        for item in value:
            yield from _strings(item)


async def _each(items: list[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item


class _MirroredFile(fsspec.spec.AbstractBufferedFile):  # type: ignore[misc]
    """A block cache works only on this kind of file."""

    def _fetch_range(self, start: int, end: int) -> Any:
        return LocalFileSystem().cat_file(self.kwargs["place"], start, end)


class _AsyncFile:
    def __init__(self, file: Any) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._file, name)
        is_awaited = name in ("read", "write", "flush", "close")
        return functools.partial(asyncio.to_thread, found) if is_awaited else found

    async def __aenter__(self) -> _AsyncFile:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._file.close()
