"""Hand the script a stand-in for each fsspec file system that reaches a server.

The stand-in passes every call to a `MirroredStore`, which decides what becomes of it. The real
file system is not patched, so the requests that it makes in order to read are left alone.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from dryfit.guard.remote.mirror import LOCAL_SCHEMES, Mirror
from dryfit.patching.patches import Function, replace

# These keep their files in another file system, which is guarded in its own right.
_WRAPPERS = {
    "AbstractArchiveFileSystem",
    "AsyncFileSystemWrapper",
    "CachingFileSystem",
    "DirFileSystem",
    "GenericFileSystem",
    "ReferenceFileSystem",
}


def hold_back(mirror: Mirror, spec: Any) -> None:
    """Patches `__new__`, because some libraries bypass the metaclass that fsspec provides."""

    def new(asked: type, /, *_: Any, **__: Any) -> Any:
        cls = asked.__bases__[1] if _StandIn in asked.__bases__ else asked
        real: Any = object.__new__(cls)
        if not _reaches_a_server(cls):
            return real
        from dryfit.guard.remote.mirrored_store import MirroredStore

        stand_in: Any = object.__new__(_stand_in_class(cls))
        object.__setattr__(stand_in, "_dryfit_store", MirroredStore(mirror, real, stand_in))
        return stand_in

    replace(spec.AbstractFileSystem, "__new__", staticmethod(new))


def _reaches_a_server(cls: Any) -> bool:
    names = cls.protocol if isinstance(cls.protocol, tuple | list) else [cls.protocol]
    is_wrapper = any(base.__name__ in _WRAPPERS for base in cls.__mro__)
    return not is_wrapper and not LOCAL_SCHEMES.issuperset(names)


@functools.cache
def _stand_in_class(cls: type) -> type:
    """A subclass with methods of its own, since fsspec's caches look methods up on the class."""
    found = {name: inspect.getattr_static(cls, name, None) for name in dir(cls)}
    methods = {name: _forward(name, each) for name, each in found.items() if _is_method(name, each)}
    return type(cls)(cls.__name__, (_StandIn, cls), {**methods, "__module__": cls.__module__})


def _is_method(name: str, value: Any) -> bool:
    """Static and class methods have no connection to write through."""
    needs_no_instance = isinstance(value, staticmethod | classmethod)
    is_function = inspect.isroutine(value) and not isinstance(value, functools.cached_property)
    is_function |= isinstance(value, functools.partial)
    return is_function and not needs_no_instance and not name.startswith("__")


def _forward(name: str, method: Function) -> Function:
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _store_of(self).call(name, *args, **kwargs)

    async def call_async(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await _store_of(self).call_async(name, *args, **kwargs)

    async def iterate(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        async for item in await call_async(self, *args, **kwargs):
            yield item

    forward: Function = call
    if inspect.iscoroutinefunction(method):
        forward = call_async
    elif inspect.isasyncgenfunction(method):
        forward = iterate
    functools.update_wrapper(forward, method).__name__ = name
    return forward


def _store_of(stand_in: Any) -> Any:
    return object.__getattribute__(stand_in, "_dryfit_store")


class _StandIn:
    """Has no state of its own: attributes are those of the real file system."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        real = _store_of(self).real
        real.__init__(*args, **kwargs)
        if real.async_impl and real.mirror_sync_methods:
            sys.modules["fsspec.asyn"].mirror_sync_methods(real)

    def __getattribute__(self, name: str) -> Any:
        real = _store_of(self).real
        if name == "__dict__":
            return {key: getattr(self, key) for key in vars(real)}
        if _is_method(name, vars(type(self)).get(name)):
            return object.__getattribute__(self, name)
        if _is_method(name, own := vars(real).get(name)):
            return _forward(name, own).__get__(self)
        return getattr(real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_store_of(self).real, name, value)

    def __dir__(self) -> list[str]:
        return dir(type(self))

    def __del__(self) -> None:
        """The real file system closes its own connections."""
