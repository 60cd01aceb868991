"""Replace a function with a wrapper that is handed the original, and put it back later."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dryfit.patching import imports, unbound

Function = Callable[..., Any]
Undo = Callable[[], object]


def wrap(owner: Any, name: str, wrapper: Function) -> Undo:
    """Make `owner.name(...)` call `wrapper(original, ...)`. The name may be dotted."""
    *parents, name = name.split(".")
    owner = functools.reduce(getattr, parents, owner)
    original = getattr(owner, name)

    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    if isinstance(original, type):  # it must go on working in `isinstance` and as a base
        import wrapt  # slow to import, and seldom needed

        proxy = wrapt.FunctionWrapper(original, lambda _, __, args, kw: patched(*args, **kw))
        return replace(owner, name, proxy)
    if inspect.ismodule(owner) and not inspect.isfunction(original):
        stand_in = unbound.stand_in(owner, name, patched)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in able:
                able.add(stand_in)
        return replace(owner, name, stand_in)
    functools.update_wrapper(patched, original)
    # Keras reads constructors with getfullargspec, which does not follow `__wrapped__`.
    with suppress(ValueError):  # native code has no signature
        patched.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    # AutoGraph would otherwise rewrite dryfit's code when it meets it inside a tf.function.
    patched.autograph_info__ = None  # type: ignore[attr-defined]
    is_static = isinstance(inspect.getattr_static(owner, name, None), staticmethod)
    return replace(owner, name, staticmethod(patched) if is_static else patched)


def replace(owner: Any, name: str, replacement: Any) -> Undo:
    own = vars(owner).get(name)
    setattr(owner, name, replacement)

    def restore() -> None:
        if vars(owner).get(name) is not replacement:
            return  # somebody has patched it since, and theirs must stay
        if own is not None:
            setattr(owner, name, own)
        else:
            delattr(owner, name)

    return restore


class Patches:
    """Changes that are undone together."""

    def __init__(self) -> None:
        self._undo: list[Undo] = []

    def wrap(self, owner: Any, name: str, wrapper: Function) -> None:
        self.on_undo(wrap(owner, name, wrapper))

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        self.on_undo(replace(owner, name, replacement))

    def after_import(self, module: str, hook: imports.Hook) -> None:
        self.on_undo(functools.partial(imports.cancel, module, hook))
        imports.after_import(module, hook)

    def on_undo(self, undo: Undo) -> None:
        self._undo.append(undo)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """Undoes the patches that are made inside the block."""
        lasting, self._undo = self._undo, []
        try:
            yield
        finally:
            self.undo()
            self._undo = lasting
